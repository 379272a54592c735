"""The H-multinomial likelihood of sparse documents: each one's mix, and the gradients for the topics.

Shapes: p and a are (pages, W), and mixes is (documents, W), where W is the number of topics padded with
zeros. Under the exposure link a row of `mixes` is u = ρ w, and under the paper's it is w. A gradient is held
as its two sides, up − down, because their ratio is the multiplicative update.
"""

from __future__ import annotations

import math

import numpy as np

from topiclib.models.compiled import kernel

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
MIX_PRIOR = np.float32(0.03)  # α, in α Σ log w
COMMON = 0.05  # below this q, log(1 − q) is taken as −q − q²/2, which is off by under q³ / (3 (1 − q))


@kernel
def _dot(matrix: np.ndarray, row: int, mix: np.ndarray) -> np.float32:
    result = ZERO
    for k in range(len(mix)):
        result += matrix[row, k] * mix[k]
    return result


@kernel
def _add(total: np.ndarray, scale: np.float32, matrix: np.ndarray, row: int) -> None:
    for k in range(len(total)):
        total[k] += scale * matrix[row, k]


@kernel
def _add_to_row(matrix: np.ndarray, row: int, scale: float | np.floating, mix: np.ndarray) -> None:
    for k in range(len(mix)):
        matrix[row, k] += scale * mix[k]


@kernel
def _slope(x: np.float32) -> np.float32:
    """Of log(eˣ − 1). Below 1, its series is exact to 3e-5."""
    if x < ONE:
        return ONE / x + HALF + x * (np.float32(1 / 12) - x * x * np.float32(1 / 720))
    return ONE / (ONE - np.exp(-x))


@kernel
def _sweep_count(n_pages: int) -> int:
    return min(6 + int(4 * math.log2(n_pages)), 32)


@kernel
def _repeats(pages: np.ndarray, counts: np.ndarray, a: np.ndarray, own: np.ndarray) -> np.float32:
    """Returns R = Σ r, and fills `own` (1, W) with the sum of A over the document's pages."""
    own[:] = ZERO
    repeats, total = ZERO, own[0]
    for i in range(len(pages)):
        repeats += counts[i] - ONE
        _add(total, ONE, a, pages[i])
    return repeats


@kernel
def _add_repetition(
    pages: np.ndarray,
    counts: np.ndarray,
    a: np.ndarray,
    own: np.ndarray,
    repeats: np.float32,
    worth: np.float32,
    mix: np.ndarray,
    up: np.ndarray,
    down: np.ndarray,
) -> None:
    """The gradient in the mix of worth × (Σ r log λ − R log Σ λ)."""
    if repeats > 0 and len(pages) > 1:
        for i in range(len(pages)):
            if counts[i] > ONE:
                _add(up, worth * (counts[i] - ONE) / _dot(a, pages[i], mix), a, pages[i])
        _add(down, worth * repeats / _dot(own, 0, mix), own, 0)


@kernel
def _advance(mix: np.ndarray, trial: np.ndarray, sweep: int, n_topics: int) -> np.float32:
    """Takes the updated `trial` as the mix, and the next trial beyond it. Returns the trial's sum."""
    momentum, total = np.float32(sweep / (sweep + 3)), ZERO
    for k in range(n_topics):
        new = trial[k]
        trial[k] = max(new + momentum * (new - mix[k]), np.float32(0.3) * new)
        mix[k] = new
        total += trial[k]
    return total


@kernel
def exposure_mixes(
    starts: np.ndarray,
    all_pages: np.ndarray,
    all_counts: np.ndarray,
    p: np.ndarray,
    a: np.ndarray,
    worth: np.float32,
    n_topics: int,
    mixes: np.ndarray,
) -> None:
    """Moves each row of `mixes` to the likeliest, by multiplicative updates with momentum."""
    width = p.shape[1]
    up, down, own = np.empty(width, np.float32), np.empty(width, np.float32), np.empty((1, width), np.float32)
    trial, prior = np.empty(width, np.float32), MIX_PRIOR * np.float32(n_topics)
    for d in range(len(starts) - 1):
        pages, counts = all_pages[starts[d] : starts[d + 1]], all_counts[starts[d] : starts[d + 1]]
        if not len(pages):
            continue
        mix, repeats, exposure = mixes[d], _repeats(pages, counts, a, own), ZERO
        for k in range(width):
            trial[k] = mix[k]
            exposure += mix[k]
        for sweep in range(_sweep_count(len(pages))):
            for k in range(width):
                up[k], down[k] = ZERO, ONE + prior / exposure
            for v in pages:
                _add(up, _slope(_dot(p, v, trial)), p, v)
            _add_repetition(pages, counts, a, own, repeats, worth, trial, up, down)
            for k in range(width):
                trial[k] = (trial[k] * up[k] + MIX_PRIOR) / down[k] if k < n_topics else ZERO
            exposure = _advance(mix, trial, sweep, n_topics)


@kernel
def exposure_sums(
    starts: np.ndarray, pages: np.ndarray, p: np.ndarray, mixes: np.ndarray, up: np.ndarray
) -> float:
    """Returns Σ log(eˣ − 1) over the pages that occur, for x = p·u, and adds its gradient to `up`."""
    total = 0.0
    for d in range(len(starts) - 1):
        mix = mixes[d]
        for i in range(starts[d], starts[d + 1]):
            x = _dot(p, pages[i], mix)
            slope = _slope(x)
            total += x - np.log(slope)
            _add_to_row(up, pages[i], slope, mix)
    return total


@kernel
def paper_mixes(
    starts: np.ndarray,
    all_pages: np.ndarray,
    all_counts: np.ndarray,
    p: np.ndarray,
    a: np.ndarray,
    worth: np.float32,
    n_topics: int,
    mixes: np.ndarray,
    common: np.ndarray,
    gram: np.ndarray,
) -> None:
    """As `exposure_mixes`. Absent pages give −q − q²/2 each, and likely ones the rest of log(1 − q).

    Σ_v P_vk (1 + q_v) is (gram w)_k, since w sums to one.
    """
    width = p.shape[1]
    up, down, own = np.empty(width, np.float32), np.empty(width, np.float32), np.empty((1, width), np.float32)
    trial, last_in = np.empty(width, np.float32), np.full(len(p), -1)
    likely, n_likely = np.empty_like(common), 0
    for d in range(len(starts) - 1):
        pages, counts = all_pages[starts[d] : starts[d + 1]], all_counts[starts[d] : starts[d + 1]]
        mix, repeats = mixes[d], _repeats(pages, counts, a, own)
        trial[:] = mix
        for v in pages:
            last_in[v] = d
        for sweep in range(2 * _sweep_count(len(pages)) if len(pages) else 0):
            for k in range(width):
                up[k], down[k] = MIX_PRIOR / trial[k] if k < n_topics else ZERO, _dot(gram, k, trial)
            for v in pages:
                q = _dot(p, v, trial)
                _add(up, ONE / q, p, v)
                _add(down, -ONE - q, p, v)
            if sweep & (sweep - 1) == 0:  # ever more seldom, as the mix settles
                n_likely = 0
                for v in common:
                    if last_in[v] != d and _dot(p, v, trial) > COMMON:
                        likely[n_likely] = v
                        n_likely += 1
            for v in likely[:n_likely]:
                q = _dot(p, v, trial)
                _add(down, q * q / (ONE - q), p, v)
            _add_repetition(pages, counts, a, own, repeats, worth, trial, up, down)
            # On the simplex, up − down is the same for all topics at the optimum, and not zero.
            mean_up = mean_down = total = ZERO
            for k in range(width):
                down[k] = max(down[k], ZERO)
                mean_up += trial[k] * up[k]
                mean_down += trial[k] * down[k]
            for k in range(width):
                trial[k] *= (up[k] + mean_down) / (down[k] + mean_up)
                total += trial[k]
            trial /= total
            trial /= _advance(mix, trial, sweep, n_topics)


@kernel
def paper_sums(
    starts: np.ndarray,
    pages: np.ndarray,
    p: np.ndarray,
    mixes: np.ndarray,
    common: np.ndarray,
    up: np.ndarray,
    down: np.ndarray,
) -> float:
    """What the log likelihood, and its gradient, lack if every page is given −q − q²/2."""
    total, last_in = 0.0, np.full(len(p), -1)
    for d in range(len(starts) - 1):
        mix = mixes[d]
        for v in pages[starts[d] : starts[d + 1]]:
            q, last_in[v] = np.float64(_dot(p, v, mix)), d
            total += math.log(q) + q + q * q / 2
            _add_to_row(up, v, 1 / q, mix)
            _add_to_row(down, v, -1 - q, mix)
        for v in common:
            if last_in[v] != d:
                q = np.float64(_dot(p, v, mix))
                total += math.log1p(-q) + q + q * q / 2
                _add_to_row(down, v, q * q / (1 - q), mix)
    return total


@kernel
def repetition_sums(
    starts: np.ndarray,
    all_pages: np.ndarray,
    all_counts: np.ndarray,
    a: np.ndarray,
    mixes: np.ndarray,
    up: np.ndarray,
    down: np.ndarray,
) -> tuple[float, float, float]:
    """Adds the gradient of Σ r log(λ / Σ λ), whose inner sum runs over the document's own pages.

    Returns that sum, the repeats' squared error, and what the multinomial expects that error to be.
    """
    total = error = variance = 0.0
    own = np.empty((1, a.shape[1]), np.float32)
    for d in range(len(starts) - 1):
        pages, counts = all_pages[starts[d] : starts[d + 1]], all_counts[starts[d] : starts[d + 1]]
        mix, repeats = mixes[d], _repeats(pages, counts, a, own)
        if repeats == 0 or len(pages) == 1:
            continue
        normaliser = _dot(own, 0, mix)
        for i in range(len(pages)):
            rate, r = _dot(a, pages[i], mix), counts[i] - ONE
            share = rate / normaliser
            if r > 0:
                total += r * np.log(share)
                _add_to_row(up, pages[i], r / rate, mix)
            _add_to_row(down, pages[i], repeats / normaliser, mix)
            error += float((r - repeats * share) ** 2)
            variance += float(repeats * share * (ONE - share))
    return total, error, variance
