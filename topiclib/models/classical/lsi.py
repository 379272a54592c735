"""Latent semantic indexing (Deerwester et al. 1990): the SVD of the documents' TF-IDF rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topiclib.core.numerics.convergence import Monitor
from topiclib.corpus.blocks import Block, Documents
from topiclib.corpus.data import CorpusData
from topiclib.fitted import naming, tables
from topiclib.inference.interface import Factors, Inference, TableMakers
from topiclib.inference.states import Columns, Outlook
from topiclib.models.base import TopicModel
from topiclib.models.classical import svd


class LSI(TopicModel):
    """Latent semantic indexing. It has no probabilities, and so no trends, forecasts or perplexity.

    Its `topics` hold a page's `loading` and its `mixes` a document's `coordinate`. Both can be negative.
    It takes the arguments of `TopicModel`.

    Example:
        >>> LSI(n_topics=2).fit(corpus).topics().columns.tolist()
        ['topic', 'page', 'loading']
    """

    kind = "lsi"
    _has_probabilities = False

    def _fit(self, corpus: CorpusData, n_topics: int, monitor: Monitor) -> tuple[Factors, np.ndarray]:
        size = corpus.size
        rarity = 1 + np.log((1 + size.documents - size.empty_documents) / (1 + corpus.page_totals.visits))
        found = svd.leading(corpus, partial(tf_idf, rarity=rarity), n_topics, self.seed, monitor)
        return LsiFactors(found.vectors, rarity), found.values**2 / found.total

    def _restore(self, matrices: Columns, learned: dict[str, Any]) -> Factors:
        return LsiFactors(matrices["topics"], matrices["rarity"][:, 0])


@dataclass(frozen=True)
class LsiFactors(Factors):
    loadings: np.ndarray  # (pages, topics)
    rarity: np.ndarray  # (pages,) the inverse document frequency

    @property
    def matrices(self) -> Columns:
        return {"topics": self.loadings, "rarity": self.rarity[:, None]}

    @property
    def inference(self) -> Inference:
        return LsiInference(self.loadings, self.rarity)

    def tables(self, pages: pa.Table, shares: np.ndarray) -> TableMakers:
        return {
            "topics": partial(tables.topics, {"loading": self.loadings}, pages),
            "labels": partial(naming.ranked_labels, self.loadings, shares, pages),
        }


@dataclass(frozen=True)
class LsiInference(Inference):
    rarity: np.ndarray

    mix_columns = ("coordinate",)

    def weights(self, block: Block) -> np.ndarray:
        return tf_idf(block.documents, self.rarity) @ self.topics

    def outlook(self, block: Block) -> Outlook:
        return Outlook.steady(self.weights(block.pooled()))


def tf_idf(documents: Documents, rarity: np.ndarray) -> csr_array:
    """Rows of length one, with entries in proportion to (1 + log count) × the page's rarity."""
    rows = documents.rows
    values = (1 + np.log(documents.counts, dtype=np.float64)) * rarity[documents.pages]
    return documents.matrix(len(rarity), values / np.sqrt(np.bincount(rows, values**2))[rows])
