"""Scores and ranks pages one user at a time, so that no users × pages matrix is ever made."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from topiclib.corpus.blocks import Documents
from topiclib.numerics.jit import kernel


class Scores(NamedTuple):
    """A user's score of the pages is history + mixes @ topics + seeds @ similarity + base."""

    history: Documents  # a row for each user, with an entry for every page that they have opened
    mixes: np.ndarray  # (users, topics)
    topics: np.ndarray  # (topics, pages)
    seeds: Documents  # a row for each user
    similarity: Documents  # a row for each page
    base: np.ndarray  # (pages,)

    @classmethod
    def by_topics(cls, seen: Documents, mixes: np.ndarray, topics: np.ndarray) -> Scores:
        """Scores that come from the mixes and the (pages, topics) matrix alone."""
        history = seen._replace(counts=np.zeros(len(seen.pages)))
        nothing = Documents.empty(len(mixes)), Documents.empty(len(topics)), np.zeros(len(topics))
        return cls(history, np.ascontiguousarray(mixes), np.ascontiguousarray(topics.T), *nothing)

    def best(self, n: int, seen: bool) -> tuple[np.ndarray, np.ndarray]:
        """(users, n) page ids and their scores. Where pages run out, ids are −1."""
        return _best(self, min(n, len(self.base)), seen)


@kernel
def spread_to(seeds: Documents, similarity: Documents, users: np.ndarray, pages: np.ndarray) -> np.ndarray:
    """(seeds @ similarity) at some pairs of a user and a page. It is quickest if `users` is sorted."""
    result, scores, last = np.empty(len(users)), np.zeros(len(similarity.starts) - 1), -1
    for i, user in enumerate(users):
        if user != last:
            if last >= 0:
                for j in range(seeds.starts[last], seeds.starts[last + 1]):
                    for k in range(similarity.starts[seeds.pages[j]], similarity.starts[seeds.pages[j] + 1]):
                        scores[similarity.pages[k]] = 0
            _add_neighbours(scores, seeds, user, similarity)
        result[i], last = scores[pages[i]], user
    return result


@kernel
def _add_neighbours(scores: np.ndarray, seeds: Documents, user: int, similarity: Documents) -> None:
    for i in range(seeds.starts[user], seeds.starts[user + 1]):
        page, weight = seeds.pages[i], np.float64(seeds.counts[i])
        for j in range(similarity.starts[page], similarity.starts[page + 1]):
            scores[similarity.pages[j]] += weight * similarity.counts[j]


@kernel
def _best(parts: Scores, n: int, seen: bool) -> tuple[np.ndarray, np.ndarray]:
    history, mixes, topics, base = parts.history, parts.mixes, parts.topics, parts.base
    pages, best = np.full((len(mixes), n), -1, np.int32), np.full((len(mixes), n), -np.inf)
    scores = np.empty(len(base))
    for user in range(len(mixes)):
        for v in range(len(base)):
            scores[v] = base[v]
        for k in range(len(topics)):
            share = mixes[user, k]
            for v in range(len(base)):
                scores[v] += share * topics[k, v]
        _add_neighbours(scores, parts.seeds, user, parts.similarity)
        for i in range(history.starts[user], history.starts[user + 1]):
            scores[history.pages[i]] = scores[history.pages[i]] + history.counts[i] if seen else -np.inf
        for v in range(len(base)):
            place = n
            while place and scores[v] > best[user, place - 1]:
                if place < n:
                    pages[user, place], best[user, place] = pages[user, place - 1], best[user, place - 1]
                place -= 1
            if place < n:
                pages[user, place], best[user, place] = v, scores[v]
    return pages, best
