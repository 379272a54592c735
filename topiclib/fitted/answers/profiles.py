"""Each user's interests on a day, and the users who are interested in a topic. Both use earlier days only."""

import datetime as dt
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.core.errors import InputError
from topiclib.core.settings.values import check_integer
from topiclib.corpus.dates import day_number
from topiclib.engines import Table
from topiclib.fitted.answers import user_days
from topiclib.fitted.answers.user_days import UserDays
from topiclib.fitted.saved import Fitted
from topiclib.fitted.serving import validate_day
from topiclib.inference.decayed_mixes import MixPredictor

HIGH_LIFT = 2  # an interest is high if it is this multiple of the site's share
HIGH_POINTS = 0.05  # and at least this far above it
CLEAR_RISE = 0.1
MIN_RISE = 0.01
RISE_DAYS = 30


def profiles(fitted: Fitted, day: dt.date | str | None) -> Table:
    """Each user's expected mix on the day, which by default is the day after the model's last."""
    ids = user_days.topic_ids(fitted)
    date = validate_day(fitted, day)
    record = fitted.record
    if date <= record.first_day:
        raise InputError(f"nobody had any views before {date}: the model's first day is {record.first_day}")
    if record.smoothed_until and date <= record.smoothed_until:
        raise InputError("this model kept only mixes that know the future: fit it again")
    columns = {
        "user": user_days.user_type(fitted),
        "last_day": pa.date32(),
        "active_days": pa.int32(),
        "main_topic": pa.int32(),
    }
    schema = pa.schema(columns | {f"topic_{topic}": pa.float64() for topic in ids})
    task = partial(
        _profile_rows, fading=user_days.mix_predictor(fitted), day=day_number(date), ids=ids, schema=schema
    )
    return user_days.blocks(fitted).table(task, schema)


def audience(
    fitted: Fitted, topic: int | str, rising: bool, active_within: int | None, n: int | None
) -> Table:
    """The users with a high or rising interest in a topic.

    With `n`, the list goes on to weaker interests, but never to those below the site's.
    """
    ids = user_days.topic_ids(fitted).tolist()
    fading = user_days.mix_predictor(fitted)
    topic_index = ids.index(_topic_id(fitted, topic))
    day = day_number(fitted.record.last_day) + 1
    within = np.inf if active_within is None else check_integer("active_within", active_within, least=1)
    site_share = fading.population[topic_index] - 1e-9
    high = min(max(HIGH_LIFT * site_share, site_share + HIGH_POINTS), (1 + site_share) / 2)
    if n is None:
        threshold = CLEAR_RISE if rising else high
    else:
        n = check_integer("n", n, least=1)
        threshold = MIN_RISE if rising else site_share
    schema = pa.schema(
        {
            "user": user_days.user_type(fitted),
            "weight": pa.float64(),
            "change": pa.float64(),
            "last_day": pa.date32(),
        }
    )
    rows = user_days.blocks(fitted).table(
        _Audience(fading, topic_index, day, day - within, rising, threshold, schema).rows, schema
    )
    return rows.ordered([("change" if rising else "weight", True), ("user", False)], n)


def _topic_id(fitted: Fitted, topic: int | str) -> int:
    """The id of the one topic that has this id, label or name."""
    labels = fitted.table("labels").arrow().sort_by("topic").to_pylist()
    for column in ("topic", "label", "name"):
        matches = [row["topic"] for row in labels if str(row[column]).casefold() == str(topic).casefold()]
        if len(matches) == 1:
            return int(matches[0])
    ids = ", ".join(str(row["topic"]) for row in labels)
    raise InputError(f"the model has no single topic {topic!r}; its topics are {ids}")


def _profile_rows(
    block: UserDays, fading: MixPredictor, day: int, ids: np.ndarray, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    users, days = block
    active = np.bincount(days.day_users[days.days < day], minlength=len(users))
    mixes = fading.expected(days.sums_on(day))
    last_days = days.days[days.user_starts[:-1] + active - 1]
    columns = [users, last_days, active, ids[mixes.argmax(axis=1)], *np.ascontiguousarray(mixes.T)]
    yield pa.record_batch(columns, schema=schema).filter(active > 0)


class _Audience(NamedTuple):
    fading: MixPredictor
    topic_index: int
    day: int
    since: float
    rising: bool
    threshold: float
    schema: pa.Schema

    def rows(self, block: UserDays) -> Iterator[pa.RecordBatch]:
        """The change is since 30 days ago or, for a user who came later, since the middle of their days."""
        users, days = block
        starts = days.user_starts
        reference_day = self.day - RISE_DAYS
        middles = days.days[(starts[:-1] + starts[1:] - 1) // 2] + 1
        earlier = np.where(days.days[starts[:-1]] < reference_day, reference_day, middles)
        weight = self.fading.expected(days.sums_on(self.day))[:, self.topic_index]
        before = self.fading.expected(days.sums_on(earlier))[:, self.topic_index]
        change = np.where(days.last_days >= earlier, weight - before, 0)
        score = change if self.rising else weight
        chosen = (days.last_days >= self.since) & (score >= self.threshold)
        yield pa.record_batch([users, weight, change, days.last_days], schema=self.schema).filter(chosen)
