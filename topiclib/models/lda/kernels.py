"""Leave-one-out inference within a document (CVB0, with the topics held fixed).

Shapes: phi is (pages, W) and alpha is (W,), where W is the number of topics padded with zeros.
"""

from __future__ import annotations

import math

import numpy as np

from topiclib.models.compiled import kernel

ZERO = np.float32(0)


@kernel
def sweep_count(views: float) -> int:
    """Long documents lean less on the prior, and need more sweeps to settle."""
    return min(2 + int(math.log2(1 + views / 8)), 12)


@kernel
def total(values: np.ndarray) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@kernel
def longest(starts: np.ndarray) -> int:
    length = 0
    for i in range(len(starts) - 1):
        length = max(length, starts[i + 1] - starts[i])
    return length


@kernel
def infer(
    pages: np.ndarray,
    counts: np.ndarray,
    phi: np.ndarray,
    alpha: np.ndarray,
    gamma: np.ndarray,
    n: np.ndarray,
) -> float:
    """Sweeps γ_vk ∝ (n_k − γ_vk + α_k) φ_vk over one document, from γ ∝ α φ.

    Fills gamma (pages of the document, W) with each page's topic probabilities and n (W,) with the
    expected topic counts. Returns the log probability of each view given the document's others, summed.
    """
    width = len(alpha)
    for k in range(width):
        n[k] = ZERO
    for i in range(len(pages)):
        v, c, z = pages[i], counts[i], ZERO
        for k in range(width):
            z += alpha[k] * phi[v, k]
        for k in range(width):
            gamma[i, k] = alpha[k] * phi[v, k] / z
            n[k] += c * gamma[i, k]
    views = total(counts)
    if views == 0:
        return 0.0

    log_probability = -views * math.log(views - 1 + total(alpha))
    for remaining in range(sweep_count(views), 0, -1):
        for i in range(len(pages)):
            v, c, z = pages[i], counts[i], ZERO
            for k in range(width):
                z += (max(n[k] - gamma[i, k], ZERO) + alpha[k]) * phi[v, k]
            for k in range(width):
                new = (max(n[k] - gamma[i, k], ZERO) + alpha[k]) * phi[v, k] / z
                n[k] = max(n[k] + c * (new - gamma[i, k]), ZERO)
                gamma[i, k] = new
            if remaining == 1:
                log_probability += c * np.log(z)
    return log_probability


@kernel
def accumulate(
    pages: np.ndarray,
    counts: np.ndarray,
    gamma: np.ndarray,
    page_counts: np.ndarray,
    page_squares: np.ndarray,
) -> None:
    """Adds one document's Σ c γ and Σ c γ² to the two (pages, W) sums, each only if it has rows."""
    for i in range(len(pages) if len(page_counts) else 0):
        v, c = pages[i], counts[i]
        for k in range(gamma.shape[1]):
            page_counts[v, k] += c * gamma[i, k]
    for i in range(len(pages) if len(page_squares) else 0):
        v, c = pages[i], counts[i]
        for k in range(gamma.shape[1]):
            page_squares[v, k] += c * gamma[i, k] * gamma[i, k]


@kernel
def expect(
    starts: np.ndarray,
    pages: np.ndarray,
    counts: np.ndarray,
    phi: np.ndarray,
    alpha: np.ndarray,
    page_counts: np.ndarray,
    topic_counts: np.ndarray,
) -> float:
    """One pass over documents. Returns their leave-one-out log probability.

    Adds to page_counts (pages, W) and fills topic_counts (documents, W), each only if it has rows.
    """
    gamma = np.empty((longest(starts), len(alpha)), np.float32)
    n = np.empty(len(alpha), np.float32)
    no_squares = np.empty((0, len(alpha)))
    log_probability = 0.0
    for d in range(len(starts) - 1):
        own_pages, own_counts = pages[starts[d] : starts[d + 1]], counts[starts[d] : starts[d + 1]]
        log_probability += infer(own_pages, own_counts, phi, alpha, gamma, n)
        accumulate(own_pages, own_counts, gamma, page_counts, no_squares)
        if len(topic_counts):
            for k in range(len(n)):
                topic_counts[d, k] = n[k]
    return log_probability
