"""Newton's step for a (windows, pages, topics) stack whose Hessian is diagonal but for the time penalty."""

import numpy as np

from topiclib.core.numerics.jit import kernel

_PIECE = 16_000  # entries, which stay in the processor's cache


def newton_step(curvature: np.ndarray, tie: np.ndarray, gradient: np.ndarray, keep_sums: bool) -> np.ndarray:
    """The step under diag(curvature) plus the time penalty's Hessian, perhaps with columns' sums fixed.

    For each page and topic, the inverse over windows is diag(softness) + coupling × softness ⊗ itself.
    """
    n_windows, n_pages, n_topics = gradient.shape
    size = n_topics * (max(_PIECE // (n_windows * n_topics), 32) | 1)  # odd, so rows share no cache set
    flat = curvature.reshape(n_windows, -1), tie.ravel(), gradient.reshape(n_windows, -1)
    step = np.empty(flat[0].shape)
    multipliers = np.zeros((n_windows, n_topics))
    if keep_sums:  # by a Lagrange multiplier for each window and topic
        response = np.zeros((n_topics, n_windows, n_windows))
        excess = np.zeros((n_topics, n_windows))
        for first in range(0, n_pages * n_topics, size):
            roots = _piece(*flat, first, min(first + size, n_pages * n_topics), response, excess)
            response += roots @ roots.swapaxes(1, 2)
        multipliers[:] = np.linalg.solve(response, excess[..., None])[..., 0].T
    _solve(*flat, np.tile(multipliers, size // n_topics), step)
    return step.reshape(gradient.shape)


@kernel
def _freely(
    curvature: np.ndarray, tie: np.ndarray, wanted: np.ndarray, first: int, soft: np.ndarray
) -> np.ndarray:
    """Multiplies `wanted`, which starts at entry `first`, by the inverse. Fills `soft`; returns the coupling.

    Here and below, pages and topics share one axis, so that loops are long.
    """
    n_windows, size = wanted.shape
    ties = tie[first : first + size]
    coupling = np.zeros(size)
    pull = np.zeros(size)
    for t in range(n_windows):
        own = curvature[t, first : first + size]
        for i in range(size):
            soft[t, i] = softness = 1 / (own[i] + ties[i])
            coupling[i] += softness * own[i]
            pull[i] += softness * wanted[t, i]
    for i in range(size):
        coupling[i] = ties[i] / coupling[i]
    for t in range(n_windows):
        for i in range(size):
            wanted[t, i] = soft[t, i] * (wanted[t, i] + coupling[i] * pull[i])
    return coupling


@kernel
def _piece(
    curvature: np.ndarray,
    tie: np.ndarray,
    gradient: np.ndarray,
    first: int,
    end: int,
    response: np.ndarray,
    excess: np.ndarray,
) -> np.ndarray:
    """Adds some pages' softness to the diagonal of `response`, and what a free step takes to `excess`.

    Returns their (topics, windows, pages) softness, times the root of the coupling.
    """
    n_topics, n_windows = excess.shape
    free = np.empty((n_windows, end - first))
    soft = np.empty((n_windows, end - first))
    for t in range(n_windows):
        slopes = gradient[t, first:end]
        for i in range(end - first):
            free[t, i] = slopes[i]
    root = np.sqrt(_freely(curvature, tie, free, first, soft))
    roots = np.empty((n_topics, n_windows, (end - first) // n_topics))
    for t in range(n_windows):
        for k in range(n_topics):
            softness = taken = 0.0
            for v in range(roots.shape[2]):
                at = np.uintp(v * n_topics + k)
                roots[k, t, v] = root[at] * soft[t, at]
                softness = softness + soft[t, at]
                taken = taken + free[t, at]
            response[k, t, t] += softness
            excess[k, t] += taken
    return roots


@kernel
def _solve(
    curvature: np.ndarray, tie: np.ndarray, gradient: np.ndarray, multipliers: np.ndarray, step: np.ndarray
) -> None:
    """Fills `step` with the inverse times (multipliers − gradient). The multipliers span one piece."""
    n_windows, most = multipliers.shape
    for first in range(0, len(tie), most):
        size = min(most, len(tie) - first)
        piece = np.empty((n_windows, size))
        soft = np.empty((n_windows, size))
        for t in range(n_windows):
            slopes = gradient[t, first : first + size]
            for i in range(size):
                piece[t, i] = multipliers[t, i] - slopes[i]
        _freely(curvature, tie, piece, first, soft)
        for t in range(n_windows):
            own = step[t, first : first + size]
            for i in range(size):
                own[i] = piece[t, i]
