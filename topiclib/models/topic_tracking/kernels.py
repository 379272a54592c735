"""The two filters. Scale 0 is uniform, and scale s is an average that remembers 2^(s − 1) windows."""

import math

import numpy as np

from topiclib.core.numerics.jit import kernel
from topiclib.core.numerics.simd import add_to, load, store

SCALES = 5  # beside the uniform one


@kernel
def track_topics(
    counts: np.ndarray,
    held_out: np.ndarray,
    order: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    firmness: np.ndarray,
    scales: np.ndarray,
    phi: np.ndarray,
    credit: np.ndarray,
    due: np.ndarray,
) -> None:
    """φ_t = (n_t + Σ_s weight_s scale_s) / (size_t + Σ_s weight_s), window by window in this `order`.

    Arrays are `rows`. A page's `firmness` multiplies the weights of its past. `scales` is (pages, SCALES),
    and ends as the last window found it. If `held_out` has rows, its counts are shared out among the scales,
    and last the window itself: in `credit` by their parts of φ's numerator, and in `due` of its denominator.
    """
    n_pages = len(firmness)
    uniform = load(weights, 0)
    past_weight = load(weights, 1)
    for s in range(1, SCALES):
        past_weight += load(weights, s + 1)
    for v in range(n_pages):
        firm = load(firmness, v)
        for t in order:
            at = t * n_pages + v
            past = load(weights, 1) * load(scales, v * SCALES)
            for s in range(1, SCALES):
                past += load(weights, s + 1) * load(scales, v * SCALES + s)
            own = load(counts, at)
            numerator = own + uniform * (1 / n_pages) + firm * past
            denominator = load(sizes, t) + uniform + firm * past_weight
            estimate = numerator / denominator
            store(phi, at, estimate)
            if len(held_out):
                share = load(held_out, at) / numerator
                rate = load(held_out, at) / denominator
                add_to(credit, 0, share * uniform * (1 / n_pages))
                add_to(due, 0, rate * uniform)
                for s in range(SCALES):
                    weight = firm * load(weights, s + 1)
                    add_to(credit, s + 1, share * weight * load(scales, v * SCALES + s))
                    add_to(due, s + 1, rate * weight)
                add_to(credit, SCALES + 1, share * own)
                add_to(due, SCALES + 1, rate * load(sizes, t))
            for s in range(SCALES if t != order[-1] else 0):
                scale = load(scales, v * SCALES + s)
                store(scales, v * SCALES + s, scale + (estimate - scale) * (0.5**s))


@kernel
def _digamma(x: float) -> float:
    """Within 0.002, from 1 on."""
    return math.log(x + 0.5) + 1 / (24 * (x + 0.5) ** 2) - 1 / x


@kernel
def draws(n: float, prior: float) -> float:
    """a (Ψ(n + a) − Ψ(a)): how many of n views were fresh draws from the prior. A part of a view is one."""
    return n if n <= 1 else 1 + prior * (_digamma(n + prior) - _digamma(1 + prior))


@kernel
def track_users(
    starts: np.ndarray,
    counts: np.ndarray,
    shares: np.ndarray,
    persistence: np.ndarray,
    floor: float,
    close_last: bool,
    seen: np.ndarray,
    scales: np.ndarray,
    priors: np.ndarray,
    evidence: np.ndarray,
    credit: np.ndarray,
) -> None:
    """Takes each user over their windows' topic counts, and fills the `priors` that they had.

    `seen` and `scales` go on from a user's earlier windows, and take in the last only with `close_last`.
    `evidence` gets the slope and the curvature of the log likelihood in log persistence. `credit` gets the
    draws from each scale, which are the numerators of Minka's fixed point.
    """
    n_topics = counts.shape[1]
    for u in range(len(starts) - 1):
        for d in range(starts[u], starts[u + 1]):
            views = strength = fresh = topics = 0.0
            for k in range(n_topics):
                mean = shares[0] / n_topics
                for s in range(SCALES):
                    mean += shares[s + 1] * scales[u, s, k]
                priors[d, k] = persistence[u] * mean if seen[u] else floor
                views = views + counts[d, k]
                strength = strength + priors[d, k]
                own = draws(counts[d, k], priors[d, k])
                fresh = fresh + own
                topics = topics + min(counts[d, k], 1)
                if seen[u] and len(credit):
                    credit[0] += own * shares[0] / n_topics / mean
                    for s in range(SCALES):
                        credit[s + 1] += own * shares[s + 1] * scales[u, s, k] / mean
            if seen[u] and views > 1:
                evidence[u, 0] += fresh - draws(views, strength)
                evidence[u, 1] += 0.7 * max(topics - 1, 0.5) * (views - 1) / (views + strength)
            if views > 0 and (close_last or d < starts[u + 1] - 1):
                seen[u] += 1
                for s in range(SCALES):
                    rate = 1 / min(seen[u], 2.0**s)
                    for k in range(n_topics):
                        estimate = (counts[d, k] + priors[d, k]) / (views + strength)
                        scales[u, s, k] += rate * (estimate - scales[u, s, k])
