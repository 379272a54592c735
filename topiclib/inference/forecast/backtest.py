"""The log probability of one past day of some users under any weights, and its gradient."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from topiclib.corpus.blocks import Block
from topiclib.inference.forecast.neighbours import csr_to_documents
from topiclib.inference.forecast.ranking import neighbour_scores
from topiclib.inference.forecast.site import SiteState, seeds
from topiclib.inference.forecast.weights import KNEES, Weights
from topiclib.inference.states import States

DAY_VIEWS = 4  # the most that one user's day counts for: its views are far from independent


class _Components(NamedTuple):
    """The ingredients of one part of the forecast."""

    at_views: np.ndarray  # (viewed pages, components)
    # Maps a (pages, n) matrix to the (users, components, n) sums of its rows, weighted by the components.
    times: Callable[[np.ndarray], np.ndarray]


class BacktestResult(NamedTuple):
    log_probabilities: np.ndarray  # of each page that was viewed
    total: float  # over the views that count
    gradients: np.ndarray  # (users, parameters) the gradient of each user's term of that total


class Backtest:
    """One day to forecast. Pages and users that were unknown before the day are left out."""

    def __init__(self, site: SiteState, before: States, day: Block) -> None:
        """`day` has one document for each user of `before`."""
        documents = day.documents
        n_users = len(day.users)
        n_pages = len(site.topics)
        is_known_page = np.append(site.popularity.visits > 0, False)[np.minimum(documents.pages, n_pages)]
        viewed = documents.where(is_known_page & (before.views.lengths > 0)[documents.rows])
        users = viewed.rows
        pages = viewed.pages
        self._users = users
        self._pages = pages
        self._counts = viewed.counts * (DAY_VIEWS / np.maximum(viewed.totals, DAY_VIEWS))[users]
        membership = viewed._replace(pages=np.arange(len(pages)), counts=np.ones(len(pages)))
        self._by_user = membership.matrix(len(pages))  # (users, viewed pages) sums entries by user
        self._features = site.features
        self.views = float(self._counts.sum())

        history = site.history(before)
        by_component = [before.views.matrix(n_pages, np.ascontiguousarray(values)) for values in history.T]
        mixes = before.expected(np.arange(n_users), day.days).swapaxes(0, 1)
        seed_weights = seeds(before, history)
        similarity = site.similarity
        topics = site.topics
        seed_matrix = seed_weights.matrix(n_pages, seed_weights.counts.astype(np.float64))

        def shared(values: np.ndarray) -> _Components:
            return _Components(values[pages], lambda x: np.tile(values.T @ x, (n_users, 1, 1)))

        self._parts = {
            "history": _Components(
                np.pad(history, ((0, 1), (0, 0)))[before.views.entry_indices(users, pages)],
                lambda x: np.stack([matrix @ x for matrix in by_component], axis=1),
            ),
            "topics": _Components(
                np.einsum("nck,nk->nc", mixes[users], topics[pages]), lambda x: mixes @ (topics.T @ x)
            ),
            "neighbours": _Components(
                neighbour_scores(seed_weights, csr_to_documents(similarity, n_pages), users, pages)[:, None],
                lambda x: (seed_matrix @ (similarity @ x))[:, None],
            ),
            "rising": shared(site.popularity.visits[:, None]),
            "popularity": shared(site.popularity.distributions()),
        }

    def score(self, weights: Weights) -> BacktestResult:
        users = self._users
        features = self._features
        with_ones = np.column_stack([np.ones(len(features)), features])
        scores = np.zeros(len(users))
        masses = np.zeros(self._by_user.shape[0])
        terms = {}
        for name, part in weights._asdict().items():
            if part.weight:
                lifts = part.lifts(features)
                values = self._parts[name].at_views * part.shares * lifts[self._pages, None]
                sums = self._parts[name].times(with_ones * lifts[:, None]) * part.shares[:, None]
                totals = sums[:, :, 0].sum(axis=1)
                gates = part.gates(totals, KNEES[name])
                scores = scores + gates[users] * values.sum(axis=1)
                masses = masses + gates * totals
                terms[name] = values, sums, totals, gates

        views = self._by_user @ self._counts
        gradients = []
        for name, part in weights._asdict().items():
            if name not in terms:
                gradients.append(np.zeros((len(views), len(part.point))))
                continue
            values, sums, totals, gates = terms[name]
            # The views that each component explains, against those that it was expected to.
            explained = values * (self._counts * gates[users] / scores)[:, None]
            by_part = explained.sum(axis=1)
            expected = views * gates / masses
            surplus = self._by_user @ by_part - expected * totals
            cost = (expected + part.saturation * surplus / (KNEES[name] + totals))[:, None]
            by_share = self._by_user @ explained - cost * sums[:, :, 0]
            feature_sums = self._by_user @ (by_part[:, None] * features[self._pages])
            by_tilt = feature_sums - cost * sums[:, :, 1:].sum(axis=1)
            by_saturation = -np.log(KNEES[name] + totals) * surplus
            gradients.append(np.column_stack([surplus, by_saturation, by_share, by_tilt]))
        logs = np.log(scores / masses[users])
        return BacktestResult(logs, float(self._counts @ logs), np.hstack(gradients))
