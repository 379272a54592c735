"""Finds the latest lasting change in each topic's share, and where it began. Dates may be spaced in any way.

A topic's share is regressed on a flat stretch that ends in a step or a ramp, for each possible start. Shares
are taken as the arcsine of their root, which gives large and small ones the same sampling noise.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from topiclib.core.numerics.multiple_testing import benjamini_hochberg

WINDOW_RATIO = 0.7  # of each stretch of latest periods that is tried, to the one before
MIN_WINDOW = 6
MIN_FLAT_SHARE = 0.15  # of a window, so that the share before a change rests on more than a day or two
BORROWED_FREEDOM = 4  # degrees that the other topics lend to one's noise
MAX_AUTOCORRELATION = 0.8
MAX_BIAS = 0.3
USUAL_SQUARE = 2.2  # a normal variable's mean square, over its median one
TESTS_PER_PERIOD = 0.6  # the candidates are alike, and count for about so many independent tests
MIN_VARIANCE = 0.5  # of a binomial's. A mix is a fraction, and so varies less than a draw
SPARSE_VARIANCE = 2  # of a binomial's, where there are too few dates to measure it. Documents differ in size


class Series(NamedTuple):
    """Topics' shares in some periods."""

    positions: np.ndarray  # (periods,) in days
    shares: np.ndarray  # (periods, topics)
    documents: np.ndarray  # (periods,) roughly
    is_weekend: np.ndarray  # (periods,) all false, unless they are days

    @property
    def is_sparse(self) -> bool:
        """Whether the periods are a month apart or more. One of those is no passing burst."""
        return bool(np.median(np.diff(self.positions)) >= 28)


class ChangePoint(NamedTuple):
    first: int  # the first period of the flat stretch
    start: int  # the first that has changed
    is_rise: bool


class _Fit(NamedTuple):
    """For each topic, the best of one window's candidates."""

    first: int
    starts: np.ndarray
    effects: np.ndarray
    p_values: np.ndarray


def find(series: Series) -> list[list[ChangePoint]]:
    """For each topic, its significant changes: the best of each window, the longest window first."""
    n_periods, n_topics = series.shares.shape
    if n_periods < 2:
        return [[] for _ in range(n_topics)]
    fits = list(filter(None, (_fit_window(series, first) for first in _window_starts(n_periods))))
    p_values = np.array([np.ones(n_topics), *(fit.p_values * len(fits) for fit in fits)])
    p_cutoff = benjamini_hochberg(p_values.min(axis=0))
    return [
        [
            ChangePoint(fit.first, int(fit.starts[topic]), bool(fit.effects[topic] > 0))
            for fit, p_value in zip(fits, p_values[1:, topic], strict=True)
            if p_value <= p_cutoff
        ]
        for topic in range(n_topics)
    ]


def _window_starts(n_periods: int) -> Iterator[int]:
    yield 0
    length = round(n_periods * WINDOW_RATIO)
    while length >= MIN_WINDOW:
        yield n_periods - length
        length = round(length * WINDOW_RATIO)


def _shapes(positions: np.ndarray, min_before: int, min_after: int) -> tuple[np.ndarray, np.ndarray]:
    """The candidates' starts, and their (candidates, periods) shapes from 0 to 1."""
    starts = []
    shapes = []
    for start in range(min_before, len(positions) - min_after + 1):
        progress = np.maximum(positions - positions[start - 1], 0) / (positions[-1] - positions[start - 1])
        for shape in (progress > 0, *(np.minimum(pace * progress, 1) for pace in (3, 1.5, 1))):
            starts.append(start)
            shapes.append(shape)
        if start == min_before:  # growth that has gone on from the outset, and quickens
            starts += [start, start]
            shapes += [progress**2, progress**3]
    return np.array(starts), np.array(shapes, float)


def _fit_window(series: Series, first: int) -> _Fit | None:
    positions, shares, documents, is_weekend = (values[first:] for values in series)
    n_periods = len(positions)
    least = 1 if series.is_sparse else 2  # periods on either side of a start
    starts, shapes = _shapes(positions, max(least, int(MIN_FLAT_SHARE * n_periods)), least)
    nuisance = np.column_stack([np.ones(n_periods), is_weekend][: 1 + (0 < is_weekend.sum() < n_periods)])
    freedom = n_periods - nuisance.shape[1] - 2  # the change has a size and a start
    if not len(starts) or (freedom < 1 and not series.is_sparse):
        return None
    # Sampling noise falls with a period's documents, and the usual ups and downs do not.
    weights = 1 / (1 / documents + 1 / np.median(documents))
    roots = np.sqrt(weights / weights.mean())[:, None]
    basis, _ = np.linalg.qr(nuisance * roots)
    values, shapes = (
        matrix * roots - basis @ (basis.T @ (matrix * roots))
        for matrix in (np.arcsin(np.sqrt(np.clip(shares, 0, 1))), shapes.T)
    )
    lengths = np.linalg.norm(shapes, axis=0)
    shapes = shapes / np.where(lengths > 1e-6, lengths, np.inf)
    projections = shapes.T @ values
    best = np.abs(projections).round(12).argmax(axis=0)
    effects = projections[best, np.arange(len(best))]
    residuals = values - shapes[:, best] * effects

    binomial = (shapes[:, best] ** 2 * roots**2 / (4 * documents[:, None])).sum(axis=0)
    if freedom < 1:
        of_others = USUAL_SQUARE * np.median(effects**2) * (len(effects) > 2 * BORROWED_FREEDOM) + 1e-300
        p_values = 2 * stdtr(
            30, -np.abs(effects) / np.sqrt(np.maximum(SPARSE_VARIANCE * binomial, of_others))
        )
    else:
        variances = np.maximum(_variances(residuals, freedom, shares.mean(axis=0)), MIN_VARIANCE * binomial)
        borrowed = min(BORROWED_FREEDOM, max(shares.shape[1] - 2, 0))
        if not series.is_sparse or n_periods >= 2 * MIN_WINDOW:
            variances *= _inflation(residuals)
        t = np.abs(effects) / np.sqrt(variances + 1e-300)
        p_values = 2 * stdtr(freedom + borrowed, -t)
    return _Fit(first, first + starts[best], effects, p_values * TESTS_PER_PERIOD * n_periods)


def _variances(residuals: np.ndarray, freedom: int, sizes: np.ndarray) -> np.ndarray:
    """Each topic's. One that is smaller than usual for its size is shrunk towards that."""
    own = (residuals**2).sum(axis=0) / freedom
    scales = np.sqrt(sizes * (1 - sizes)) + 1e-9
    usual = np.median(own / scales) * scales
    return np.asarray(
        np.maximum(own, (freedom * own + BORROWED_FREEDOM * usual) / (freedom + BORROWED_FREEDOM))
    )


def _inflation(residuals: np.ndarray) -> np.ndarray:
    """How much less the periods say, as each is like the one before."""
    correlations = (residuals[1:] * residuals[:-1]).sum(axis=0) / ((residuals**2).sum(axis=0) + 1e-300)
    usual = np.median(correlations)
    bias = min(6 * (1 + 2 * max(usual, 0)) / len(residuals), MAX_BIAS)  # the fit has taken some of it
    correlations = np.clip((correlations + usual) / 2 + bias, 0, MAX_AUTOCORRELATION)
    return np.asarray((1 + correlations) / (1 - correlations))
