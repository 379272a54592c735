"""A randomized SVD of a documents × pages matrix that lies in blocks."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topiclib.core.numerics.convergence import Monitor
from topiclib.corpus.blocks import Block, Documents
from topiclib.corpus.data import CorpusData

OVERSAMPLING = 10
PAGES_PER_TOPIC = 10  # with fewer shared pages for each topic, the pages of single users are kept
NEGLIGIBLE = 1e-12  # a squared singular value under this share of the largest is rounding error

Weigh = Callable[[Documents], csr_array]


class TruncatedSvd(NamedTuple):
    vectors: np.ndarray  # (pages, rank) on the right, or zeros past the matrix's own rank
    values: np.ndarray  # (rank,) falling
    total: float  # the sum of all squared singular values


class _Product(NamedTuple):
    image: np.ndarray  # MᵀM basis
    total: float  # ‖M‖²


def truncated_svd(corpus: CorpusData, weigh: Weigh, rank: int, seed: int, monitor: Monitor) -> TruncatedSvd:
    """Subspace iteration on MᵀM, where `weigh` gives a block's rows of M. Each iteration is one pass.

    The objective is the log of the share of ‖M‖² that the leading vectors capture.
    """
    n_pages = corpus.n_pages
    image = np.random.default_rng(seed).standard_normal((n_pages, min(rank + OVERSAMPLING, n_pages)))
    image = monitor.resume().get("image", image)
    while True:
        basis = np.linalg.qr(image)[0]
        image, total = corpus.blocks().sum(partial(_multiply, weigh=weigh, basis=basis))
        squares, rotation = (part[..., ::-1][..., :rank] for part in np.linalg.eigh(basis.T @ image))
        if monitor.done(float(np.log(squares.sum() / total)) if total else 0.0):
            break
        monitor.offer_checkpoint(image=image)
    is_nonzero = squares > NEGLIGIBLE * squares[0]
    vectors = basis @ rotation
    signs = np.sign(vectors[np.abs(vectors).round(9).argmax(axis=0), np.arange(rank)])
    return TruncatedSvd(vectors * signs * is_nonzero, np.sqrt(np.abs(squares) * is_nonzero), total)


def frequencies(documents: Documents, n_pages: int) -> csr_array:
    """Each document's counts as shares of its views."""
    return documents.matrix(n_pages, documents.counts / documents.totals[documents.rows])


def _multiply(block: Block, weigh: Weigh, basis: np.ndarray) -> _Product:
    rows = weigh(block.documents)
    return _Product(rows.T @ (rows @ basis), float(np.square(rows.data).sum()))


def scaled_frequencies(documents: Documents, scales: np.ndarray) -> csr_array:
    """The frequencies, with each page's multiplied by its scale."""
    rows = frequencies(documents, len(scales))
    rows.data *= scales[rows.indices]
    return rows


def shared_pages(corpus: CorpusData, n_topics: int) -> np.ndarray:
    """(pages,) 1 for pages of several users, and 0 for the others, which could each become a topic.

    If too few pages are shared, all get 1.
    """
    users = corpus.blocks().sum(partial(_count_users, n_pages=corpus.n_pages))
    is_shared = users > 1
    return is_shared * 1.0 if is_shared.sum() > PAGES_PER_TOPIC * n_topics else np.ones(len(users))


def _count_users(block: Block, n_pages: int) -> np.ndarray:
    return np.bincount(block.pool_days().documents.pages, minlength=n_pages)
