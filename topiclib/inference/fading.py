"""The mix to expect of a user on any day, from their own earlier days alone. It is the same for every kind.

Each day is first taken by itself, which gives its `observed` mix. Those are added up, fading on several time
scales, and the scales are blended with the population's mix by weights that predict a next day best. Where a
user's last weeks differ from their earlier days beyond chance, those weeks stand in for the slower scales.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import gammaln

from topiclib.core.catalogue import FADING
from topiclib.core.numerics.jit import kernel
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import in_one_order
from topiclib.inference import passes

HALF_LIVES = np.array([2, 10, 50, np.inf])
LATELY = 1  # the half-life that stands for a user's last weeks
CHANGE_PRIOR = 0.1  # that those weeks come from another mix than the earlier days
USUAL_WEIGHTS = np.array([0.5, 0.5, 0.5, 0.5])
LEAST_LASTING = 0.1  # of the slower scales. Few users come back from so long away that it could be learned
DAY_PAGES = 8  # the most that a day is worth, since its pages share its whim
SAMPLE_DOCUMENTS = 5_000
SAMPLE_NON_ZEROS = 200_000
TREND_PRIOR = 30  # pages' worth of no trend, on each day
STEPS = 60


class Days(NamedTuple):
    """Some users' active days, in order of user and then day."""

    user_starts: np.ndarray
    days: np.ndarray
    observed: np.ndarray  # (days, topics)
    pages: np.ndarray  # (days,) different ones

    @classmethod
    def of(cls, block: Block, topics: np.ndarray) -> Days:
        pages, documents = block.documents.narrowed()
        observed = passes.mixes(documents, topics[pages] + 1e-12)
        return cls(block.user_starts, block.days, observed, np.diff(documents.starts))

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.user_starts) - 1), np.diff(self.user_starts))

    @property
    def last_days(self) -> np.ndarray:
        return self.days[self.user_starts[1:] - 1]

    @property
    def worth(self) -> np.ndarray:
        """(days,) in independent pages."""
        return self.pages / (1 + self.pages / DAY_PAGES)

    @property
    def evidence(self) -> np.ndarray:
        return self.observed * self.worth[:, None]

    def sums_on_eves(self) -> np.ndarray:
        """(days, half-lives, topics) of each user's earlier days, as they have faded by each day."""
        return _running(self.user_starts, self.days, self.evidence, HALF_LIVES)

    def sums_on(self, day: np.ndarray | int) -> np.ndarray:
        """(users, half-lives, topics) of the days before `day`."""
        ages = np.broadcast_to(day, len(self.user_starts) - 1)[self.owners] - self.days
        kept = 0.5 ** (np.maximum(ages, 0)[:, None] / HALF_LIVES) * (ages > 0)[:, None]
        evidence = self.evidence
        firsts = self.user_starts[:-1]
        return np.stack([np.add.reduceat(evidence * one[:, None], firsts) for one in kept.T], axis=1)


class Fading(NamedTuple):
    weights: np.ndarray  # (half-lives,) beside the population's, which is 1
    population: np.ndarray  # (topics,)

    def expected(self, sums: np.ndarray) -> np.ndarray:
        """(rows, topics) from (rows, half-lives, topics) sums."""
        mixes = self._blend(sums)
        change = self._change(sums)
        changed = np.flatnonzero(change)
        lately = self._blend(sums[changed][:, np.minimum(np.arange(len(HALF_LIVES)), LATELY)])
        mixes[changed] += change[changed, None] * (lately - mixes[changed])
        return mixes

    def _blend(self, sums: np.ndarray) -> np.ndarray:
        return passes.normalised(np.einsum("s,nsk->nk", self.weights, sums) + self.population + 1e-12)

    def _change(self, sums: np.ndarray) -> np.ndarray:
        """How far the evidence takes the chance of a change from its prior towards 1."""
        prior = self.population + 1e-12
        lately = sums[:, LATELY]
        whole = sums[:, -1]
        apart = _log_beta(prior + lately) + _log_beta(prior + np.maximum(whole - lately, 0))
        log_bayes_factor = apart - _log_beta(prior + whole) - _log_beta(prior)
        gain = CHANGE_PRIOR * np.expm1(np.clip(log_bayes_factor, 0, 50))
        return gain / (1 + gain)


def _log_beta(values: np.ndarray) -> np.ndarray:
    return np.asarray(gammaln(values).sum(axis=-1) - gammaln(values.sum(axis=-1)))


def faded(sums: np.ndarray, days: np.ndarray) -> np.ndarray:
    """(users, half-lives, topics) sums, so many days later."""
    return sums * (0.5 ** (days[:, None] / HALF_LIVES))[:, :, None]


def learn(corpus: CorpusData, topics: np.ndarray, population: np.ndarray) -> pa.Table:
    """The table `fading`."""
    size = corpus.size
    fraction = max(
        size.fraction(SAMPLE_DOCUMENTS, SAMPLE_NON_ZEROS, least=0),
        50 / max(size.users - size.one_day_users, 1),
    )
    return table(corpus.on_users(0, (0, fraction), partial(_learn, topics=topics, population=population)))


def table(weights: np.ndarray) -> pa.Table:
    return pa.table([[weights]], schema=FADING.schema)


def read(rows: pa.Table, population: np.ndarray) -> Fading:
    return Fading(np.array(rows["weights"][0].as_py()), population)


def _learn(picks: list[Block], topics: np.ndarray, population: np.ndarray) -> np.ndarray:
    """Each step scales a part by the evidence that it explains, over what its size would let it.

    The site's trend of each day is given. Otherwise a user's last days would count for telling of that, and
    their lasting interests for nothing.
    """
    if not len((sample := in_one_order(picks)).days):
        return USUAL_WEIGHTS
    days = Days.of(sample, topics)
    returns = sample.gaps > 0
    sums = days.sums_on_eves()[returns]
    evidence = days.evidence[returns]
    parts = np.concatenate([sums, np.broadcast_to(population + 1e-12, sums[:, :1].shape)], axis=1)
    day = np.unique(days.days[returns], return_inverse=True)[1]
    totals = np.zeros_like(evidence)
    np.add.at(totals, day, evidence)
    usual = passes.normalised(evidence.sum(axis=0) + 1e-9)
    trend = passes.normalised(totals[day] - evidence + TREND_PRIOR * usual) / usual
    weights = np.append(USUAL_WEIGHTS, 1)
    sizes = np.einsum("nsk,nk->ns", parts, trend)
    for _ in range(STEPS):
        credit = weights * np.einsum("nsk,nk->s", parts, evidence / np.einsum("s,nsk->nk", weights, parts))
        due = weights * np.einsum(
            "ns,n->s", sizes, evidence.sum(axis=1) / np.einsum("ns,s->n", sizes, weights)
        )
        weights = weights * ((credit + 10) / (due + 10)) ** 1.8
    weights = weights[:-1] / weights[-1]
    weights[-1] = max(weights[-1], LEAST_LASTING * weights[1:].sum())
    return weights


@kernel
def _running(
    starts: np.ndarray, days: np.ndarray, evidence: np.ndarray, half_lives: np.ndarray
) -> np.ndarray:
    sums = np.zeros((len(days), len(half_lives), evidence.shape[1]))
    for user in range(len(starts) - 1):
        for d in range(starts[user] + 1, starts[user + 1]):
            for s in range(len(half_lives)):
                kept = 0.5 ** ((days[d] - days[d - 1]) / half_lives[s])
                for k in range(evidence.shape[1]):
                    sums[d, s, k] = kept * (sums[d - 1, s, k] + evidence[d - 1, k])
    return sums
