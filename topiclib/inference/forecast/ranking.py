"""Scores and ranks pages one user at a time, so that no users × pages matrix is ever made.

Pages are sorted into groups of like ones, each with the range of its topics' values. That bounds a user's
scores in the group, so most groups are never looked into. The ranking is exact.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from topiclib.core.numerics.jit import kernel
from topiclib.corpus.blocks import Documents

GROUP_PAGES = 64
ROUNDING = 1e-12  # by which a bound may fall short of a score


class PageIndex(NamedTuple):
    pages: np.ndarray  # (pages,) ids, by their main topic and then by falling value in it
    places: np.ndarray  # (pages,) of each id in that order
    topics: np.ndarray  # (pages, topics) in that order
    base: np.ndarray  # (pages,) likewise
    highest: np.ndarray  # (topics, groups)
    lowest: np.ndarray
    highest_base: np.ndarray  # (groups,)
    groups: np.ndarray  # (groups,) with the most promising first

    @classmethod
    def of(cls, topics: np.ndarray, base: np.ndarray) -> PageIndex:
        pages = np.lexsort((-topics.max(axis=1), topics.argmax(axis=1)))
        topics = topics[pages].astype(np.float64, copy=False)
        base = base[pages]
        starts = np.arange(0, len(pages), GROUP_PAGES)
        highest, lowest = (
            np.ascontiguousarray(end.reduceat(topics, starts).T) for end in (np.maximum, np.minimum)
        )
        groups = np.argsort(-highest.max(axis=0))
        return cls(
            pages, np.argsort(pages), topics, base, highest, lowest, np.maximum.reduceat(base, starts), groups
        )


class Scores(NamedTuple):
    """A user's score of the pages is history + mixes @ topics + seeds @ similarity + base."""

    history: Documents  # a row for each user, with an entry for every page that they have opened
    mixes: np.ndarray  # (users, topics)
    seeds: Documents  # a row for each user
    similarity: Documents  # a row for each page
    shared: PageIndex  # of the topics and the base

    @classmethod
    def by_topics(cls, seen: Documents, mixes: np.ndarray, topics: np.ndarray) -> Scores:
        """Scores that come from the mixes and the (pages, topics) matrix alone."""
        history = seen._replace(counts=np.zeros(len(seen.pages)))
        nothing = Documents.empty(len(mixes)), Documents.empty(len(topics))
        return cls(
            history, np.ascontiguousarray(mixes), *nothing, PageIndex.of(topics, np.zeros(len(topics)))
        )

    def best(self, n: int, seen: bool) -> tuple[np.ndarray, np.ndarray]:
        """(users, n) page ids and their scores. The lower id wins a tie. Where pages run out, ids are −1."""
        return _best(self, min(n, len(self.shared.pages)), seen)


@kernel
def spread_to(seeds: Documents, similarity: Documents, users: np.ndarray, pages: np.ndarray) -> np.ndarray:
    """(seeds @ similarity) at some pairs of a user and a page. It is quickest if `users` is sorted."""
    result = np.empty(len(users))
    scores = np.zeros(len(similarity.starts) - 1)
    last = -1
    for i, user in enumerate(users):
        if user != last:
            if last >= 0:
                for j in range(seeds.starts[last], seeds.starts[last + 1]):
                    for k in range(similarity.starts[seeds.pages[j]], similarity.starts[seeds.pages[j] + 1]):
                        scores[similarity.pages[k]] = 0
            _add_neighbours(scores, seeds, user, similarity)
        result[i] = scores[pages[i]]
        last = user
    return result


@kernel
def _add_neighbours(scores: np.ndarray, seeds: Documents, user: int, similarity: Documents) -> None:
    for i in range(seeds.starts[user], seeds.starts[user + 1]):
        page = seeds.pages[i]
        weight = np.float64(seeds.counts[i])
        for j in range(similarity.starts[page], similarity.starts[page + 1]):
            scores[similarity.pages[j]] += weight * similarity.counts[j]


@kernel
def _best(parts: Scores, n: int, seen: bool) -> tuple[np.ndarray, np.ndarray]:
    mixes = parts.mixes
    index = parts.shared
    n_pages = len(parts.shared.pages)
    pages = np.full((len(mixes), n), -1, np.int32)
    best = np.full((len(mixes), n), -np.inf)
    own = np.zeros(n_pages)
    has_own = np.zeros(n_pages, np.bool_)
    touched = np.empty(n_pages + 1, np.int64)
    bounds = np.empty(len(index.groups))
    for user in range(len(mixes)):
        mix = mixes[user]
        top_pages = pages[user]
        top = best[user]
        n_touched = _add_own(parts, user, seen, own, has_own, touched)
        _bound(index, mix, bounds)
        first = int(bounds.argmax())  # it soon raises the bar for all others
        _offer_group(index, mix, first, has_own, top_pages, top)
        for place in touched[:n_touched]:
            if _may_enter(own[place] + bounds[place // GROUP_PAGES], top[-1]):
                _offer(index.pages[place], _shared_score(index, mix, place) + own[place], top_pages, top)
        for at in range(len(bounds)):
            group = int(index.groups[at])
            if _may_enter(bounds[group], top[-1]) and group != first:
                _offer_group(index, mix, group, has_own, top_pages, top)
        for place in touched[:n_touched]:
            own[place] = 0
            has_own[place] = False
    return pages, best


@kernel
def _add_own(
    parts: Scores, user: int, seen: bool, own: np.ndarray, has_own: np.ndarray, touched: np.ndarray
) -> int:
    """Adds up a user's neighbours and history by the pages' places. Lists those, and returns how many."""
    seeds = parts.seeds
    similarity = parts.similarity
    history = parts.history
    places = parts.shared.places
    count = 0
    for i in range(seeds.starts[user], seeds.starts[user + 1]):
        page = seeds.pages[i]
        weight = np.float64(seeds.counts[i])
        for j in range(similarity.starts[page], similarity.starts[page + 1]):
            place = touched[count] = places[similarity.pages[j]]
            count += not has_own[place]
            own[place] = own[place] + weight * similarity.counts[j]
            has_own[place] = True
    for i in range(history.starts[user], history.starts[user + 1]):
        place = touched[count] = places[history.pages[i]]
        count += not has_own[place]
        own[place] = own[place] + history.counts[i] if seen else -np.inf
        has_own[place] = True
    return count


@kernel
def _bound(index: PageIndex, mix: np.ndarray, bounds: np.ndarray) -> None:
    """The most that the topics and the base can give a page of each group. LSI's mixes can be negative."""
    for group in range(len(bounds)):
        bounds[group] = index.highest_base[group]
    for k, share in enumerate(mix):
        ends = index.highest[k] if share >= 0 else index.lowest[k]
        for group in range(len(bounds)):
            bounds[group] += share * ends[group]


@kernel
def _may_enter(bound: float, least: float) -> bool:
    return bound + ROUNDING * abs(bound) >= least


@kernel
def _shared_score(index: PageIndex, mix: np.ndarray, place: int) -> float:
    score = index.base[place]
    for k in range(len(mix)):
        score += mix[k] * index.topics[place, k]
    return score


@kernel
def _offer_group(
    index: PageIndex, mix: np.ndarray, group: int, has_own: np.ndarray, pages: np.ndarray, best: np.ndarray
) -> None:
    for place in range(group * GROUP_PAGES, min((group + 1) * GROUP_PAGES, len(has_own))):
        score = _shared_score(index, mix, place)
        if score >= best[-1] and not has_own[place]:
            _offer(index.pages[place], score, pages, best)


@kernel
def _offer(page: int, score: float, pages: np.ndarray, best: np.ndarray) -> None:
    """Puts a page into a falling list, if it belongs there."""
    at = len(best)
    while at and (score > best[at - 1] or (score == best[at - 1] and page < pages[at - 1])):
        if at < len(best):
            pages[at] = pages[at - 1]
            best[at] = best[at - 1]
        at -= 1
    if at < len(best):
        pages[at] = page
        best[at] = score
