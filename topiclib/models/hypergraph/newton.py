"""Newton's step for a (windows, pages, topics) stack whose Hessian is diagonal but for the time penalty."""

from __future__ import annotations

import numpy as np

from topiclib.jit import kernel

_PAGES = 128  # in a piece that stays in the processor's cache


def newton_step(curvature: np.ndarray, tie: np.ndarray, gradient: np.ndarray, keep_sums: bool) -> np.ndarray:
    """For diag(curvature) plus the time penalty's Hessian, perhaps with columns' sums fixed.

    For each page and topic, the inverse over windows is diag(softness) + coupling × softness ⊗ itself.
    """
    n_windows, n_pages, n_topics = gradient.shape
    step, multipliers = np.empty(gradient.shape), np.zeros((n_windows, n_topics))
    if keep_sums:  # by a Lagrange multiplier for each window and topic
        response, excess = np.zeros((n_topics, n_windows, n_windows)), np.zeros((n_topics, n_windows))
        for first in range(0, n_pages, _PAGES):
            soft, coupled = _piece(
                curvature, tie, gradient, first, min(first + _PAGES, n_pages), response, excess
            )
            response += coupled @ soft.swapaxes(1, 2)
        multipliers[:] = np.linalg.solve(response, excess[..., None])[..., 0].T
    flat = n_windows, -1
    _solve(curvature.reshape(flat), gradient.reshape(flat), step.reshape(flat), tie.ravel(), multipliers)
    return step


@kernel
def _piece(
    curvature: np.ndarray,
    tie: np.ndarray,
    gradient: np.ndarray,
    first: int,
    end: int,
    response: np.ndarray,
    excess: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Adds some pages' softness to the diagonal of `response`, and what a free step takes to `excess`.

    Returns their (topics, windows, pages) softness, and that times the coupling.
    """
    n_windows, _, n_topics = gradient.shape
    soft, coupled = np.empty((n_topics, n_windows, end - first)), np.empty((n_topics, n_windows, end - first))
    for v in range(first, end):
        for k in range(n_topics):
            firmness = pull = 0.0
            for t in range(n_windows):
                soft[k, t, v - first] = softness = 1 / (curvature[t, v, k] + tie[v, k])
                firmness, pull = firmness + softness * curvature[t, v, k], pull + softness * gradient[t, v, k]
            coupling = tie[v, k] / firmness
            for t in range(n_windows):
                softness = soft[k, t, v - first]
                coupled[k, t, v - first] = coupling * softness
                response[k, t, t] += softness
                excess[k, t] += softness * (gradient[t, v, k] + coupling * pull)
    return soft, coupled


@kernel
def _solve(
    curvature: np.ndarray, gradient: np.ndarray, step: np.ndarray, tie: np.ndarray, multipliers: np.ndarray
) -> None:
    """Fills `step` with the inverse times (multipliers − gradient). Pages and topics share one axis."""
    (n_windows, n_topics), firmness, pull = multipliers.shape, np.zeros(len(tie)), np.zeros(len(tie))
    for t in range(n_windows):
        for first in range(0, len(tie), n_topics):
            step[t, first : first + n_topics] = multipliers[t]
        for i in range(len(tie)):
            softness = 1 / (curvature[t, i] + tie[i])
            step[t, i] = softness * (step[t, i] - gradient[t, i])
            firmness[i] += softness * curvature[t, i]
            pull[i] += step[t, i]
    for t in range(n_windows):
        for i in range(len(tie)):
            step[t, i] += tie[i] * pull[i] / (firmness[i] * (curvature[t, i] + tie[i]))
