"""Pages as points: an embedding that is centred over the site, beside the TF-IDF of their words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.special import softmax

from topiclib.corpus import page_table
from topiclib.corpus.text.wording import Boilerplate
from topiclib.inference.spectral import unit_rows

WORDS_WEIGHT = 0.3  # in the cosine of two pages that have embeddings
MAX_WORDS = 20_000
SHARPNESS = 20.0  # τ

_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W\d_\u2e80-\u9fff]{2,}")  # Chinese and Japanese go by characters


class Features(NamedTuple):
    """A row for each page, of length 1 at most. It is zero for a page of which no text says anything."""

    dense: np.ndarray
    sparse: csr_array

    @classmethod
    def of_points(cls, points: np.ndarray) -> Features:
        return cls(points, csr_array((len(points), 0), dtype=np.float32))

    @property
    def has_text(self) -> np.ndarray:
        return np.asarray(self.dense.any(axis=1) | (np.diff(self.sparse.indptr) > 0))

    def take(self, rows: np.ndarray) -> Features:
        return Features(self.dense[rows], self.sparse[rows])

    def rows(self, rows: np.ndarray) -> np.ndarray:
        """(rows, width) some of them in full."""
        return np.hstack([self.dense[rows], self.sparse[rows].toarray()])

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """(groups, width) sums of the rows, under (pages, groups) weights."""
        return np.hstack([weights.T @ self.dense, (self.sparse.T @ weights).T])

    def dot(self, directions: np.ndarray) -> np.ndarray:
        """(pages, groups) products with (groups, width) directions."""
        width = self.dense.shape[1]
        return np.asarray(self.dense @ directions[:, :width].T + self.sparse @ directions[:, width:].T)

    def cosines(self, other: Features) -> np.ndarray:
        """(pages, the other's pages)."""
        return np.asarray(self.dense @ other.dense.T + (self.sparse @ other.sparse.T).toarray())

    def pair_cosines(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        of_words = self.sparse[left].multiply(self.sparse[right]).sum(axis=1)
        return np.asarray(np.einsum("nd,nd->n", self.dense[left], self.dense[right]) + np.ravel(of_words))

    def directions(self, memberships: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(topics, width) μ: the mean direction of each topic's pages."""
        return unit_rows(self.sums((memberships * weights[:, None]).astype(np.float32)))

    def opinions(self, directions: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(pages, topics) q: P(topic | page) by its text alone. A page with none gets the `shares`."""
        opinions = softmax(SHARPNESS * self.dot(directions), axis=1)
        opinions[~self.has_text] = shares
        return np.asarray(opinions)


class TextSpace(NamedTuple):
    """What turns the pages of one site into `Features`."""

    boilerplate: Boilerplate
    centre: np.ndarray  # of the unit embeddings
    word_ids: dict[str, int]  # of the words that two pages have
    idf: np.ndarray  # of those, and last of any other word

    @classmethod
    def learn(cls, boilerplate: Boilerplate, pages: pa.Table) -> tuple[TextSpace, Features]:
        """The space of some pages, and their features in it."""
        words = _words(boilerplate, pages)
        counts = Counter(chain.from_iterable(words))
        shared = [(word, count) for word, count in counts.most_common(MAX_WORDS) if count > 1]
        idf = np.log((1 + len(pages)) / np.array([*(count for _, count in shared), 1]))
        vectors = _unit_vectors(pages)
        centre = vectors.sum(axis=0) / max(vectors.any(axis=1).sum(), 1)
        word_ids = {word: index for index, (word, _) in enumerate(shared)}
        space = cls(boilerplate, centre.astype(np.float32), word_ids, idf)
        return space, space._features(vectors, words)

    def features(self, pages: pa.Table) -> Features:
        return self._features(_unit_vectors(pages), _words(self.boilerplate, pages))

    def _features(self, vectors: np.ndarray, words: Sequence[Sequence[str]]) -> Features:
        has_vector = vectors.any(axis=1)
        dense = np.zeros((len(words), len(self.centre)), np.float32)
        if len(self.centre) and has_vector.any():
            dense[has_vector] = np.sqrt(1 - WORDS_WEIGHT) * unit_rows(vectors[has_vector] - self.centre)

        n_words = len(self.word_ids)
        rows = np.repeat(np.arange(len(words)), list(map(len, words)))
        ids = np.array([self.word_ids.get(word, n_words) for word in chain.from_iterable(words)], int)
        # A word that no other page has is left out, but it still dilutes the rest.
        lengths = np.sqrt(np.bincount(rows, self.idf[ids] ** 2, len(words)))
        scales = np.where(dense.any(axis=1), np.sqrt(WORDS_WEIGHT), 1)
        values = (self.idf[ids] * scales[rows] / lengths[rows]).astype(np.float32)
        is_shared = ids < n_words
        entries = values[is_shared], (rows[is_shared], ids[is_shared])
        return Features(dense, csr_array(entries, shape=(len(words), n_words)))


def _unit_vectors(pages: pa.Table) -> np.ndarray:
    return unit_rows(page_table.vectors(pages).astype(np.float32))


def _words(boilerplate: Boilerplate, pages: pa.Table) -> list[list[str]]:
    """Each page's different words, in order. A last s is dropped, so that plurals match."""
    texts = boilerplate.texts(pages).fill_null("").to_pylist()
    return [sorted({word.removesuffix("s") for word in _WORD.findall(text.casefold())}) for text in texts]
