"""How own history, topics and popularity are weighed against each other."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from topiclib.corpus.blocks import Block, Documents
from topiclib.models.forecast.scoring import Forecaster, Profiles
from topiclib.models.mixer import Outlook

HALF_LIVES = np.array([1.0, 3.0, 9.0, 27.0, 81.0])  # days; popularity is summed at each
TILT_PRIOR = 2.0  # visits that a page is assumed to have had at its usual rate


class Popularity(NamedTuple):
    """Sums over blocks. A visit is a page on a user's day, however often it was reloaded."""

    views: np.ndarray  # (pages,)
    visits: np.ndarray  # (pages,)
    recent_visits: np.ndarray  # (half-lives, pages)

    @classmethod
    def of(cls, block: Block, n_pages: int, cut: int) -> Popularity:
        """From the days before `cut`."""
        _, pages, counts = block.documents
        ages = (cut - 1 - block.days)[block.documents.rows]
        pages, counts, ages = pages[ages >= 0], counts[ages >= 0], ages[ages >= 0]
        recent = [np.bincount(pages, 0.5 ** (ages / half_life), n_pages) for half_life in HALF_LIVES]
        return cls(
            np.bincount(pages, counts, n_pages), np.bincount(pages, minlength=n_pages), np.array(recent)
        )

    def after(self, days: int, views: np.ndarray, visits: np.ndarray) -> Popularity:
        """So many days on, of which the last had these views and visits, perhaps of more pages."""
        more = (0, len(views) - len(self.views))
        recent = np.pad(self.recent_visits, ((0, 0), more)) * 0.5 ** (days / HALF_LIVES[:, None])
        return Popularity(
            np.pad(self.views, more) + views, np.pad(self.visits, more) + visits, recent + visits
        )

    def log_tilts(self) -> np.ndarray:
        """(half-lives, pages) each page's recent share of visits over its overall share."""
        usual = self.recent_visits.sum(axis=1, keepdims=True) * self.visits / max(self.visits.sum(), 1)
        return np.log((self.recent_visits + TILT_PRIOR) / (usual + TILT_PRIOR))


class Weights(NamedTuple):
    """The defaults are the first guess, and stand where too few users return to learn from."""

    views: float = 0.5  # of each of the user's own views
    visits: float = 1.0  # of each of their visits, fading with its age
    half_life: float = 30.0  # of that fading, in days
    topics: float = 3.0  # of the user's mix of topics, in views
    recent: float = 3.0  # of everybody's recent visits
    overall: float = 1.0  # of everybody's views
    popularity_half_life: float = 9.0
    saturation: float = 0.0  # a history of total weight n counts for n^(1 − saturation)
    history_tilt: float = 0.3  # the power of a page's recent over its overall popularity, on the history
    topic_tilt: float = 0.7  # and on the topics
    drift: float = 1.0  # how much of the gap between a user's last mix and their taste carries on

    def log_tilt(self, log_tilts: np.ndarray) -> np.ndarray:
        nearness = np.exp(-(np.log(HALF_LIVES / self.popularity_half_life) ** 2))
        return np.einsum("h,hv->v", nearness / nearness.sum(), log_tilts)

    def base(self, popularity: Popularity, log_tilt: np.ndarray) -> np.ndarray:
        recent, overall = popularity.visits * np.exp(log_tilt), popularity.views
        return self.recent * recent / recent.sum() + self.overall * overall / overall.sum()

    def history(
        self, views: Documents, owners: np.ndarray, visits: np.ndarray, log_tilt: np.ndarray
    ) -> np.ndarray:
        """A weight for each entry of `views`, which has a row for each user."""
        weights = self.views * views.counts.astype(np.float64) + self.visits * visits
        weights *= np.exp(self.history_tilt * log_tilt)[views.pages]
        return weights * ((1 + np.bincount(owners, weights)) ** -self.saturation)[owners]

    def outlook(self, outlook: Outlook) -> Outlook:
        return outlook._replace(now=outlook.taste + self.drift * (outlook.now - outlook.taste))


NOTHING = Weights(views=0, visits=0, topics=0, recent=0, overall=0, history_tilt=0, topic_tilt=0)


class Past(NamedTuple):
    """A block's visits, laid out so that trying other weights is cheap."""

    pooled: Documents  # a row for each user
    owners: np.ndarray  # the user of each pooled entry
    entries: np.ndarray  # the pooled entry of each visit
    days: np.ndarray  # the document of each visit
    ages: np.ndarray  # of each document, in days

    @classmethod
    def of(cls, block: Block, cut: int | np.ndarray) -> Past:
        """Ages are counted to the day before `cut`, which each document may have for itself."""
        pooled, days = block.pooled().documents, block.documents.rows
        keys = block.document_users[days] << 32 | block.documents.pages
        return cls(
            pooled,
            pooled.rows,
            np.searchsorted(pooled.rows << 32 | pooled.pages, keys),
            days,
            cut - 1 - block.days,
        )

    def visits(self, half_life: float) -> np.ndarray:
        """Of each pooled entry, faded by their ages."""
        return np.bincount(self.entries, (0.5 ** (self.ages / half_life))[self.days], len(self.owners))


class Blend(NamedTuple):
    """Weights, applied to the popularity up to the day before `cut`."""

    weights: Weights
    log_tilt: np.ndarray  # (pages,)
    base: np.ndarray  # (pages,)
    cut: int

    @classmethod
    def of(cls, weights: Weights, popularity: Popularity, cut: int) -> Blend:
        log_tilt = weights.log_tilt(popularity.log_tilts())
        return cls(weights, log_tilt, weights.base(popularity, log_tilt), cut)

    @property
    def lift(self) -> np.ndarray:
        """(pages,) what the topics' probabilities are multiplied by."""
        return self.weights.topics * np.exp(self.weights.topic_tilt * self.log_tilt)

    def forecaster(self, topics: np.ndarray) -> Forecaster:
        return Forecaster(topics * self.lift[:, None], self.base)

    def profiles(self, block: Block, outlook: Outlook) -> Profiles:
        past = Past.of(block, self.cut)
        weights = self.weights.history(
            past.pooled, past.owners, past.visits(self.weights.half_life), self.log_tilt
        )
        history = past.pooled._replace(counts=weights.astype(np.float32))
        return Profiles(block.users, block.last_days, self.weights.outlook(outlook), history)
