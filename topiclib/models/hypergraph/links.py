"""The two ways from a mix to the chance q that a page occurs, and all that depends on which is used."""

from typing import Literal, Protocol

import numpy as np

from topiclib.core.numerics.simd import padded, rows, zeros
from topiclib.corpus.blocks import Documents
from topiclib.models.hypergraph import kernels

LinkName = Literal["exposure", "paper"]

CERTAIN = 0.999  # the paper's P stays below this


class Link(Protocol):
    """`p` and `a` are padded (pages, topics) matrices, and so are the mixes that pass between the methods."""

    @property
    def ceiling(self) -> float | None:
        """The most that an entry of P may be, or None where its columns sum to one instead."""

    def even(self, documents: Documents, n_topics: int) -> np.ndarray:
        """Even mixes, each times its document's exposure if the link has one."""

    def settle(
        self, documents: Documents, p: np.ndarray, a: np.ndarray, worth: float, mixes: np.ndarray, warm: bool
    ) -> None:
        """Moves the mixes to the likeliest. They are `warm` if they were that under similar topics."""

    def sums(
        self, documents: Documents, p: np.ndarray, mixes: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The log probability of which pages occur, and the up and down of its gradient in P."""

    def chances(self, occurrence: np.ndarray, size: float) -> np.ndarray:
        """q in a document of one topic, with `size` pages if the link knows of sizes. Pages are axis −2."""


class Exposure:
    """q = 1 − exp(−ρ P w), with an exposure ρ for each document. Absent pages add up to a linear term."""

    ceiling = None

    def even(self, documents: Documents, n_topics: int) -> np.ndarray:
        sizes = np.maximum(np.diff(documents.starts), 1)
        return padded(np.repeat(sizes[:, None] / n_topics, n_topics, axis=1))

    def settle(
        self, documents: Documents, p: np.ndarray, a: np.ndarray, worth: float, mixes: np.ndarray, warm: bool
    ) -> None:
        kernels.exposure_mixes(*documents, np.float32(worth), warm, *map(rows, (p, a, mixes)))

    def sums(
        self, documents: Documents, p: np.ndarray, mixes: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        up = zeros(p.shape)
        down = np.einsum("dk->k", mixes, dtype=np.float64)[None]
        present = kernels.exposure_sums(documents.starts, documents.pages, *map(rows, (p, mixes, up)))
        return present - float(down[0] @ np.einsum("vk->k", p, dtype=np.float64)), up, down

    def chances(self, occurrence: np.ndarray, size: float) -> np.ndarray:
        size = min(size, CERTAIN * occurrence.shape[-2])
        exposure = np.full_like(occurrence[..., :1, :], size)
        for _ in range(20):  # Newton's method on Σ q = size, which from below never overshoots
            absent = np.exp(-exposure * occurrence)
            missing = size - (1 - absent).sum(axis=-2, keepdims=True)
            exposure += missing / (occurrence * absent).sum(axis=-2, keepdims=True)
            if missing.max() < 1e-9 * size:
                break
        return np.minimum(-np.expm1(-exposure * occurrence), np.nextafter(1, 0))


class Paper:
    """q = P w. Absent pages are summed by a topics × topics Gram matrix, and the common ones exactly."""

    ceiling = CERTAIN

    def even(self, documents: Documents, n_topics: int) -> np.ndarray:
        return padded(np.full((len(documents.starts) - 1, n_topics), 1 / n_topics))

    def settle(
        self, documents: Documents, p: np.ndarray, a: np.ndarray, worth: float, mixes: np.ndarray, warm: bool
    ) -> None:
        exact = p.astype(float)
        gram = (np.einsum("vk,vj->kj", exact, exact) + exact.sum(axis=0)).astype(np.float32)
        kernels.paper_mixes(*documents, np.float32(worth), warm, _common(p), *map(rows, (p, a, mixes, gram)))

    def sums(
        self, documents: Documents, p: np.ndarray, mixes: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        exact = mixes.astype(float)
        first = exact.sum(axis=0)
        second = np.einsum("vk,kj->vj", p, np.einsum("dk,dj->kj", exact, exact))
        up = np.zeros(p.shape)
        down = first + second
        rest = kernels.paper_sums(
            documents.starts, documents.pages, _common(p), *map(rows, (p, mixes, up, down))
        )
        return rest - float((p * (first + second / 2)).sum()), up, np.maximum(down, 0)

    def chances(self, occurrence: np.ndarray, size: float) -> np.ndarray:
        return occurrence


LINKS: dict[LinkName, Link] = {"exposure": Exposure(), "paper": Paper()}


def _common(p: np.ndarray) -> np.ndarray:
    return np.flatnonzero(p.max(axis=1) > kernels.COMMON)
