"""Spherical k-means of weighted pages."""

import numpy as np

from topiclib.inference.spectral import unit_rows
from topiclib.inference.text.features import Features

SEED_PAGES = 2_000  # among which the first centres are chosen
SEED_CANDIDATES = 8
MAX_STEPS = 15
SETTLED = 0.995  # of the pages, which keep their cluster in a step


def cluster(
    points: Features, weights: np.ndarray, n_clusters: int, rng: np.random.Generator, restarts: int = 1
) -> np.ndarray:
    """(pages,) each one's cluster, in the best of some runs."""
    runs = (_run(points, weights, _first_centres(points, weights, n_clusters, rng)) for _ in range(restarts))
    labels, _ = max(runs, key=lambda run: run[1])
    return labels


def _first_centres(
    points: Features, weights: np.ndarray, n_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """By greedy k-means++."""
    chances = weights.astype(np.float64) / weights.sum(dtype=np.float64)
    drawn = points.take(rng.choice(len(weights), min(4 * len(weights), SEED_PAGES), p=chances))
    distance = np.full(len(drawn.dense), 2.0)
    centres = []
    for _ in range(n_clusters):
        cumulative = np.maximum(distance, 1e-9).cumsum()
        candidates = unit_rows(
            drawn.rows(np.searchsorted(cumulative, cumulative[-1] * rng.random(SEED_CANDIDATES)))
        )
        distances = np.minimum(distance[:, None], 1 - drawn.dot(candidates))
        best = distances.sum(axis=0).argmin()
        centres.append(candidates[best])
        distance = distances[:, best]
    return np.array(centres)


def _run(points: Features, weights: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, float]:
    """Lloyd's steps from some centres. Returns the labels, and the weighted sum of the pages' cosines."""
    labels = np.full(len(weights), -1)
    for _ in range(MAX_STEPS):
        previous = labels
        labels = points.dot(unit_rows(sums)).argmax(axis=1)
        sums = points.sums(np.eye(len(sums), dtype=np.float32)[labels] * weights[:, None])
        if (labels == previous).mean() > SETTLED:
            break
    return labels, float(np.linalg.norm(sums, axis=1).sum())
