"""What is believed of a (windows, pages, topics) stack of matrices, P or A, before the data are seen."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

ROUNDING = 0.5  # of the corner of |χ| at 0, in standard errors
FLOOR = 0.5  # counts at its usual rate that each page is granted, spread over windows and topics
TAIL = 0.5  # for each window: about where the time penalty of a page in a topic turns from square to log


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
    - a weak Gamma prior, B − log B, which keeps every entry above zero.

    Only the first depends on the order of a window's topics.
    """

    usual: np.ndarray  # (pages, 1)
    counts: np.ndarray  # (pages, 1) of observations
    windows: np.ndarray  # (windows, 1, 1) their shares of the data
    threshold: float
    time_weight: float = 0.0  # τ
    scale: np.ndarray | float = 1.0  # (pages, topics)

    def at(self, stack: np.ndarray) -> Terms:
        n_topics, ratios, tail = stack.shape[2], stack / self.usual, TAIL * len(stack)
        moves, tight = ratios - ratios.mean(axis=0), self.time_weight / self.scale**2
        moved = tight * (moves**2).sum(axis=0) / tail
        tie = 2 * tight / (1 + moved)
        spread, information = ratios - ratios.mean(axis=2, keepdims=True), self.counts / n_topics
        squares = (self.windows * spread**2).sum(axis=(0, 2))[:, None]
        chi = np.sqrt(ROUNDING**2 + information * squares / max(n_topics - 1, 1))
        stiffness, floor = self.threshold * information / chi, FLOOR / n_topics
        value = (
            tail * np.log1p(moved).sum()
            + self.threshold * (n_topics - 1) * (chi - ROUNDING).sum()
            + floor * (self.windows * (ratios - 1 - np.log(ratios))).sum()
        )
        gradient = tie * moves + self.windows * (stiffness * spread + floor * (1 - 1 / ratios))
        curvature = self.windows * (stiffness + floor / ratios)
        return Terms(float(value), gradient / self.usual, curvature / self.usual**2, tie / self.usual**2)
