"""The chance that a user opens a topic's pages in the next days, learned from the site's own past.

The past is cut at a few earlier days. A logistic regression then predicts, from what users did before a cut,
whether they opened a topic's pages after it. All topics share its weights, and each has its own intercept.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from topiclib.corpus.events import user_draws
from topiclib.corpus.lookup import positions

HORIZON = 30  # days
ACTIVE_DAYS = 30  # within which a user must have come, to be usual in an audience
CUTS = {1.0: 1.0, 1.5: 0.7, 2.0: 0.5}  # how many horizons back each lies, and its weight
HALF_LIVES = (3, 14, 60, 1000)
USUAL_HALF_LIFE = 60
PSEUDO_COUNT = 0.2  # under each logarithm
MAX_ROWS = 100_000  # users × topics, for each cut
MIN_USERS = 300  # that such a limit leaves
DORMANT_SHARE = 0.2  # of those users at most, who are not active
PRECISION = 10.0  # of the Gaussian prior on the weights
INTERCEPT_PRECISION = 1.0
NEWTON_STEPS = 8


class Activity(NamedTuple):
    """Some users' views, with an entry for each user, day and page of the model."""

    users: pa.Array
    user: np.ndarray
    day: np.ndarray
    page: np.ndarray
    topic: np.ndarray  # the page's main one
    n_topics: int
    starts_day: np.ndarray  # whether it is the first entry of its user and day
    starts_topic: np.ndarray  # of its user, day and topic
    is_first_time: np.ndarray  # that the user opens the page

    @classmethod
    def of_events(
        cls, events: pa.Table, page_names: pa.Array, main_topics: np.ndarray, n_topics: int
    ) -> Activity:
        users = events["user"].combine_chunks().dictionary_encode()
        rows = pd.DataFrame(
            {
                "user": np.asarray(users.indices, np.int64),
                "day": np.asarray(events["day"].cast(pa.int32())),
                "page": positions(events["page"], page_names),
            }
        )
        rows = rows[(rows["page"] >= 0) & (np.asarray(events["views"]) > 0)].drop_duplicates()
        rows = rows.assign(topic=main_topics[rows["page"]]).sort_values("day", kind="stable")
        user, day, page, topic = (rows[name].to_numpy() for name in ("user", "day", "page", "topic"))
        keys = ["user", "day"], ["user", "day", "topic"], ["user", "page"]
        masks = (~rows.duplicated(key).to_numpy() for key in keys)
        return cls(users.dictionary, user, day, page, topic, n_topics, *masks)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(users, topics) the sums of a value for each entry."""
        cells = self.user * self.n_topics + self.topic
        return np.bincount(cells, values, len(self.users) * self.n_topics).reshape(-1, self.n_topics)

    def faded(self, cut: int, half_life: float) -> np.ndarray:
        """Each entry's weight as of a cut, which is 0 from that day on."""
        ages = np.arange(max(cut - self.day.min(initial=cut), 0) + 1)
        return np.append(0, 0.5 ** (ages[1:] / half_life))[np.maximum(cut - self.day, 0)]

    def came_between(self, start: float, end: int) -> np.ndarray:
        """A mask of the users who came from one day up to another."""
        return np.bincount(self.user, (self.day >= start) & (self.day < end), len(self.users)) > 0

    def draws(self) -> np.ndarray:
        """(users,) a hash of what each did. Among very many, who often do the same, it is of their names."""
        if len(self.users) > MAX_ROWS:
            return user_draws(self.users)
        hashes = pd.util.hash_array(self.page + self.day.astype(np.int64) * 2**32) >> np.uint64(40)
        sums = np.bincount(self.user, hashes, len(self.users)).astype(np.int64)
        repeats = pd.Series(sums).groupby(sums).cumcount().to_numpy()
        return np.asarray(pd.util.hash_array(sums + repeats * 2**48))

    def take_users(self, users: np.ndarray) -> Activity:
        new_ids = np.full(len(self.users), -1)
        new_ids[users] = np.arange(len(users))
        kept = np.flatnonzero(new_ids[self.user] >= 0)
        day, page, topic = (values[kept] for values in (self.day, self.page, self.topic))
        masks = (values[kept] for values in (self.starts_day, self.starts_topic, self.is_first_time))
        return Activity(
            self.users.take(users), new_ids[self.user[kept]], day, page, topic, self.n_topics, *masks
        )


class Site(NamedTuple):
    """What the features need of everybody, as of a cut."""

    cut: int
    rates: np.ndarray  # (half-lives, topics) the share of the users' days that have each
    liveliness: np.ndarray  # (pages,) each one's visits of late, against its usual ones
    centre: np.ndarray  # (topics,) of the active users' log days
    from_others: (
        np.ndarray
    )  # (topics, topics) predicts a topic's log days from the other topics', as EASE does

    @classmethod
    def of(cls, everybody: Activity, active: Activity, cut: int, n_pages: int) -> Site:
        n_topics = everybody.n_topics
        rates = []
        for half_life in HALF_LIVES[:-1]:
            weights = everybody.faded(cut, half_life)
            days = np.bincount(everybody.topic, weights * everybody.starts_topic, n_topics)
            rates.append((days + 1) / (weights @ everybody.starts_day + n_topics))
        recent, usual = (
            np.bincount(everybody.page, everybody.faded(cut, half_life), n_pages)
            for half_life in (7, USUAL_HALF_LIFE)
        )
        log_days = np.log1p(active.sums(active.faded(cut, USUAL_HALF_LIFE) * active.starts_topic))
        centre = log_days.sum(axis=0) / max(len(log_days), 1)
        gram = (log_days - centre).T @ (log_days - centre) / max(len(log_days), 1)
        inverse = np.linalg.inv(gram + (0.1 * gram.diagonal().mean() + 1e-6) * np.eye(n_topics))
        from_others = (np.eye(n_topics) - inverse / inverse.diagonal()) / (np.sqrt(gram.diagonal()) + 0.1)
        return cls(cut, np.array(rates), 5 * (recent + 0.1) / (usual + 1), centre, from_others)

    def features(self, activity: Activity, topics: np.ndarray) -> np.ndarray:
        """(users, some topics, features), from the days before the cut alone."""

        def in_topic(values: np.ndarray) -> np.ndarray:
            return np.log(PSEUDO_COUNT + activity.sums(values)[:, topics])

        def overall(values: np.ndarray) -> np.ndarray:
            return np.log(PSEUDO_COUNT + np.bincount(activity.user, values, len(activity.users)))[:, None]

        faded = [activity.faded(self.cut, half_life) for half_life in HALF_LIVES]
        usual = faded[HALF_LIVES.index(USUAL_HALF_LIFE)]
        topic_days = [in_topic(weights * activity.starts_topic) for weights in faded]
        active_days = [overall(weights * activity.starts_day) for weights in faded]
        pages = [in_topic(weights) for weights in faded]
        new_pages = [
            activity.is_first_time * activity.faded(self.cut, half_life) for half_life in (30, np.inf)
        ]
        log_days = np.log1p(activity.sums(usual * activity.starts_topic))
        size = np.log(self.rates[-1] / self.rates[-1].mean())[topics]
        products = [
            *(topic_days[2] * other for other in (topic_days[0], topic_days[2], *active_days[:3], 2 * size)),
            *(values**2 for values in (topic_days[1], *active_days[1:3])),
            active_days[2] * 2 * size,
        ]
        features = [
            *topic_days,
            *active_days,
            *pages,
            *map(in_topic, new_pages),
            *map(overall, new_pages),
            overall(usual * activity.starts_topic),
            in_topic(usual * self.liveliness[activity.page]),
            (log_days - self.centre) @ self.from_others[:, topics],
            *np.log(self.rates[:, topics]),
            *(product / 4 for product in products),
            np.ones(1),
        ]
        return np.stack(np.broadcast_arrays(*features), axis=-1)


class ReturnModel(NamedTuple):
    horizon: int  # in days
    site: Site
    weights: np.ndarray  # (features,)
    intercepts: np.ndarray  # (topics,)

    def log_odds(self, activity: Activity, topics: np.ndarray) -> np.ndarray:
        """(users, some topics) that each opens a page of the topic within the horizon."""
        parts = np.array_split(topics, -(-len(topics) * max(len(activity.users), 1) // (3 * MAX_ROWS)))
        scores = [self.site.features(activity, part) @ self.weights for part in parts if len(part)]
        return np.asarray(np.hstack(scores) + self.intercepts[topics])


def learn(activity: Activity, end: int, n_pages: int, max_horizon: int = HORIZON) -> ReturnModel | None:
    """Learns from the days before `end`, of which the horizon may take half. None if there is only one."""
    span = end - int(activity.day.min(initial=end))
    horizon = min(max_horizon, span // 2)
    if horizon < 1:
        return None
    first_days = np.full(n_pages, end)
    np.minimum.at(first_days, activity.page, activity.day)
    topics = np.arange(activity.n_topics)
    parts = []
    for horizons, weight in CUTS.items():
        cut = end - round(horizons * horizon)
        if horizons > 1 and span < (horizons + 2 / 3) * horizon:
            break
        site, users = _site_and_users(activity, cut, n_pages)
        # An audience is for the pages that there are, so later ones count for nothing.
        is_hit = (users.day >= cut) & (users.day < cut + horizon) & (first_days[users.page] < cut)
        has_pages = np.bincount(activity.topic, activity.day < cut, len(topics)) > 0
        weights = np.tile(weight * has_pages, (len(users.users), 1))
        parts.append((site.features(users, topics), users.sums(is_hit) > 0, weights))
    features, hits, weights = map(np.concatenate, zip(*parts, strict=True))
    return ReturnModel(
        horizon, _site_and_users(activity, end, n_pages)[0], *_regress(features, hits, weights)
    )


def _site_and_users(activity: Activity, cut: int, n_pages: int) -> tuple[Site, Activity]:
    """The site as of a cut, and a sample of its active users, with some who came only earlier."""
    limit = max(MAX_ROWS // activity.n_topics, MIN_USERS)
    is_active = activity.came_between(cut - ACTIVE_DAYS, cut)
    is_dormant = activity.came_between(-np.inf, cut) & ~is_active
    order = np.argsort(activity.draws(), kind="stable")
    active = order[is_active[order]][:limit]
    dormant = order[is_dormant[order]][: round(DORMANT_SHARE * (len(active) or limit))]
    site = Site.of(activity, activity.take_users(active), cut, n_pages)
    return site, activity.take_users(np.append(active, dormant))


def _regress(
    features: np.ndarray, hits: np.ndarray, row_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the intercepts of a logistic regression, by Newton's method."""
    _, n_topics, n_features = features.shape
    rows = features.reshape(-1, n_features)
    precision = np.repeat([PRECISION, 0.01, INTERCEPT_PRECISION], [n_features - 1, 1, n_topics])
    point = np.zeros(n_features + n_topics)

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = (rows @ point[:n_features]).reshape(hits.shape) + point[n_features:]
        loss = np.sum(row_weights * (np.logaddexp(0, log_odds) - hits * log_odds))
        return float(loss + precision @ point**2 / 2), expit(log_odds)

    loss, chances = evaluate(point)
    for _ in range(NEWTON_STEPS):
        errors = row_weights * (hits - chances)
        variances = row_weights * chances * (1 - chances)
        weighted = features * variances[:, :, None]
        across = weighted.sum(axis=0)
        hessian = np.block(
            [[weighted.reshape(rows.shape).T @ rows, across.T], [across, np.diag(variances.sum(axis=0))]]
        )
        gradient = np.append(errors.ravel() @ rows, errors.sum(axis=0)) - precision * point
        step = np.linalg.solve(hessian + np.diag(precision), gradient)
        for size in 0.5 ** np.arange(10):
            new_loss, chances = evaluate(point + size * step)
            if new_loss <= loss:
                break
        point = point + size * step
        loss = new_loss
    return point[:n_features], point[n_features:]
