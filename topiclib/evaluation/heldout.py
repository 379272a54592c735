"""Scores any forecast on the days after a cut. The work is done on each block, and only sums come back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topiclib.corpus.blocks import Block
from topiclib.models.forecast.blend import Blend
from topiclib.models.mixer import Predictor, Ranker

TOP = 10
SMOOTHINGS = np.geomspace(1e-3, 1e6, 91)  # the values of s that history + popularity may choose from


class Method(NamedTuple):
    name: str
    mixer: Ranker
    blend: Blend


class Sums(NamedTuple):
    users: int
    views: float
    log_probability: np.ndarray  # (methods,) NaN for one that has no probabilities
    recall: np.ndarray  # (methods,) summed over users
    ndcg: np.ndarray  # (methods,)
    products: np.ndarray  # (methods + 1, methods + 1) Σ over users of (log probabilities, views) ⊗ itself


class BySmoothing(NamedTuple):
    log_probability: np.ndarray
    views: float


class Together(NamedTuple):
    users: int
    pairs: np.ndarray  # (topics, TOP, TOP) users who saw both of two top pages


def split(block: Block, cut: int) -> tuple[Block, Block]:
    """The earlier and the later days of the users who have views of known pages on both sides."""
    views, later = block.documents.totals, block.days >= cut
    before, after = (
        np.bincount(block.document_users, views * side, len(block.users)) for side in (~later, later)
    )
    scored = ((before > 0) & (after > 0))[block.document_users]
    return block.take_days(scored & ~later), block.take_days(scored & later)


def by_smoothing(block: Block, cut: int, shares: np.ndarray) -> BySmoothing:
    """Of (own count + s × page's share) / (own total + s), for each s."""
    before, after = (side.pooled().documents for side in split(block, cut))
    if not len(after.pages):
        return BySmoothing(np.zeros(len(SMOOTHINGS)), 0.0)
    history = csr_array((before.counts, before.pages, before.starts), shape=(len(before.totals), len(shares)))
    own, total, share = history[after.rows, after.pages], before.totals[after.rows], shares[after.pages]
    scores = [(after.counts * np.log((own + s * share) / (total + s))).sum() for s in SMOOTHINGS]
    return BySmoothing(np.array(scores), after.totals.sum())


def score(block: Block, cut: int, methods: Sequence[Method]) -> Sums:
    before, after = split(block, cut)
    n_users, wanted = len(after.users), after.pooled().documents
    rows, (_, pages, counts) = after.documents.rows, after.documents
    users, days = after.document_users[rows], after.days[rows]
    discounts = 1 / np.log2(np.arange(TOP) + 2)
    relevant = np.diff(wanted.starts)
    by_user, recall, ndcg = (
        np.zeros((len(methods) + 1, n_users)),
        np.zeros(len(methods)),
        np.zeros(len(methods)),
    )
    by_user[-1] = wanted.totals
    outlooks = {id(method.mixer): method.mixer for method in methods if n_users}
    found = {key: mixer.outlook(before) for key, mixer in outlooks.items()}
    for place, (_, mixer, blend) in enumerate(methods if n_users else ()):
        forecaster, profiles = blend.forecaster(mixer.topics), blend.profiles(before, found[id(mixer)])
        if isinstance(mixer, Predictor):
            by_user[place] = np.bincount(
                users, counts * np.log(forecaster.probabilities(profiles, users, days, pages))
            )
        else:
            by_user[place] = np.nan
        top, _ = forecaster.best(profiles, cut, TOP, seen=True)
        hits = np.isin(np.arange(n_users)[:, None] << 32 | top, wanted.rows << 32 | wanted.pages)
        recall[place] = (hits.sum(axis=1) / relevant).sum()
        best = np.cumsum(discounts)[np.minimum(relevant, TOP) - 1]
        ndcg[place] = ((hits * discounts[: hits.shape[1]]).sum(axis=1) / best).sum()
    products = np.einsum("iu,ju->ij", by_user, by_user)
    return Sums(n_users, by_user[-1].sum(), by_user[:-1].sum(axis=1), recall, ndcg, products)


def standard_error(sums: Sums, first: int, second: int) -> float:
    """Of two methods' difference in log probability per view, with users as the independent units."""
    contrast = np.zeros(len(sums.products))
    contrast[[first, second, -1]] = (
        1,
        -1,
        (sums.log_probability[second] - sums.log_probability[first]) / sums.views,
    )
    return float(np.sqrt(max(contrast @ sums.products @ contrast, 0)) / sums.views)


def top_pages(topics: np.ndarray) -> np.ndarray:
    return np.argsort(-topics.T, axis=1, kind="stable")[:, :TOP]


def together(block: Block, top: np.ndarray, n_pages: int) -> Together:
    starts, pages, _ = block.pooled().documents
    seen = csr_array((np.ones(len(pages)), pages, starts), shape=(len(block.users), n_pages)).tocsc()
    pairs = [(seen[:, ids].T @ seen[:, ids]).toarray() for ids in top]
    return Together(int((np.diff(starts) > 0).sum()), np.array(pairs))


def coherence(found: Together) -> float:
    """The mean normalised pointwise mutual information of pairs of a topic's top pages, from −1 to 1."""
    first, second = np.triu_indices(found.pairs.shape[1], 1)
    shares = found.pairs / found.users
    both, apart = shares[:, first, second], shares[:, first, first] * shares[:, second, second]
    with np.errstate(all="ignore"):
        values = np.select([both == 0, both == 1], [-1, 0], np.log(both / apart) / -np.log(both))
    return float(values.mean()) if values.size else 0.0


def diversity(top: np.ndarray) -> float:
    """The share of the topics' top pages that are distinct."""
    return len(np.unique(top)) / top.size
