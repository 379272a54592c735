"""Scores forecasts of days that they have not seen. Each block is scored, and only sums come back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topiclib.corpus.blocks import Block, Documents, take
from topiclib.corpus.bounds import Bounds
from topiclib.corpus.sampling import Draws, hash_names
from topiclib.fitted.serving import ForecastModel
from topiclib.fitted.updates.cohorts import Cohort
from topiclib.inference.states import States
from topiclib.models.evaluation.methods import Method

TOP = 10
GROUPS = 512  # of users, which are the independent units of a standard error


class ForecastSums(NamedTuple):
    all_views: float  # no user counts for too much in any of the views
    uncovered_views: float  # of pages that the model did not have
    users: int  # who were scored
    views: np.ndarray  # (groups,) that were scored
    log_probability: np.ndarray  # (methods, groups) NaN for one that has no probabilities
    lists: int  # of the top pages, that were scored
    recall: np.ndarray  # (methods,) summed over the lists
    ndcg: np.ndarray  # (methods,)
    new_lists: int  # of pages new to a user who opened any such
    new_recall: np.ndarray  # (methods,)

    @property
    def per_view(self) -> np.ndarray:
        """(methods,) the mean log probability."""
        return self.log_probability.sum(axis=1) / self.views.sum()

    def standard_error(self, first: int, second: int) -> float:
        """The standard error of two methods' difference in `per_view`."""
        differences = self.log_probability[first] - self.log_probability[second]
        residuals = differences - differences.sum() * self.views / self.views.sum()
        return float(np.sqrt(residuals @ residuals) / self.views.sum())


class Together(NamedTuple):
    users: int
    pairs: np.ndarray  # (topics, TOP, TOP) users who saw both of two top pages


@dataclass(frozen=True)
class Scoring:
    """Scores views of known pages by known users."""

    pages: ForecastModel
    page_ids: np.ndarray
    methods: Sequence[Method]
    bounds: Bounds
    cut: int  # the first day of the evaluation
    ranked: float  # the share of the users whose top pages are found

    def open_day(self, cohort: Cohort) -> ForecastSums | None:
        day = cohort.visitors
        return self._score(day.bounded, day.before, int(day.block.days[0])) if day else None

    def all_days(self, cohort: Cohort) -> ForecastSums:
        return self._score(
            self.bounds.of_days.applied(cohort.later), States.from_batch(cohort.states), self.cut
        )

    def _score(self, later: Block, states: States, day: int) -> ForecastSums:
        """The top pages are those for `day`."""
        known = later.renumbered(self.page_ids)
        owners = later.document_users
        seen_before = np.diff(states.views.starts) > 0
        scored = known.documents.where(seen_before[owners][known.documents.rows])
        users = owners[scored.rows]
        days = later.days[scored.rows]
        groups = (hash_names(later.users) % np.uint64(GROUPS)).astype(np.int64)[users]

        wanted = Block(later.users, later.user_starts, later.days, scored).pooled().documents
        anything = np.diff(wanted.starts) > 0
        ranked = np.flatnonzero(anything & (Draws(0, by_name=False).of_users(known) < self.ranked))
        wanted = take(wanted, ranked)
        new = wanted.where(states.views.at(ranked[wanted.rows], wanted.pages) == 0)

        log_probability = np.full((len(self.methods), GROUPS), np.nan)
        recall, ndcg, new_recall = np.zeros((3, len(self.methods)))
        for place, method in enumerate(self.methods):
            pages = ForecastModel(self.pages.names, method.site(self.pages.site), method.learned)
            own = method.states(states)
            if method.has_probabilities:
                logs = scored.counts * np.log(pages.chances(own, users, days, scored.pages))
                log_probability[place] = np.bincount(groups, logs, GROUPS)
            forecaster = pages.forecaster(day)
            own = own.take(ranked)
            recall[place], ndcg[place] = ranking_scores(forecaster.best(own, day, TOP, seen=True), wanted)
            new_recall[place], _ = ranking_scores(forecaster.best(own, day, TOP, seen=False), new)

        first_time = (states.last_days < self.cut) | (states.active_days == 1)
        all_views = later.documents.counts.sum(dtype=np.float64)
        return ForecastSums(
            all_views=all_views,
            uncovered_views=all_views - known.documents.counts.sum(dtype=np.float64),
            users=int((anything & first_time).sum()),
            views=np.bincount(groups, scored.counts, GROUPS),
            log_probability=log_probability,
            lists=len(ranked),
            recall=recall,
            ndcg=ndcg,
            new_lists=int(np.count_nonzero(np.diff(new.starts))),
            new_recall=new_recall,
        )


class Returns(NamedTuple):
    """User-days with a known page, of users who had had such a day already."""

    earlier: int  # before the cut
    later: int  # from it on, and so to be scored


def returns(block: Block, cut: int, rolling: bool) -> Returns:
    """Counts the days on which known users return. At a fixed cut, they must have come before it."""
    block = block.take_days(np.diff(block.documents.starts) > 0)
    again = block.gaps > 0
    later = block.days >= cut
    known = again if rolling else (block.days[block.user_starts[:-1]] < cut)[block.document_users]
    return Returns(int((again & ~later).sum()), int((known & later).sum()))


def ranking_scores(top: np.ndarray, wanted: Documents) -> tuple[float, float]:
    """Recall and NDCG of (users, n) lists, summed over the users who wanted any page."""
    relevant = np.diff(wanted.starts)
    discounts = 1 / np.log2(np.arange(TOP) + 2)
    users = np.repeat(np.arange(len(top)), top.shape[1])
    hits = (wanted.places(users, top.ravel()) < len(wanted.pages)).reshape(top.shape)[relevant > 0]
    relevant = relevant[relevant > 0]
    best = np.cumsum(discounts)[np.minimum(relevant, TOP) - 1]
    return (hits.sum(axis=1) / relevant).sum(), (hits @ discounts[: top.shape[1]] / best).sum()


def top_pages(topics: np.ndarray) -> np.ndarray:
    return np.argsort(-topics.T, axis=1, kind="stable")[:, :TOP]


def together(block: Block, top: np.ndarray, n_pages: int) -> Together:
    starts, pages, _ = block.pooled().documents
    seen = csr_array((np.ones(len(pages)), pages, starts), shape=(len(block.users), n_pages)).tocsc()
    pairs = [(seen[:, ids].T @ seen[:, ids]).toarray() for ids in top]
    return Together(int((np.diff(starts) > 0).sum()), np.array(pairs))


def coherence(found: Together) -> float:
    """The mean normalised pointwise mutual information of pairs of a topic's top pages, from −1 to 1."""
    first, second = np.triu_indices(found.pairs.shape[1], 1)
    shares = found.pairs / found.users
    both = shares[:, first, second]
    apart = shares[:, first, first] * shares[:, second, second]
    with np.errstate(all="ignore"):
        values = np.select([both == 0, both == 1], [-1, 0], np.log(both / apart) / -np.log(both))
    return float(values.mean()) if values.size else 0.0


def diversity(top: np.ndarray) -> float:
    """The share of the topics' top pages that are distinct."""
    return len(np.unique(top)) / top.size
