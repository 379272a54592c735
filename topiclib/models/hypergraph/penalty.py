"""What is believed of a (windows, pages, topics) stack of matrices, P or A, before the data are seen."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

ROUNDING = 0.5  # of the corner of |χ| at 0, in standard errors
FLOOR = 0.5  # counts at its usual rate that each page is granted, spread over windows and topics


class Terms(NamedTuple):
    value: float
    gradient: np.ndarray
    curvature: np.ndarray  # a diagonal bound on that of the priors on pages, without the time penalty's


class Penalty(NamedTuple):
    """In units of each page's usual rate, B = X / usual, it is the sum of

    - τ Σ_t ‖B_t − B̄‖², the time penalty;
    - threshold × (K − 1) Σ_v χ_v, where χ_v is the spread of a page's rate between the topics, in standard
      errors. Like a group lasso, it keeps a page the same in all topics unless the data insist;
    - a weak Gamma prior, B − log B, which keeps every entry above zero.
    """

    usual: np.ndarray  # (pages, 1)
    counts: np.ndarray  # (pages, 1) of observations
    windows: np.ndarray  # (windows, 1, 1) their shares of the data
    threshold: float
    time_weight: float = 0.0  # τ

    def at(self, stack: np.ndarray) -> Terms:
        n_topics, ratios = stack.shape[2], stack / self.usual
        moves = ratios - ratios.mean(axis=0)
        pooled = (self.windows * ratios).sum(axis=0)
        spread, information = pooled - pooled.mean(axis=1, keepdims=True), self.counts / n_topics
        chi = np.sqrt(
            ROUNDING**2 + information * (spread**2).sum(axis=1, keepdims=True) / max(n_topics - 1, 1)
        )
        stiffness, floor = self.threshold * information / chi, FLOOR / n_topics
        value = (
            self.time_weight * (moves**2).sum()
            + self.threshold * (n_topics - 1) * (chi - ROUNDING).sum()
            + floor * (self.windows * (ratios - 1 - np.log(ratios))).sum()
        )
        gradient = 2 * self.time_weight * moves + self.windows * (
            stiffness * spread + floor * (1 - 1 / ratios)
        )
        curvature = self.windows * (stiffness + floor / ratios)
        return Terms(float(value), gradient / self.usual, curvature / self.usual**2)

    def step(self, curvature: np.ndarray, gradient: np.ndarray, keep_sums: bool) -> np.ndarray:
        """Newton's, for diag(curvature) plus the time penalty's Hessian, perhaps with columns' sums fixed.

        For each page and topic, the inverse over windows is diag(softness) + coupling × softness ⊗ itself.
        """
        tie = 2 * self.time_weight / self.usual**2
        softness = 1 / (curvature + tie)
        coupling = tie / (softness * curvature).sum(axis=0)

        def inverse(slopes: np.ndarray) -> np.ndarray:
            return softness * (slopes + coupling * (softness * slopes).sum(axis=0))

        step = inverse(gradient)
        if not keep_sums:
            return -step
        multipliers = step.sum(axis=1)
        for topic in range(step.shape[2]):
            soft = np.ascontiguousarray(softness[..., topic])
            response = np.diag(soft.sum(axis=1)) + (soft * coupling[:, topic]) @ soft.T
            multipliers[:, topic] = np.linalg.solve(response, multipliers[:, topic])
        return inverse(multipliers[:, None]) - step
