"""The topics' filter, and how much each topic keeps of its past. Stacks are padded."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from topiclib.core.numerics.simd import padded, rows
from topiclib.inference.passes import PAGE_PRIOR, topics_from
from topiclib.models.moving.timeline import tall
from topiclib.models.moving.trial import Trial
from topiclib.models.topic_tracking import kernels
from topiclib.models.topic_tracking.kernels import SCALES

PASSES = 12  # over the trial's documents
STEPS_IN_A_PASS = 2
MOST_BOLDNESS = 256  # the fixed point is slow, so steps that keep their direction are made longer
LONGEST_STEP = 0.7  # in the log of a weight
MOST_WINDOWS = 1_000  # the views of so many are the most that a scale can be worth
LEAST_PAGE_PRIOR = 1e-4
PASSES_FOR_A_POWER = 3
POWER_STEP = 0.25
MOST_RARITY = 8.0  # the log of a typical page's probability over a page's own
NEW_PAGE_WINDOWS = 0.5  # the views of so many hold a new page back


class TopicMemory(NamedTuple):
    """What the topics keep of their past."""

    weights: np.ndarray  # (SCALES + 1, topics) the views that each scale is worth to a typical page
    power: float  # of a page's rarity, by which it keeps more. At 0 the prior is a Dirichlet

    def firmness(self, topics: np.ndarray) -> np.ndarray:
        """(pages, topics) how many times a typical page's weights each page has."""
        logs = np.log(np.maximum(topics, 1e-12))
        rarity = np.einsum("vk,vk->k", topics, logs) - logs
        return np.exp(self.power * np.minimum(rarity, MOST_RARITY))

    def estimate(
        self, counts: np.ndarray, scales: np.ndarray, average: np.ndarray, usual: np.ndarray
    ) -> np.ndarray:
        """(pages, topics) the filter's step for one window. `usual` are each topic's views in a window.

        A page that surges is no longer rare. A new one has no past, so all topics hold it back alike:
        otherwise it would go to the least persistent.
        """
        sizes = counts.sum(axis=0)
        uniform = self.weights[0]
        kept = self.weights[1:].sum(axis=0)
        surging = self.firmness(np.maximum(average, counts / (sizes + uniform)))
        firmness = np.minimum(self.firmness(average), np.maximum(surging, 1))
        past = firmness * np.einsum("vsk,sk->vk", scales, self.weights[1:])
        held = np.where(_are_new(scales)[:, None], NEW_PAGE_WINDOWS * usual, firmness * kept)
        rates = (counts + uniform / len(counts) + past) / (sizes + uniform + held)
        return rates / rates.sum(axis=0)


class Tracked(NamedTuple):
    phi: np.ndarray  # (windows, pages, topics)
    scales: np.ndarray  # (pages, SCALES, topics) on the eve of the last window
    ratios: np.ndarray  # (SCALES + 2, topics) the held-out views that each scale explains, over its due


def track(counts: np.ndarray, memory: TopicMemory, held_out: np.ndarray | None = None) -> Tracked:
    """Filters the counts.

    The filter first runs backwards. That gives the first window a past, and the inner ones take the mean of
    both directions.
    """
    (n_windows, _, width) = counts.shape
    n_topics = memory.weights.shape[1]
    sizes = np.einsum("tvk->tk", counts)
    weights = padded(memory.weights)
    weights[0, n_topics:] = 1  # keeps the padding from a division by zero
    pooled = topics_from(counts.sum(axis=0)[:, :n_topics])
    firmness = padded(memory.firmness(pooled))
    scales = np.repeat(padded(pooled)[:, None], SCALES, axis=1)
    (credit, due) = np.ones((2, SCALES + 2, width))
    forwards = np.arange(n_windows)

    def filtered(order: np.ndarray, scored: np.ndarray) -> np.ndarray:
        phi = np.empty_like(counts)
        others = map(rows, (sizes, weights, firmness, tall(scales), tall(phi), credit, due))
        kernels.track_topics(rows(tall(counts)), rows(tall(scored)), order, *others)
        return phi

    from_later = filtered(forwards[::-1].copy(), counts[:0])
    phi = filtered(forwards, counts[:0] if held_out is None else held_out)
    phi[1:-1] += from_later[1:-1]
    phi /= np.einsum("tvk->tk", phi)[:, None]
    return Tracked(phi, scales, (credit / due)[:, :n_topics])


class FirstTrack(NamedTuple):
    phi: np.ndarray
    memory: TopicMemory


def start(trial: Trial) -> FirstTrack:
    """Learns the weights by Minka's fixed point on held-out views, and the power by trying its neighbours.

    On the views that were fitted it would be misled, as expected counts lean towards the topics behind them.
    """
    n_windows = len(trial.timeline.starts)
    (n_pages, n_topics) = trial.counts.shape
    usual = trial.counts.sum(axis=0) / n_windows + 1
    uniform = np.full(n_topics, PAGE_PRIOR * n_pages / n_windows)
    memory = TopicMemory(np.vstack([uniform, np.tile(usual / SCALES, (SCALES, 1))]), power=0.5)
    phi = np.tile(padded(topics_from(trial.counts)), (n_windows, 1, 1))
    boldness = np.ones_like(memory.weights)
    step = np.zeros_like(memory.weights)
    for done in range(PASSES if n_windows > 1 and len(trial.held_out.days) else 0):
        counts, held_out = (trial.expect(side, phi).page_counts for side in (trial.training, trial.held_out))
        if done % PASSES_FOR_A_POWER == PASSES_FOR_A_POWER - 1:
            memory = _with_better_power(memory, counts, held_out)
        for _ in range(STEPS_IN_A_PASS):
            phi, _, ratios = track(counts, memory, held_out)
            before = step
            step = np.log(ratios[:-1] / ratios[-1])
            boldness = np.clip(boldness * np.where(step * before >= 0, 2, 0.25), 1, MOST_BOLDNESS)
            weights = memory.weights * np.exp(np.clip(boldness * step, -LONGEST_STEP, LONGEST_STEP))
            weights = np.minimum(weights, MOST_WINDOWS * usual)
            weights[0] = np.maximum(weights[0], LEAST_PAGE_PRIOR * n_pages)
            memory = memory._replace(weights=weights)
    return FirstTrack(phi, memory)


def _with_better_power(memory: TopicMemory, counts: np.ndarray, held_out: np.ndarray) -> TopicMemory:
    seen = held_out > 0

    def log_probability(candidate: TopicMemory) -> float:
        return float(held_out[seen] @ np.log(track(counts, candidate).phi[seen], dtype=np.float64))

    powers = np.unique(np.clip(memory.power + np.array([-POWER_STEP, 0, POWER_STEP]), 0, 1))
    return max((memory._replace(power=float(power)) for power in powers), key=log_probability)


def closed(scales: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """The scales once a window with these topics is over. It is all of a new page's past."""
    steps = np.where(_are_new(scales)[:, None], 1, 0.5 ** np.arange(SCALES))
    return scales + (topics[:, None] - scales) * steps[..., None]


def _are_new(scales: np.ndarray) -> np.ndarray:
    return np.logical_not(scales.any(axis=(1, 2)))
