"""The doubt about the topics themselves, by which all intervals are widened.

A topic is what a user would read who had no other interest. Where everybody's mix is much the same, that is
an extrapolation, and topics that share pages can then trade off against each other. The error grows with the
distance from the users' mixes to the pure ones. The constants were set on simulations with known topics.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from topiclib.models.drift.population import Population
from topiclib.models.drift.steady import SHARED_ERROR

HARMLESS_DISTANCE = 5.5  # Mahalanobis's, squared, for each degree of freedom
FULL_OVERLAP = 0.3  # of a view's worth that is lost, from which on the topics trade off freely
MAX_FACTOR = 2.5
MIX_VARIANCE_PER_EXCESS = 2.4  # times the mixes' usual variance, for each unit by which the factor exceeds 1
MAX_MIX_VARIANCE = 0.03
SHARED_FORM_FACTOR = 1.7  # on mobility's error. A move of all users to one taste looks like the site's trend


class TopicDoubt(NamedTuple):
    factor: float = 1.0  # on the standard errors of the topics
    mix_variance: float = 0.0  # added to each mix's, over θ (1 − θ)
    mobility_error: float = 0.0  # a standard error that is added to each log mobility's

    @classmethod
    def of(cls, beliefs: np.ndarray, population: Population) -> TopicDoubt:
        """From a sample's (documents, topics) Dirichlets of the lasting mixes."""
        n_documents, n_topics = beliefs.shape
        if n_topics < 2 or n_documents <= n_topics:
            return cls()
        strengths = beliefs.sum(axis=1, dtype=np.float64)
        mixes = (beliefs / strengths[:, None])[:, :-1]  # the last follows from the others
        to_pure = np.eye(n_topics)[:, :-1] - mixes.mean(axis=0)
        covariance = np.atleast_2d(np.cov(mixes.T)) + 1e-9 * np.eye(n_topics - 1)
        distance = np.sum(to_pure.T * np.linalg.solve(covariance, to_pure.T)) / (n_topics * (n_topics - 1))
        overlap = min((1 - population.worth) / FULL_OVERLAP, 1)
        excess = float(np.clip(distance / HARMLESS_DISTANCE - 1, 0, MAX_FACTOR - 1) * overlap)
        usual_variance = float(np.mean(1 / (strengths + 1)))
        on_mobility = 1 + excess * (SHARED_FORM_FACTOR if population.form == "shared" else 1)
        return cls(
            factor=1 + excess,
            mix_variance=min(MIX_VARIANCE_PER_EXCESS * excess * usual_variance, MAX_MIX_VARIANCE),
            mobility_error=SHARED_ERROR * math.sqrt(on_mobility**2 - 1),
        )

    def mix_strength(self, strength: np.ndarray) -> np.ndarray:
        """The strength of a mix's Dirichlet, once it has this doubt too."""
        return strength / (1 + self.mix_variance * (strength + 1))

    def widen_mobility(self, mobility: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
        """The same three columns, with the wider interval."""
        if not self.mobility_error:
            return [mobility, low, high]
        added = ndtri(0.9) * self.mobility_error
        below = np.hypot(np.log(mobility / np.maximum(low, 1e-9)), added)
        above = np.hypot(np.log(high / mobility), added)
        return [mobility, mobility * np.exp(-below), np.minimum(mobility * np.exp(above), 1)]


NO_DOUBT = TopicDoubt()
