"""SPOC (Klopp et al. 2023): topics are the corners of the documents' left singular vectors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from topiclib.core.numerics.convergence import Monitor
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import document_hashes
from topiclib.inference.interface import Inference
from topiclib.inference.states import Columns
from topiclib.models.classical import simplex, svd
from topiclib.models.classical.common import ClassicalModel

SHORT_WEIGHT = 1e-6  # scales down documents with fewer pages than the mean, whose noise would win


class SPOC(ClassicalModel):
    """Successive projection overlapping clustering: it looks for documents that are of one topic alone.

    It takes the arguments of `TopicModel`.

    Example:
        >>> len(SPOC(n_topics=2).fit(corpus).labels())
        2
    """

    kind = "spoc"
    _starts_as_lda = False

    def _fit_parameters(self, corpus: CorpusData, n_topics: int, monitor: Monitor) -> Columns:
        size = corpus.size
        weigh = partial(svd.scaled_frequencies, scales=svd.shared_pages(corpus, n_topics))
        vectors, values, _ = svd.truncated_svd(corpus, weigh, n_topics, self.seed, monitor)
        to_left = vectors / np.where(values, values, 1)
        corners = np.empty((0, n_topics))
        farthest = partial(
            _farthest_document,
            to_left=to_left,
            mean_size=size.non_zeros / (size.documents - size.empty_documents),
        )
        for _ in range(n_topics):
            corner = corpus.blocks().gather(partial(farthest, corners=corners), _farthest_candidate)
            corners = np.vstack([corners, corner.row])
        topics = simplex.project(corners * values @ vectors.T).T
        return {"topics": topics, "projection": to_left @ np.linalg.pinv(corners, 1e-9)}

    def _inference(self, parameters: Columns) -> ProjectionInference:
        return ProjectionInference(parameters["topics"], parameters["projection"])


@dataclass(frozen=True)
class ProjectionInference(Inference):
    projection: np.ndarray  # (pages, topics) from frequencies to weights on the corners

    def weights(self, block: Block) -> np.ndarray:
        return simplex.project(svd.frequencies(block.documents, len(self.topics)) @ self.projection)


class _Candidate(NamedTuple):
    distance: float
    hash: int  # decides between equals, whatever the blocks
    row: list[float]


def _farthest_document(
    block: Block, to_left: np.ndarray, mean_size: float, corners: np.ndarray
) -> _Candidate:
    """The block's document that lies farthest from the span of the corners so far."""
    rows = svd.frequencies(block.documents, len(to_left)) @ to_left
    hashes = document_hashes(block)
    distances = np.square(simplex.residuals(rows, corners)).sum(axis=1).round(18)
    distances = (distances * np.where(np.diff(block.documents.starts) < mean_size, SHORT_WEIGHT, 1)).astype(
        np.float32
    )
    best = np.lexsort((hashes, distances))[-1]
    return _Candidate(float(distances[best]), int(hashes[best]), rows[best].tolist())


def _farthest_candidate(candidates: list[_Candidate]) -> _Candidate:
    return max(candidates)
