"""Topic-SCORE (Ke and Wang 2024): topics are the corners of the pages' ratios of singular vectors."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.cluster.vq import kmeans2

from topiclib.core.numerics.convergence import Monitor
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.inference.interface import Inference
from topiclib.inference.states import Columns
from topiclib.models.classical import simplex, svd
from topiclib.models.classical.common import ClassicalModel

CENTRES_PER_TOPIC = 10
MIN_FREQUENCY = 1e-9  # the floor for a page whose views were all thinned away


class TopicSCORE(ClassicalModel):
    """Topic-SCORE: a spectral method that looks for pages which belong to one topic alone.

    It takes the arguments of `TopicModel`.

    Example:
        >>> len(TopicSCORE(n_topics=2).fit(corpus).labels())
        2
    """

    kind = "topic-score"
    _starts_as_lda = False

    def _fit_parameters(self, corpus: CorpusData, n_topics: int, monitor: Monitor) -> Columns:
        sums = corpus.blocks().sum(partial(_frequency_sums, n_pages=corpus.n_pages))
        sums = np.maximum(sums, MIN_FREQUENCY)
        means = sums / sums.sum()
        weigh = partial(svd.scaled_frequencies, scales=means**-0.5 * svd.shared_pages(corpus, n_topics))
        decomposition = svd.truncated_svd(corpus, weigh, n_topics, self.seed, monitor)
        # ξ_1 is √m exactly. A disconnected page graph has other leading vectors too, with zeros in them.
        first_vector = np.sqrt(means)[:, None]
        other_vectors = np.linalg.svd(
            decomposition.vectors - first_vector @ (first_vector.T @ decomposition.vectors),
            full_matrices=False,
        )
        ratios = (other_vectors.U * (other_vectors.S > 0.5))[:, : n_topics - 1] / first_vector
        lengths = np.linalg.norm(ratios, axis=1, keepdims=True)
        ratios /= np.maximum(lengths / (np.sqrt(n_topics) * np.log(2 + max(sums.sum(), len(means)))), 1)
        weights = _barycentric(
            np.hstack([np.ones_like(first_vector), ratios]), np.random.default_rng(self.seed)
        )
        topics = means[:, None] * weights
        return {"topics": topics / topics.sum(axis=0), "means": means[:, None]}

    def _inference(self, parameters: Columns) -> LeastSquaresInference:
        return LeastSquaresInference(parameters["topics"], parameters["means"])


@dataclass(frozen=True)
class LeastSquaresInference(Inference):
    """Mixes by least squares on the simplex, with each page weighted by one over its mean frequency."""

    means: np.ndarray  # (pages, 1)

    def weights(self, block: Block) -> np.ndarray:
        scaled = self.topics / self.means
        gram = np.einsum("vk,vj->kj", scaled, self.topics)
        return simplex.least_squares(gram, svd.frequencies(block.documents, len(scaled)) @ scaled)


def _barycentric(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each point's barycentric coordinates. Corners are sought among k-means centres, against noise."""
    n_topics = points.shape[1]
    centres = points
    # Pages that only ever occur together share a point. k-means needs as many distinct ones as centres.
    lengths = np.unique(np.square(points).sum(axis=1).astype(np.float32))
    if len(lengths) > CENTRES_PER_TOPIC * n_topics:
        with warnings.catch_warnings(action="ignore"):  # SciPy warns of empty clusters, which do no harm
            centres = kmeans2(
                points, _kmeans_plus_plus(points, CENTRES_PER_TOPIC * n_topics, rng), minit="matrix"
            )[0]
    corners = centres[simplex.successive_projection(centres, n_topics)]
    weights = np.maximum(points @ np.linalg.pinv(corners, 1e-9), 1e-12)
    return weights / weights.sum(axis=1, keepdims=True)


def _kmeans_plus_plus(points: np.ndarray, n_centres: int, rng: np.random.Generator) -> np.ndarray:
    """The k-means++ start, in time that is linear in the centres, where SciPy's is quadratic."""
    chosen = [0]
    distances = np.full(len(points), np.inf)
    while len(chosen) < n_centres:
        distances = np.minimum(distances, np.square(points - points[chosen[-1]]).sum(axis=1))
        chosen.append(rng.choice(len(points), p=distances / distances.sum()))
    return points[chosen]


def _frequency_sums(block: Block, n_pages: int) -> np.ndarray:
    return svd.frequencies(block.documents, n_pages).sum(axis=0)
