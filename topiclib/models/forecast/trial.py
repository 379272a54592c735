"""How well any weights would have forecast some users' views, and the space in which weights are sought."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from topiclib.corpus.blocks import Block, Documents
from topiclib.models.forecast.blend import Blend, Popularity, Weights
from topiclib.models.mixer import Outlook

USER_VIEWS = 5  # the most that one user's held-back views count for: they are far from independent

_POWERS = {"saturation": (0, 0.9), "history_tilt": (0, 1.5), "topic_tilt": (0, 1.5), "drift": (0, 1)}
_LOGGED = {"half_life": (0, 7), "popularity_half_life": (0, 4.5), "overall": (-4, 9)}

Fixed = Mapping[str, float]


class Space:
    """The weights that are not fixed, as a point: powers as they are, and the others by their logs."""

    def __init__(self, fixed: Fixed) -> None:
        self._fixed, self._free = fixed, [name for name in Weights._fields if name not in fixed]
        self._logged = np.array([name not in _POWERS for name in self._free])
        self.precision = np.where(self._logged, 1.0, 16.0)  # of a weak prior
        self.bounds = np.array([(_POWERS | _LOGGED).get(name, (-9, 9)) for name in self._free])

    def point(self, weights: Weights) -> np.ndarray:
        point = np.array([getattr(weights, name) for name in self._free], float)
        point[self._logged] = np.log(point[self._logged])
        return point

    def weights(self, point: np.ndarray) -> Weights:
        values = np.where(self._logged, np.exp(point), point).tolist()
        return Weights(**self._fixed, **dict(zip(self._free, values, strict=True)))


class Earlier(NamedTuple):
    """What is known of the users before the views to forecast."""

    last_days: np.ndarray
    outlook: Outlook
    views: Documents  # a row for each user
    visits: Callable[[float], np.ndarray]  # for each entry of `views`, given the half-life


class Trial:
    """The log probability of some users' later views, as a cheap function of the weights."""

    def __init__(self, before: Earlier, after: Block, topics: np.ndarray, known: Popularity) -> None:
        scored = known.views[after.documents.pages] > 0
        self._days, self._pages = after.documents.rows[scored], after.documents.pages[scored]
        self._owners, counts = after.document_users, after.documents.counts[scored]
        self.users = users = self._owners[self._days]
        self.counts = counts * np.minimum(USER_VIEWS / np.bincount(users, counts)[users], 1)

        self._before, self._rows = before, before.views.rows
        self._known, self._log_tilts = known, known.log_tilts()
        keys, wanted = self._rows << 32 | before.views.pages, users << 32 | self._pages
        places = np.searchsorted(keys, wanted)
        self._entries = np.where(np.append(keys, -1)[places] == wanted, places, len(keys))

        now, taste, mobility = (values[self._owners] for values in before.outlook)
        carried = (1 - mobility) ** (after.days - before.last_days[self._owners])
        self._topics, self._mixes = topics, np.array([taste, carried[:, None] * (now - taste)])
        self._by_topics = np.einsum("snk,nk->sn", self._mixes[:, self._days], topics[self._pages])

    def log_probabilities(self, weights: Weights) -> np.ndarray:
        before, log_tilt = self._before, weights.log_tilt(self._log_tilts)
        blend = Blend(weights, log_tilt, weights.base(self._known, log_tilt), 0)
        history = weights.history(before.views, self._rows, before.visits(weights.half_life), log_tilt)
        lift, parts = blend.lift, np.array([1, weights.drift])
        scores = np.append(history, 0)[self._entries] + lift[self._pages] * (parts @ self._by_topics)
        mass = np.bincount(self._rows, history, len(before.last_days))[self._owners]
        mass = mass + parts @ (self._mixes @ (lift @ self._topics)) + blend.base.sum()
        return np.log((scores + blend.base[self._pages]) / mass[self._days])
