"""Back-tests audiences: how many of the listed users open the topic's pages on the held-out days."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.core.numerics.blas import one_blas_thread
from topiclib.corpus import events
from topiclib.engines import Table
from topiclib.fitted.answers import audiences
from topiclib.fitted.saved import Fitted
from topiclib.inference import returning

LISTED = 0.1  # of the active users, for each topic
MIN_LISTED = 5
MAX_USERS = 50_000
HALF_LIVES = (14, 60, 1000)  # of the lists that count a user's days in the topic


class Backtest(NamedTuple):
    listed: int  # users for each topic
    audience: float  # the share of them who came for it
    counting: float  # the same for the best list by counting
    anybody: float  # and for all active users


def backtest(fitted: Fitted, all_events: Table, cut: int, days: int) -> Backtest | None:
    """For a model of the days before the cut. None if it has too few active users, or too short a past."""
    record = fitted.record
    interests = [column for column in range(len(record.topic_ids)) if column != record.navigation]
    task = partial(_run, audiences.activity_reader(fitted), record.corpus["pages"], interests, cut, days)
    return events.on_sample(all_events.select(audiences.COLUMNS), audiences.sampling_rate(fitted), task)


def _run(
    read: audiences.ReadActivity, n_pages: int, interests: list[int], cut: int, days: int, views: pa.Table
) -> Backtest | None:
    is_past = np.asarray(views["day"].cast(pa.int32())) < cut
    everybody = read(views)
    active = np.flatnonzero(everybody.came_between(cut - returning.ACTIVE_DAYS, cut))
    order = np.argsort(everybody.draws()[active], kind="stable")
    users = everybody.take_users(active[order[:MAX_USERS]])
    n_listed = int(LISTED * len(users.users))
    if n_listed < MIN_LISTED:
        return None
    hits = users.sums(users.day >= cut)[:, interests] > 0
    with one_blas_thread():
        model = returning.learn(read(views.filter(is_past)), cut, n_pages, days)
        if not (model and hits.any()):
            return None
        log_odds = model.log_odds(users, np.array(interests))

    def hit_rate(scores: np.ndarray) -> float:
        """Users who tie for the last places share them."""
        last = np.sort(scores.round(8), axis=0)[-n_listed]
        is_above = scores.round(8) > last
        is_tied = scores.round(8) == last
        weights = is_above + is_tied * (n_listed - is_above.sum(axis=0)) / is_tied.sum(axis=0)
        return float((weights * hits).sum() / weights.sum())

    by_counting = (users.sums(users.faded(cut, half_life) * users.starts_topic) for half_life in HALF_LIVES)
    best_counting = max(hit_rate(scores[:, interests]) for scores in by_counting)
    return Backtest(n_listed, hit_rate(log_odds), best_counting, float(hits.mean()))
