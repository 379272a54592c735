"""The topics' filter, and how much each topic keeps of its past. Stacks are padded."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from topiclib.inference.passes import PAGE_PRIOR, topics_from
from topiclib.models.moving.timeline import tall
from topiclib.models.moving.trial import Trial
from topiclib.models.tracking import kernels
from topiclib.models.tracking.kernels import SCALES
from topiclib.numerics.simd import padded, rows

PASSES = 12  # over the trial's documents
STEPS_IN_A_PASS = 2
BOLDNESS = 3  # the power of a step of the fixed point, which by itself is slow
MOST_WINDOWS = 1_000  # the views of so many are the most that a scale can be worth
LEAST_PAGE_PRIOR = 1e-4


class Tracked(NamedTuple):
    phi: np.ndarray  # (windows, pages, topics)
    scales: np.ndarray  # (pages, SCALES, topics) on the eve of the last window
    credit: (
        np.ndarray
    )  # (SCALES + 2, topics) the held-out views that each scale, and the window itself, explain


def track(counts: np.ndarray, weights: np.ndarray, held_out: np.ndarray | None = None) -> Tracked:
    """Filters the counts. `weights` is (SCALES + 1, topics): the views that each scale is worth.

    The filter first runs backwards. That gives the first window a past, and the inner ones take the mean of
    both directions.
    """
    (n_windows, n_pages, width), n_topics = counts.shape, weights.shape[1]
    totals = np.einsum("tvk->tk", counts)[:, :n_topics] + weights.sum(axis=0)
    by_page = padded(weights)
    by_page[0] /= n_pages
    by_page[0, n_topics:] = 1  # keeps the padding from a division by zero
    scales = np.repeat(padded(topics_from(counts.sum(axis=0)[:, :n_topics]))[:, None], SCALES, axis=1)
    credit, forwards = np.zeros((SCALES + 2, width)), np.arange(n_windows)

    def filtered(order: np.ndarray, scored: np.ndarray) -> np.ndarray:
        phi = np.empty_like(counts)
        others = map(rows, (padded(1 / totals), by_page, tall(scales), tall(phi), credit))
        kernels.track_topics(rows(tall(counts)), rows(tall(scored)), order, *others)
        return phi

    from_later = filtered(forwards[::-1].copy(), counts[:0])
    phi = filtered(forwards, counts[:0] if held_out is None else held_out)
    phi[1:-1] += from_later[1:-1]
    phi[1:-1] *= 0.5
    return Tracked(phi, scales, credit[:, :n_topics])


class FirstTrack(NamedTuple):
    phi: np.ndarray
    weights: np.ndarray


def start(trial: Trial) -> FirstTrack:
    """Learns the weights by Minka's fixed point on held-out views.

    On the views that were fitted it would be misled, as expected counts lean towards the topics behind them.
    """
    n_windows, (n_pages, n_topics) = len(trial.timeline.starts), trial.counts.shape
    usual = trial.counts.sum(axis=0) / n_windows + 1
    weights = np.vstack(
        [np.full(n_topics, PAGE_PRIOR * n_pages / n_windows), np.tile(usual / SCALES, (SCALES, 1))]
    )
    phi = np.tile(padded(topics_from(trial.counts)), (n_windows, 1, 1))
    for _ in range(PASSES if n_windows > 1 and len(trial.held_out.days) else 0):
        counts, held_out = (trial.expect(side, phi).page_counts for side in (trial.training, trial.held_out))
        sizes, hidden = (np.einsum("tvk->tk", stack)[:, :n_topics] for stack in (counts, held_out))
        for _ in range(STEPS_IN_A_PASS):
            phi, _, credit = track(counts, weights, held_out)
            rates = hidden / (sizes + weights.sum(axis=0))
            due = np.vstack([weights * rates.sum(axis=0), (sizes * rates).sum(axis=0)])
            ratios = (credit + 1) / (due + 1)
            weights = weights * np.clip((ratios[:-1] / ratios[-1]) ** BOLDNESS, 0.5, 2)
            weights = np.minimum(weights, MOST_WINDOWS * usual)
            weights[0] = np.maximum(weights[0], LEAST_PAGE_PRIOR * n_pages)
    return FirstTrack(phi, weights)


def prior_of(scales: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(pages, topics) the Dirichlet prior of the window after these scales."""
    return weights[0] / len(scales) + np.einsum("vsk,sk->vk", scales, weights[1:])


def closed(scales: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """The scales once a window with these topics is over."""
    return scales + (topics[:, None] - scales) * 0.5 ** np.arange(SCALES)[:, None]
