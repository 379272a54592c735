"""What is believed of a (windows, pages, topics) stack of matrices, P or A, before the data are seen."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from topiclib.jit import kernel

ROUNDING = 0.5  # of the corner of |χ| at 0, in standard errors
FLOOR = 0.5  # counts at its usual rate that each page is granted, spread over windows and topics
TAIL = 0.5  # for each window: about where the time penalty of a page in a topic turns from square to log
_FACTORS = 24  # that share one logarithm. Ratios lie within 1e-12 and 1e12


class Terms(NamedTuple):
    value: float
    gradient: np.ndarray
    curvature: np.ndarray  # a diagonal bound on that of the priors on pages, without the time penalty's
    tie: np.ndarray  # (pages, topics) the time penalty's, for a move away from the windows' average


class Penalty(NamedTuple):
    """In units of each page's usual rate, B = X / usual, it is the sum of

    - c Σ log(1 + τ Σ_t ((B_t − B̄) / scale)² / c) over pages and topics, the time penalty. For small moves it
      is τ ‖(B − B̄) / scale‖², and its heavy tail lets a few pages move far;
    - threshold × (K − 1) Σ_v χ_v, where χ_v is the spread of a page's rate between the topics, in standard
      errors. Like a group lasso, it keeps a page the same in all topics unless the data insist;
    - a weak Gamma prior, B − log B, which keeps every entry above zero;
    - anchor × K Σ_v (m_v − 1)², where m_v is a page's mean B over windows and topics.

    Only the first depends on the order of a window's topics.
    """

    usual: np.ndarray  # (pages, 1)
    counts: np.ndarray  # (pages, 1) of observations
    windows: np.ndarray  # (windows, 1, 1) their shares of the data
    threshold: float
    time_weight: float = 0.0  # τ
    scale: np.ndarray | float = 1.0  # (pages, topics)
    anchor: float = 0.0

    def at(self, stack: np.ndarray) -> Terms:
        tight = np.full(stack.shape[1:], self.time_weight) / np.square(self.scale)
        found = np.empty(stack.shape), np.empty(stack.shape), np.empty(stack.shape[1:])
        by_page = self.usual.ravel(), self.counts.ravel()
        value = _terms(
            np.ascontiguousarray(stack),
            *by_page,
            self.windows.ravel(),
            self.threshold,
            self.anchor,
            tight,
            *found,
        )
        return Terms(value, *found)


@kernel
def _terms(
    stack: np.ndarray,
    usual: np.ndarray,
    counts: np.ndarray,
    windows: np.ndarray,
    threshold: float,
    anchor: float,
    tight: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    tie: np.ndarray,
) -> float:
    """A page at a time, so that the stack is read from memory once. Returns the value, and fills the rest."""
    n_windows, n_pages, n_topics = stack.shape
    tail, floor, value = TAIL * n_windows, FLOOR / n_topics, 0.0
    ratios, products = np.empty((n_windows, n_topics)), np.ones((n_windows, n_topics))
    of_topic, of_window, moved = np.empty(n_topics), np.empty(n_windows), np.empty(n_topics)
    for v in range(n_pages):
        unit, squares, excess = 1 / usual[v], 0.0, -1.0
        of_topic[:], moved[:] = 0, 0
        for t in range(n_windows):
            total = 0.0
            for k in range(n_topics):
                ratios[t, k] = ratio = stack[t, v, k] * unit
                products[t, k] *= ratio
                of_topic[k] += ratio / n_windows
                total += ratio
            of_window[t] = total / n_topics
            excess += windows[t] * of_window[t]
        value += n_topics * (floor * excess + anchor * excess**2)
        for t in range(n_windows):
            mean, total = of_window[t], 0.0
            for k in range(n_topics):
                moved[k] += (ratios[t, k] - of_topic[k]) ** 2
                total += (ratios[t, k] - mean) ** 2
            squares += windows[t] * total
        for k in range(n_topics):
            share = tight[v, k] * moved[k] / tail
            tie[v, k] = 2 * tight[v, k] / (1 + share) * unit * unit
            value += tail * math.log1p(share) if share else 0
        information = counts[v] / n_topics
        chi = math.sqrt(ROUNDING**2 + information * squares / max(n_topics - 1, 1))
        stiffness = threshold * information / chi
        value += threshold * (n_topics - 1) * (chi - ROUNDING)
        for t in range(n_windows):
            mean, weight, rate = of_window[t], windows[t] * unit, usual[v]
            for k in range(n_topics):
                ratio = ratios[t, k]
                pull = floor / ratio
                priors = weight * (stiffness * (ratio - mean) + floor - pull + 2 * anchor * excess)
                gradient[t, v, k] = tie[v, k] * rate * (ratio - of_topic[k]) + priors
                curvature[t, v, k] = weight * unit * (stiffness + pull + 2 * anchor)
        if (v + 1) % _FACTORS == 0 or v + 1 == n_pages:
            for t in range(n_windows):
                for k in range(n_topics):
                    value -= floor * windows[t] * math.log(products[t, k])
            products[:] = 1
    return value
