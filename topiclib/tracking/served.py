"""topiclib's forecast and recommendations as an MLflow model.

A request with a column `page` asks for P(page | user, day). Any other asks for the top pages of a `user`, of
a visit that has opened some `pages`, or of both.

This file is copied into each registered model, with the text of the one module of topiclib's that it uses.
So a model loads with MLflow's own dependencies, and no later release can change its answers.

    P ∝ history + topics + neighbours + base

Each of the first three is a user's own numbers for the pages, times a lift for each page, and then scaled by
weight / (knee + their sum)^saturation. Weights, lifts and base depend on how far ahead the day is.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext
from scipy.sparse import csr_array

from topiclib.inference.next_page.scoring import (
    MAX_OPENED,
    MAX_RANKED,
    NO_PAGE,
    Entries,
    NextPageModel,
    Transitions,
    leading_pages,
)

BATCH_ROWS = 10_000
MAX_PAGES_TO_RANK_ALL = 3_000  # with more, only a user's own pages, their neighbours and the leading ones are
USER_TOPICS = 8  # whose leading pages are ranked
SPARE_PAGES = 150  # of each


def as_matrix(table: Any, name: str, width: int) -> np.ndarray:
    """A column of lists as a float64 matrix with `width` columns."""
    return np.array(table[name].combine_chunks().flatten(), np.float64).reshape(-1, width)


def plain_path(name: str) -> str:
    return name.lower().rstrip("/")


class Forecast(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        folder = Path(context.artifacts["forecast"])
        pages = pq.read_table(folder / "pages.parquet")
        users = pq.read_table(folder / "profiles.parquet")
        neighbours = pq.read_table(folder / "neighbours.parquet")
        metadata = json.loads((folder / "about.json").read_text())
        self.metadata = metadata
        self.last_day = np.datetime64(metadata["last_day"])
        newcomer = np.array(metadata["newcomer"])
        self.pages = pd.Index(pages["page"].to_pylist())
        self.users = pd.Index(users["user"].to_pylist())
        self.topics = as_matrix(pages, "topics", len(newcomer))
        self.base = as_matrix(pages, "base", len(metadata["horizons"])).T
        self.lifts = {
            name: as_matrix(pages, f"{name}_lifts", len(self.base)).T
            for name in ("history", "topics", "neighbours")
        }
        pairs = (np.array(neighbours["page_id"]), np.array(neighbours["other_id"]))
        self.similarity = csr_array(
            (np.array(neighbours["similarity"]), pairs), shape=(len(pages), len(pages))
        )

        # The last row of each is an unknown user's, whose position is −1.
        self.current_mix = np.vstack([as_matrix(users, "now", len(newcomer)), newcomer])
        self.taste = np.vstack([as_matrix(users, "taste", len(newcomer)), newcomer])
        self.mobility = np.append(users["pace"], 0)
        self.last_days = np.append(np.array(users["last_day"], "datetime64[D]"), self.last_day)
        lengths = np.append(users["page_ids"].combine_chunks().value_lengths(), 0).astype(np.int64)
        ages = np.repeat(np.array(self.last_day - self.last_days, float), lengths)
        visits = as_matrix(users, "visits", len(metadata["half_lives"])) * 0.5 ** (
            ages[:, None] / metadata["half_lives"]
        )
        page_ids = as_matrix(users, "page_ids", 1).ravel().astype(np.int64)
        row_starts = np.append(0, np.cumsum(lengths))

        def by_user(values: np.ndarray) -> csr_array:
            return csr_array((values, page_ids, row_starts), shape=(len(lengths), len(pages)))

        components = np.hstack([as_matrix(users, "views", 1), visits])
        self.histories = [
            by_user(components @ weights["history"]["shares"]) for weights in metadata["weights"]
        ]
        self.seeds = by_user(np.sqrt(visits[:, -1]))
        self.views = by_user(components[:, 0])
        self.topic_sums = self.lifts["topics"] @ self.topics
        self.base_sums = self.base.sum(axis=1)
        self._load_rankings(pages, pq.read_table(folder / "transitions.parquet"))

    def _load_rankings(self, pages: Any, transitions: Any) -> None:
        self.page_names = self.pages.to_numpy(object)
        self.titles = np.array(pages["title"].to_pylist(), object)
        self.page_ids = {page: index for index, page in enumerate(self.page_names)}
        self.path_ids = {plain_path(page): index for index, page in enumerate(self.page_names)}
        self.user_ids = {user: index for index, user in enumerate(self.users)}
        is_listed = ~np.asarray(self.pages.str.fullmatch(self.metadata["erased"]), bool)
        self.allowed = {True: is_listed, False: is_listed & ~np.array(pages["navigation"])}  # by `navigation`
        counts = Transitions(*(np.array(transitions[name]) for name in Transitions._fields))
        shares, gates = (np.array(self.metadata[name]) for name in ("shares", "gates"))
        self.next_page = NextPageModel(counts, self.topics, shares, gates)
        self.leading_next = {key: self.next_page.leading_pages(mask) for key, mask in self.allowed.items()}
        self.leading = [
            leading_pages([*(self.topics.T * lifts), base], is_listed)
            for lifts, base in zip(self.lifts["topics"], self.base, strict=True)
        ]

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: Any = None
    ) -> np.ndarray | pd.DataFrame:
        """MLflow fills in the `params` from the model's signature."""
        if "page" not in model_input or (len(model_input) and model_input["page"].isna().all()):
            return self._recommend(model_input, params["n"], params["navigation"], params["seen"])
        if "user" not in model_input or "day" not in model_input:
            raise ValueError(
                "to score a page, give day, user and page. For the next pages, give a list `pages`"
            )
        probabilities = self._score(model_input)
        if not params["details"]:
            return probabilities
        return pd.DataFrame(
            {
                "probability": probabilities,
                "known_user": self.users.get_indexer(model_input["user"]) >= 0,
                "known_page": self.pages.get_indexer(model_input["page"]) >= 0,
            }
        )

    def _recommend(self, requests: pd.DataFrame, n: int, navigation: bool, seen: bool) -> pd.DataFrame:
        """A row for each request and rank. A request with neither a user nor pages gets the population's."""
        if not 1 <= n <= MAX_RANKED:
            raise ValueError(f"n must be from 1 to {MAX_RANKED:,}, not {n}")
        columns = (
            requests[name].tolist() if name in requests else [None] * len(requests)
            for name in ("day", "user", "pages")
        )
        rows = []
        for request, (day, name, opened) in enumerate(zip(*columns, strict=True)):
            user = self.user_ids.get(name, len(self.user_ids))
            if not np.ndim(opened) and not pd.isna(opened):
                raise ValueError(f"pages must be a list of texts, such as {[str(opened)]}")
            page_ids = [self._page_id(str(page)) for page in opened] if np.ndim(opened) else []
            if page_ids and not seen:
                raise ValueError("seen=false is for a user's top pages, and does not go with pages")
            if page_ids:
                best = self._next_pages(user, page_ids, n, navigation)
            else:
                days = self._days(pd.Series([day])) if isinstance(day, str) else np.array([self.last_day + 1])
                best = self._top_pages(user, days, n, navigation, seen)
            known = user < len(self.user_ids), sum(page >= 0 for page in page_ids)
            for rank, (page, score) in enumerate(zip(best.pages, best.values, strict=True), 1):
                rows.append((request, rank, self.page_names[page], self.titles[page], score, *known))
        names = ["request", "rank", "page", "title", "score", "known_user", "known_pages"]
        recommendations = pd.DataFrame(rows, columns=names)
        # pandas would make NaN of a missing title, which is not JSON.
        return recommendations.assign(title=pd.Series([row[3] for row in rows], dtype=object))

    def _page_id(self, name: str) -> int:
        """−1 for an unknown page. A path may differ in its case, or in a last slash."""
        if name in self.page_ids or "/" not in name:
            return self.page_ids.get(name, -1)
        return self.path_ids.get(plain_path(name), -1)

    def _next_pages(self, user: int, page_ids: list[int], n: int, navigation: bool) -> Entries:
        steps = [page for index, page in enumerate(page_ids) if not index or page != page_ids[index - 1]]
        opened = np.array([(steps[::-1] + [NO_PAGE] * MAX_OPENED)[:MAX_OPENED]])
        own = slice(*self.views.indptr[user : user + 2])
        pages = self.views.indices[own].astype(np.int64)
        past = Entries(np.zeros_like(pages), pages, self.views.data[own])
        return self.next_page.top(opened, past, n, self.allowed[navigation], self.leading_next[navigation])[0]

    def _top_pages(self, user: int, day: np.ndarray, n: int, navigation: bool, seen: bool) -> Entries:
        (horizon,) = self._horizons(day)
        own = self.views.indices[slice(*self.views.indptr[user : user + 2])]
        pages = np.arange(len(self.pages))
        if len(pages) > MAX_PAGES_TO_RANK_ALL:
            topics = np.argsort(-self.current_mix[user] - self.taste[user])[:USER_TOPICS]
            leading = self.leading[horizon]
            near = (self.seeds[[user]] @ self.similarity).indices
            pages = np.unique(
                np.concatenate([own, near, leading[-1], leading[topics, : n + SPARE_PAGES].ravel()])
            )
        pages = pages[self.allowed[navigation][pages] & (seen | ~np.isin(pages, own))]
        scores = (
            self._probabilities(horizon, np.array([user]), day, np.zeros_like(pages), pages)
            if len(pages)
            else pages
        )
        return Entries(np.zeros_like(pages), pages, scores).best(n)[0]

    def _days(self, texts: pd.Series) -> np.ndarray:
        days = pd.to_datetime(texts.str.strip().str[:10], format="%Y-%m-%d").to_numpy("datetime64[D]")
        if not (days > self.last_day).all():
            raise ValueError(f"forecasts are for days after the model's last, {self.last_day}")
        return np.asarray(days)

    def _horizons(self, days: np.ndarray) -> np.ndarray:
        return (
            np.searchsorted(self.metadata["horizons"], (days - self.last_day).astype(int), side="right") - 1
        )

    def _score(self, model_input: pd.DataFrame) -> np.ndarray:
        """An unknown user gets the population's forecast, and an unknown page gets 0."""
        if model_input.empty:
            return np.empty(0)
        days = self._days(model_input["day"])
        user = self.users.get_indexer(model_input["user"])
        page = self.pages.get_indexer(model_input["page"])
        horizons = self._horizons(days)
        probabilities = np.zeros(len(page))
        for horizon in np.unique(horizons[page >= 0]):
            rows = np.flatnonzero((horizons == horizon) & (page >= 0))
            for batch in np.array_split(rows, 1 + len(rows) // BATCH_ROWS):
                keys = np.array([user[batch] % len(self.mobility), days[batch].astype(np.int64)])
                (users, day_numbers), row = np.unique(keys, axis=1, return_inverse=True)
                probabilities[batch] = self._probabilities(
                    horizon, users, day_numbers.astype("datetime64[D]"), row.ravel(), page[batch]
                )
        return probabilities

    def _probabilities(
        self, horizon: int, user: np.ndarray, days: np.ndarray, row: np.ndarray, page: np.ndarray
    ) -> np.ndarray:
        """The probability of each page, on the user's day that its `row` names. All are of one horizon."""
        weights = self.metadata["weights"][horizon]
        lifts = {name: by_horizon[horizon] for name, by_horizon in self.lifts.items()}
        history = self.histories[horizon][user]
        neighbours = self.seeds[user] @ self.similarity * weights["neighbours"]["shares"][0]
        for matrix in (history, neighbours):
            matrix.sum_duplicates()  # which sorts each row, for a quick search
        persistence = (1 - self.mobility[user]) ** (days - self.last_days[user]).astype(float)
        expected = self.taste[user] + persistence[:, None] * (self.current_mix[user] - self.taste[user])
        taste_weight, expected_weight = weights["topics"]["shares"]
        mixes = taste_weight * self.taste[user] + expected_weight * expected
        parts = {  # each user's number for the page, and their lifted sum over all pages
            "history": (history[row, page], history @ lifts["history"]),
            "topics": (
                np.einsum("nk,nk->n", mixes[row], self.topics[page]),
                mixes @ self.topic_sums[horizon],
            ),
            "neighbours": (neighbours[row, page], neighbours @ lifts["neighbours"]),
        }
        scores = self.base[horizon, page]
        mass = self.base_sums[horizon]
        for name, (values, totals) in parts.items():
            gates = (
                weights[name]["weight"]
                * (self.metadata["knees"][name] + totals) ** -weights[name]["saturation"]
            )
            scores = scores + gates[row] * values * lifts[name][page]
            mass = mass + gates * totals
        return np.asarray(scores / mass[row])


set_model(Forecast())
