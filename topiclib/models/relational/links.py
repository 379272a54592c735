"""The chance of a link, exp(η · π + ν), and what links say of their users' topics.

π = √z̄ ∘ √z̄′ for two users' shares z̄ of the topics. With the roots, two users with the same mix are as close
as any can be, however many topics it has. Only observed links enter: the average pair stands for the rest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from topiclib.inference import passes
from topiclib.models.relational.graph import Exchanged, GraphBlock

LINK_VIEWS = 20.0  # the views that a link is worth, when a mix is averaged with its neighbours'
LINK_WEIGHT = 10.0  # of links in shaping the topics. In Chang and Blei's model it is 1, and changes little
MAX_TILT = 2.0  # the most by which links change a view's log odds for a topic
AFFINITY_SHRINKAGE = (
    0.5  # shrinks η towards its mean, since links come in clumps and overstate their evidence
)
ROUNDS = 2  # in which a user's mix takes in their neighbours'


class LinkSums(NamedTuple):
    page_counts: np.ndarray
    log_probability: float
    views: float
    shared: np.ndarray  # (topics,) Σ π over the ends of links
    ends: float
    roots: np.ndarray  # (topics,) Σ √z̄ over the users
    users: int

    @property
    def statistics(self) -> dict[str, float]:
        """The number of links, and the mean of Σ π over links and over all pairs."""
        return {
            "count": round(self.ends / 2),
            "likeness": float(self.shared.sum() / self.ends),
            "usual_likeness": float(self.roots @ self.roots / self.users**2),
        }


class LinkModel(NamedTuple):
    affinities: np.ndarray  # (topics,) η
    base: float  # ν

    @classmethod
    def estimate(cls, sums: LinkSums) -> LinkModel:
        """The closed form: exp(η_k + ν) is the rate of links within topic k, and exp(ν) between topics.

        Each rate is given one link's worth of the overall rate, so that none is zero.
        """
        pairs = float(sums.users) ** 2
        by_topic = sums.roots**2
        overall = (sums.ends + 1) / (pairs + 1)
        links = np.append(sums.shared, max(sums.ends - sums.shared.sum(), 0))
        rates = np.log((links + 1) / (np.append(by_topic, max(pairs - by_topic.sum(), 0)) + 1 / overall))
        affinities = np.minimum(rates[:-1], 0) - rates[-1]
        return cls(
            AFFINITY_SHRINKAGE * affinities + (1 - AFFINITY_SHRINKAGE) * affinities.mean(), float(rates[-1])
        )

    def scores(self, mixes: np.ndarray, other_mixes: np.ndarray) -> np.ndarray:
        """P(link) = exp(η · (√z̄ ∘ √z̄′) + ν), for pairs of mixes row by row."""
        return np.exp(np.sqrt(mixes * other_mixes) @ self.affinities + self.base)


def own_mixes(graph: GraphBlock, phi: np.ndarray, n_topics: int) -> np.ndarray:
    """(users, topics) z̄, from each user's own views alone."""
    return passes.normalised(passes.topic_counts(graph.block.documents, phi, n_topics) + 1e-9)


def send_roots(graph: GraphBlock, phi: np.ndarray, n_topics: int) -> tuple[GraphBlock, np.ndarray]:
    return graph, np.sqrt(own_mixes(graph, phi, n_topics))


def expect(exchanged: Exchanged, phi: np.ndarray, affinities: np.ndarray) -> LinkSums:
    """LDA's pass, with views tilted towards their user's neighbours: less with many views or many links."""
    documents = exchanged.graph.block.documents
    roots = exchanged.sent
    scale = LINK_WEIGHT / np.sqrt(np.maximum(exchanged.degrees, 1)) / documents.totals[:, None]
    tilts = np.clip(scale * affinities * exchanged.received, -MAX_TILT, MAX_TILT)
    sums = passes.expect(documents, phi, len(affinities))
    view_sums = sums._replace(page_counts=passes.tilted_counts(documents, phi, tilts))
    return LinkSums(
        *view_sums,
        (roots * exchanged.received).sum(axis=0),
        exchanged.degrees.sum(),
        roots.sum(axis=0),
        len(roots),
    )


def send_mixes(graph: GraphBlock, phi: np.ndarray, n_topics: int) -> tuple[GraphBlock, np.ndarray]:
    return graph, own_mixes(graph, phi, n_topics)


def send_blend(exchanged: Exchanged, trust: float) -> tuple[GraphBlock, np.ndarray]:
    """Each user's mix, averaged with their neighbours'. `trust` is 0 where links say nothing of topics."""
    views = exchanged.graph.block.documents.totals[:, None]
    return exchanged.graph, passes.normalised(
        views * exchanged.sent + trust * LINK_VIEWS * exchanged.received
    )
