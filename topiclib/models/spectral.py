"""Clusters documents in the space of their leading singular vectors, to start a fit near a good optimum."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array, diags_array

from topiclib.corpus.blocks import Documents

OVERSAMPLING = 10
POWER_ITERATIONS = 4
RESTARTS = 6
SEED_CANDIDATES = 8
LLOYD_STEPS = 15


def cluster_counts(
    documents: Documents, n_pages: int, n_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """(pages, clusters) the summed counts of each cluster's documents. No document may be empty."""
    counts = documents.matrix(n_pages)
    # Square roots keep a page reloaded a thousand times from making a cluster of its own.
    damped = counts.sqrt()
    rows, columns = damped.sum(axis=1), damped.sum(axis=0) + 1
    labels = clusters(
        diags_array(rows**-0.5) @ damped @ diags_array(columns**-0.5), n_clusters, n_clusters, rng
    )
    return (membership(labels, n_clusters) @ counts).toarray().T.astype(np.float64)


def clusters(
    matrix: csr_array, n_clusters: int, rank: int, rng: np.random.Generator, restarts: int = RESTARTS
) -> np.ndarray:
    """(rows,) the cluster of each, by its direction among the `rank` leading singular vectors."""
    points = _unit_rows(_embed(matrix, rank, rng))
    return max((_k_means(points, n_clusters, rng) for _ in range(restarts)), key=lambda run: run[1])[0]


def _embed(matrix: csr_array, rank: int, rng: np.random.Generator) -> np.ndarray:
    """The rows' coordinates on the leading right singular vectors, by randomized subspace iteration."""
    basis = rng.standard_normal((matrix.shape[1], rank + OVERSAMPLING), np.float32)
    for _ in range(POWER_ITERATIONS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    points = matrix @ basis
    return points @ np.linalg.eigh(points.T @ points)[1][:, -rank:]


def _k_means(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Spherical k-means from a greedy k-means++ start. Returns the labels and their summed cosine."""
    centres = [points[rng.integers(len(points))]]
    distance = 1 - points @ centres[0]
    for _ in range(n_clusters - 1):
        weights = np.maximum(distance, 1e-9).astype(np.float64)
        candidates = points[rng.choice(len(points), SEED_CANDIDATES, p=weights / weights.sum())]
        distances = np.minimum(distance, 1 - candidates @ points.T)
        best = distances.sum(axis=1).argmin()
        centres.append(candidates[best])
        distance = distances[best]
    sums = np.array(centres)
    for _ in range(LLOYD_STEPS):
        labels = (points @ _unit_rows(sums).T).argmax(axis=1)
        sums = membership(labels, n_clusters) @ points
    return labels, float(np.linalg.norm(sums, axis=1).sum())


def membership(labels: np.ndarray, n_clusters: int) -> csr_array:
    ones = np.ones(len(labels), np.float32)
    return csr_array((ones, (labels, np.arange(len(labels)))), shape=(n_clusters, len(labels)))


def _unit_rows(points: np.ndarray) -> np.ndarray:
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
