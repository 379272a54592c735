"""Newton's step for the walks. Arrays are `rows` of topics, and a page's windows lie `pages` rows apart."""

import numpy as np

from topiclib.core.numerics.jit import kernel
from topiclib.core.numerics.simd import filled, load, store

TINY = np.float32(1e-12)  # keeps the padding, and a topic with no views, from a division by zero


@kernel
def smooth(
    counts: np.ndarray,
    floors: np.ndarray,
    sizes: np.ndarray,
    phi: np.ndarray,
    ties: np.ndarray,
    shape: np.ndarray,
    precision: np.ndarray,
) -> None:
    """Moves each page's `shape` towards the maximum of Σ_t (n_t x_t − μ_t − ½ tie_t (x_t − x_{t−1})²).

    n is counts + floors, and μ = size × φ grows as exp(x). The Hessian is tridiagonal, so the step is a
    Kalman filter forwards and a smoother backwards. Shapes are centred on zero, and `precision` gets that of
    each page's last x.
    """
    n_windows = len(sizes)
    n_pages = len(precision)
    weights = np.empty(n_windows, phi.dtype)
    pulls = np.empty(n_windows, phi.dtype)
    for v in range(n_pages):
        weight = pull = total = filled(phi, 0)
        for t in range(n_windows):
            at = t * n_pages + v
            seen = load(counts, at) + load(floors, t)
            expected = load(sizes, t) * load(phi, at)
            curvature = 0.5 * (expected + max(expected, seen)) + TINY  # with μ alone, a surge would overshoot
            kept = ties[t] / (ties[t] + weight)
            weight = kept * weight + curvature
            pull = kept * pull + curvature * load(shape, at) + (seen - expected)
            store(weights, t, weight)
            store(pulls, t, pull)
        store(precision, v, weight)
        x = pull / weight
        for t in range(n_windows - 1, -1, -1):
            if t < n_windows - 1:
                x = (load(pulls, t) + ties[t + 1] * x) / (load(weights, t) + ties[t + 1])
            store(pulls, t, x)
            total += x
        for t in range(n_windows):
            store(shape, t * n_pages + v, load(pulls, t) - total / n_windows)
