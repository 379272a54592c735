"""The hypergraph model over one more day. Earlier windows are closed, and the last one takes in the day.

Each entry of the open window's P and A is the mean of a Gamma belief: counts over an exposure. A day adds
its expected counts and its exposure. A new window starts from the last, with only as much of its exposure
as the time penalty lets through.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.corpus.layout import Window, window_starts
from topiclib.models.daily.learner import ROUNDS, Day, Step, Today
from topiclib.models.hypergraph import tables, windows
from topiclib.models.hypergraph.links import Link
from topiclib.models.hypergraph.mixer import HypergraphMixer
from topiclib.models.hypergraph.objective import Point, Topics
from topiclib.models.hypergraph.passes import Likelihood, PassSums, weights
from topiclib.models.hypergraph.penalty import FLOOR
from topiclib.models.lda.learner import by_itself
from topiclib.models.lda.passes import LdaMixer
from topiclib.models.mixer import Columns
from topiclib.models.padding import padded
from topiclib.models.results import Factors

CARRIED = 0.05  # of a window's exposure goes on even with no time penalty, so that topics stay themselves
ABSENT = 1e-6  # of its first rate: a new page in the windows before it


class Documents(NamedTuple):
    """What the fit's documents were like."""

    mean_size: float
    median_size: int
    first_share: float  # of the views, which are no repeats


class Belief(NamedTuple):
    """Of the open window's P or A. Each is (pages, topics)."""

    exposure: np.ndarray
    tie: np.ndarray  # the most exposure that the time penalty passes from one window to the next

    @classmethod
    def at_end(cls, stack: np.ndarray, curvature: np.ndarray, tie: np.ndarray) -> Belief:
        exposures, tie = curvature * stack, tie * stack[-1]
        return cls(exposures[-1] + _in_series(tie, exposures[:-1].sum(axis=0)), tie)

    def carried(self) -> Belief:
        return self._replace(exposure=np.maximum(_in_series(*self), CARRIED * self.exposure))


class _Led(NamedTuple):
    documents: np.ndarray  # (topics,) in which each is the largest


@dataclass(frozen=True)
class HypergraphLearner:
    mixer: HypergraphMixer
    beliefs: tuple[Belief, ...]  # of P and of A
    led: np.ndarray  # (windows, topics)
    documents: Documents
    period: Window
    time_weights: tuple[float, float]

    recall = None

    @staticmethod
    def beliefs_at(point: Point, order: np.ndarray) -> tuple[Belief, ...]:
        parts = zip(point.topics, point.curvatures, point.ties, strict=True)
        return tuple(Belief.at_end(*(matrix[..., order] for matrix in part)) for part in parts)

    @classmethod
    def read(cls, link: Link, parameters: Columns, learned: dict[str, Any]) -> HypergraphLearner:
        led, starts = np.array(learned["led"]), np.array(learned["window_starts"], "datetime64[D]")
        likelihood = Likelihood(link, led.shape[1], learned["repeat_worth"])
        return cls(
            HypergraphMixer.from_parameters(likelihood, starts.astype(np.int32), parameters),
            tuple(
                Belief(*(parameters[f"{name}_{part}"] for part in Belief._fields)) for name in Topics._fields
            ),
            *(led, Documents(**learned["documents"]), learned["window"]),
            (learned["occurrence_time_penalty"], learned["repetition_time_penalty"]),
        )

    def factors(self, shares: np.ndarray, pages: pa.Array) -> Factors:
        parameters = self.mixer.parameters | {
            f"{name}_{part}": matrix
            for name, belief in zip(Topics._fields, self.beliefs, strict=True)
            for part, matrix in belief._asdict().items()
        }
        learned = {
            "window": self.period,
            "window_starts": self.mixer.starts.astype("datetime64[D]").astype(str).tolist(),
            "repeat_worth": self.mixer.likelihood.worth,
            "occurrence_time_penalty": self.time_weights[0],
            "repetition_time_penalty": self.time_weights[1],
            "documents": self.documents._asdict(),
            "led": self.led.tolist(),
        }
        own = {
            "topics": partial(tables.topics, self.mixer, self.documents.median_size, pages),
            "changes": partial(tables.changes, self.mixer, self.led, pages),
        }
        return Factors(self.mixer, LdaMixer(self._last_views()), shares, parameters, learned, own)

    def after(self, day: Day) -> HypergraphLearner:
        return self._with_window(day)._with_pages(day)._learned(day)

    @property
    def stepper(self) -> Callable[[Today], Step]:
        last = Topics(*(stack[-1:] for stack in self.mixer.stacks))
        return partial(by_itself, mixer=replace(self.mixer, starts=self.mixer.starts[-1:], stacks=last))

    def _with_window(self, day: Day) -> HypergraphLearner:
        start, mixer = window_starts(np.array([day.number], np.int32), self.period), self.mixer
        if start[0] == mixer.starts[-1]:
            return self
        windows.check_size(len(mixer.starts) + 1, len(day.views), mixer.likelihood.n_topics)
        stacks = Topics(*(np.concatenate([stack, stack[-1:]]) for stack in mixer.stacks))
        return replace(
            self,
            mixer=replace(mixer, starts=np.append(mixer.starts, start), stacks=stacks),
            beliefs=tuple(belief.carried() for belief in self.beliefs),
            led=np.pad(self.led, ((0, 1), (0, 0))),
        )

    def _with_pages(self, day: Day) -> HypergraphLearner:
        """A new page was absent from the open window so far, whose least exposure is that of its data."""
        n_windows, known, n_topics = self.mixer.stacks.occurrence.shape
        occurring, repeating = self.beliefs
        if known == len(day.visits):
            return self
        whole = day.documents + 1 if self.mixer.likelihood.link.ceiling else day.visits.sum()
        rates, ones = day.visits[known:, None] / whole, np.ones((len(day.visits) - known, n_topics))
        exposure = occurring.exposure.min(axis=0) + FLOOR / n_topics / rates
        p = np.tile(ABSENT * rates * ones, (n_windows, 1, 1))
        p[-1] = FLOOR / n_topics / exposure
        added = (
            Belief(exposure, 2 * self.time_weights[0] / rates * ones),
            Belief(ones, 2 * self.time_weights[1] * ones),
        )
        stacks = zip(self.mixer.stacks, (p, np.ones_like(p)), strict=True)
        return replace(
            self,
            mixer=replace(
                self.mixer, stacks=Topics(*(np.concatenate(both, 1, dtype=np.float32) for both in stacks))
            ),
            beliefs=tuple(
                Belief(*map(np.vstack, zip(old, new, strict=True)))
                for old, new in zip((occurring, repeating), added, strict=True)
            ),
        )

    def _learned(self, day: Day) -> HypergraphLearner:
        likelihood, ceiling = self.mixer.likelihood, self.mixer.likelihood.link.ceiling
        p, a = before = [stack[-1].astype(np.float64) for stack in self.mixer.stacks]
        counts = [matrix * belief.exposure for matrix, belief in zip(before, self.beliefs, strict=True)]
        for _ in range(ROUNDS):
            sums = day.sum(partial(_expect, likelihood=likelihood, p=padded(p), a=padded(a)))
            present = p * sums.occurrence_up / (1 - p if ceiling else 1)
            exposures = (
                self.beliefs[0].exposure + sums.occurrence_down + (present if ceiling else 0),
                self.beliefs[1].exposure + sums.repetition_down,
            )
            p, a = (counts[0] + present) / exposures[0], (counts[1] + a * sums.repetition_up) / exposures[1]
            p, a = np.minimum(p, ceiling) if ceiling else p / p.sum(axis=0), a / a.mean(axis=0)
        (led,) = day.sum(partial(_led, likelihood=likelihood, p=padded(p), a=padded(a)))
        stacks = (
            np.concatenate([old[:-1], new[None]], dtype=np.float32)
            for old, new in zip(self.mixer.stacks, (p, a), strict=True)
        )
        return replace(
            self,
            mixer=replace(self.mixer, stacks=Topics(*stacks)),
            beliefs=tuple(Belief(e, belief.tie) for e, belief in zip(exposures, self.beliefs, strict=True)),
            led=np.vstack([self.led[:-1], self.led[-1] + led]),
        )

    def _last_views(self) -> np.ndarray:
        """(pages, topics) the shares of a pure document's views, repeats included, in the last window."""
        p, a = (stack[-1].astype(np.float64) for stack in self.mixer.stacks)
        chances, first = (
            self.mixer.likelihood.link.chances(p, self.documents.mean_size),
            self.documents.first_share,
        )
        return first * chances / chances.sum(axis=0) + (1 - first) * chances * a / (chances * a).sum(axis=0)


def _in_series(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first * second / (first + second + 1e-300)


def _expect(today: Today, likelihood: Likelihood, p: np.ndarray, a: np.ndarray) -> PassSums:
    return likelihood.expect_block(today.block, p, a)


def _led(today: Today, likelihood: Likelihood, p: np.ndarray, a: np.ndarray) -> _Led:
    documents = today.block.documents
    largest = weights(likelihood.mixes(documents, p, a), likelihood.n_topics).argmax(axis=1)
    return _Led(np.bincount(largest, documents.totals > 0, likelihood.n_topics))
