"""Latent semantic indexing (Deerwester et al. 1990): the SVD of the documents' TF-IDF rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topiclib.corpus import Corpus
from topiclib.corpus.blocks import Block, Documents
from topiclib.models import tables
from topiclib.models.base import TopicModel
from topiclib.models.classical import svd
from topiclib.models.classical.common import PlainMixer
from topiclib.models.convergence import Monitor
from topiclib.models.mixer import Columns, Outlook
from topiclib.models.results import Factors


class LSI(TopicModel):
    """Latent semantic indexing. It has no probabilities, and so no trends, forecasts or perplexity.

    Its `topics` hold a page's `loading` and its `mixes` a document's `coordinate`. Both can be negative.
    """

    kind = "lsi"
    _has_probabilities = False

    def _fit(self, corpus: Corpus, n_topics: int, monitor: Monitor) -> Factors:
        pages, blocks, size = corpus._vocabulary.pages, corpus._blocks(), corpus._size
        (visits,) = blocks.sum(partial(_visits, n_pages=len(pages)))
        rarity = 1 + np.log((1 + size.documents - size.empty_documents) / (1 + visits))
        found = svd.leading(corpus, partial(tf_idf, rarity=rarity), n_topics, self.seed, monitor)
        parameters, shares = (
            {"topics": found.vectors, "rarity": rarity[:, None]},
            found.values**2 / found.total,
        )
        own = {
            "topics": partial(tables.topics, {"loading": found.vectors}, pages),
            "labels": partial(tables.labels, found.vectors, shares, pages, corpus._titles),
        }
        mixer = self._mixer(parameters)
        return Factors(mixer, mixer, shares, parameters, {}, own)

    def _mixer(self, parameters: Columns) -> LsiMixer:
        return LsiMixer(parameters["topics"], parameters["rarity"][:, 0])


@dataclass(frozen=True)
class LsiMixer(PlainMixer):
    rarity: np.ndarray

    mix_columns = ("coordinate",)

    def weights(self, block: Block) -> np.ndarray:
        return tf_idf(block.documents, self.rarity) @ self.topics

    def outlook(self, block: Block) -> Outlook:
        pooled = self.weights(block.pooled())
        return Outlook(pooled, pooled, np.zeros(len(pooled)))


def tf_idf(documents: Documents, rarity: np.ndarray) -> csr_array:
    """Rows of length one, with entries in proportion to (1 + log count) × the page's rarity."""
    rows, values = documents.rows, (1 + np.log(documents.counts, dtype=np.float64)) * rarity[documents.pages]
    return documents.matrix(len(rarity), values / np.sqrt(np.bincount(rows, values**2))[rows])


class _Visits(NamedTuple):
    visits: np.ndarray


def _visits(block: Block, n_pages: int) -> _Visits:
    return _Visits(np.bincount(block.documents.pages, minlength=n_pages))
