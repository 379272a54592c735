"""Gives topics to pages that a model has not seen, from their text and that of its own pages."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.core.numerics.blas import one_blas_thread
from topiclib.corpus.text.reading import Reading
from topiclib.inference import passes
from topiclib.inference.page_prior import AnchoredPrior
from topiclib.inference.text import navigation
from topiclib.inference.text.features import TextSpace
from topiclib.inference.text.learning import PAGES_AT_ONCE, SAMPLE_PAGES


def memberships_of(topics: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(pages, topics) P(topic | page), by Bayes's rule."""
    return passes.normalised(topics * shares + 1e-300)


class Placer(NamedTuple):
    """What a model knows of its topics, apart from its pages."""

    reading: Reading
    shares: np.ndarray
    navigation: int | None  # that topic's column

    def memberships(self, known: pa.Table, topics: np.ndarray, new: pa.Table) -> np.ndarray:
        """(new pages, topics) P(topic | page). Both tables have vectors, and `topics` are of `known`."""
        is_interest = np.arange(len(self.shares)) != self.navigation
        memberships = np.zeros((len(new), len(self.shares)), np.float32)
        memberships[:, is_interest] = self._opinions(known, topics, new, is_interest)
        if self.navigation is not None:
            has_usual_name = navigation.have_usual_names(new, self.reading.boilerplate)
            memberships[has_usual_name | navigation.are_errors(new)] = ~is_interest
        return memberships

    def prior(self, known: pa.Table, topics: np.ndarray, new: pa.Table, visits: np.ndarray) -> AnchoredPrior:
        """The prior of an update's day, given all the `visits` of the known pages and then of the new.

        New pages lean to their text, and known ones to their topics so far, as if the text still counted for
        as much. No page enters the navigation or leaves it.
        """
        has_text = np.append(
            np.ones(len(known)), np.array(self.reading.boilerplate.texts(new).is_valid(), bool)
        )
        weights = (visits + 1e-9) / (visits + 1e-9 + self.reading.strength * has_text)
        anchors = np.vstack([memberships_of(topics, self.shares), self.memberships(known, topics, new)])
        if self.navigation is not None:
            is_navigation = anchors.argmax(axis=1) == self.navigation
            weights[is_navigation] = 0
            anchors[is_navigation] = 0
            anchors[:, self.navigation] = is_navigation
            anchors = passes.normalised(anchors)
        is_unopened = (visits < 0.5) & (np.arange(len(visits)) >= len(known))
        return AnchoredPrior(anchors, anchors, weights, is_unopened, self.navigation)

    def _opinions(
        self, known: pa.Table, topics: np.ndarray, new: pa.Table, is_interest: np.ndarray
    ) -> np.ndarray:
        shares = passes.normalised(self.shares[is_interest])
        if not (self.reading.strength and len(new)):
            return shares
        popularity = topics @ self.shares
        examples = np.argsort(-popularity, kind="stable")[:SAMPLE_PAGES]
        memberships = memberships_of(topics[examples], self.shares)[:, is_interest]
        # The page prior makes a rare page look a little like every topic, which would blur the directions.
        memberships -= memberships.min(axis=1, keepdims=True) * (is_interest.sum() > 1)
        weights = np.log1p(popularity[examples] / popularity[examples].min())
        space, features = TextSpace.learn(self.reading.boilerplate, known.take(examples))
        with one_blas_thread():
            directions = features.directions(memberships, weights)
            parts = (new.slice(start, PAGES_AT_ONCE) for start in range(0, len(new), PAGES_AT_ONCE))
            return np.vstack([space.features(part).opinions(directions, shares) for part in parts])
