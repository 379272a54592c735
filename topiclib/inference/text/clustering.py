"""Spherical k-means of weighted pages, and the consensus of several clusterings."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform

from topiclib.inference.spectral import unit_rows
from topiclib.inference.text.features import Features

SEED_PAGES = 2_000  # among which the first centres are chosen
SEED_CANDIDATES = 8
MAX_STEPS = 15
SETTLED = 0.995  # of the pages, which keep their cluster in a step


def cluster(points: Features, weights: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """(pages,) each one's cluster."""
    return _lloyd(points, weights, _first_centres(points, weights, n_clusters, rng))


def consensus_labels(memberships: np.ndarray, weights: np.ndarray, n_clusters: int) -> np.ndarray:
    """(pages,) each one's cluster, given its memberships in the topics of several runs, side by side.

    Ward's method groups the runs' topics, with no random choice. The pages then settle among the groups.
    """
    roots = np.sqrt(memberships)
    groups = np.arange(n_clusters)
    if memberships.shape[1] > n_clusters:
        weighted = roots * np.sqrt(weights)[:, None]
        topics = unit_rows((weighted - weighted.mean(axis=0)).T)
        distances = np.sqrt(np.maximum(2 - 2 * topics @ topics.T, 0))
        groups = cut_tree(linkage(squareform(distances, checks=False), "ward"), n_clusters).ravel()
    indicators = np.eye(n_clusters, dtype=np.float32)
    labels = (memberships @ indicators[groups]).argmax(axis=1)
    votes = Features.of_points(unit_rows(roots))
    return _lloyd(votes, weights, votes.sums(indicators[labels] * weights[:, None]))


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


def _lloyd(points: Features, weights: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The labels after Lloyd's steps from some centres."""
    labels = np.full(len(weights), -1)
    for _ in range(MAX_STEPS):
        previous = labels
        labels = points.dot(unit_rows(sums)).argmax(axis=1)
        sums = points.sums(np.eye(len(sums), dtype=np.float32)[labels] * weights[:, None])
        if (labels == previous).mean() > SETTLED:
            break
    return labels
