"""topiclib's forecast as an MLflow model: P(page | user, day) for rows of day, user and page.

This file is copied into each registered model, and imports nothing of topiclib. So a model loads with
MLflow's own dependencies, and no later release can change its answers.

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

BATCH_ROWS = 10_000


def as_matrix(table: Any, name: str, width: int) -> np.ndarray:
    """A column of lists as a float64 matrix with `width` columns."""
    return np.array(table[name].combine_chunks().flatten(), np.float64).reshape(-1, width)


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

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: Any = None
    ) -> np.ndarray:
        """An unknown user gets the population's forecast, and an unknown page gets 0."""
        if model_input.empty:
            return np.empty(0)
        days = pd.to_datetime(model_input["day"].str.strip().str[:10], format="%Y-%m-%d")
        days = days.to_numpy("datetime64[D]")
        if not (days > self.last_day).all():
            raise ValueError(f"forecasts are for days after the model's last, {self.last_day}")
        user = self.users.get_indexer(model_input["user"])
        page = self.pages.get_indexer(model_input["page"])
        horizons = (
            np.searchsorted(self.metadata["horizons"], (days - self.last_day).astype(int), side="right") - 1
        )
        probabilities = np.zeros(len(page))
        for horizon in np.unique(horizons[page >= 0]):
            rows = np.flatnonzero((horizons == horizon) & (page >= 0))
            for batch in np.array_split(rows, 1 + len(rows) // BATCH_ROWS):
                probabilities[batch] = self._probabilities(
                    horizon, user[batch] % len(self.mobility), days[batch], page[batch]
                )
        return probabilities

    def _probabilities(
        self, horizon: int, user: np.ndarray, days: np.ndarray, page: np.ndarray
    ) -> np.ndarray:
        """The probability of each row's page. All rows are of one horizon."""
        weights = self.metadata["weights"][horizon]
        lifts = {name: by_horizon[horizon] for name, by_horizon in self.lifts.items()}
        distinct, row = np.unique(user, return_inverse=True)
        history = self.histories[horizon][distinct]
        neighbours = self.seeds[distinct] @ self.similarity * weights["neighbours"]["shares"][0]
        persistence = (1 - self.mobility[user]) ** (days - self.last_days[user]).astype(float)
        expected = self.taste[user] + persistence[:, None] * (self.current_mix[user] - self.taste[user])
        taste_weight, expected_weight = weights["topics"]["shares"]
        mixes = taste_weight * self.taste[user] + expected_weight * expected
        parts = {  # each user's number for the page, and their lifted sum over all pages
            "history": (history[row, page], (history @ lifts["history"])[row]),
            "topics": ((mixes * self.topics[page]).sum(axis=1), mixes @ (lifts["topics"] @ self.topics)),
            "neighbours": (neighbours[row, page], (neighbours @ lifts["neighbours"])[row]),
        }
        scores = self.base[horizon, page]
        mass = self.base[horizon].sum()
        for name, (values, totals) in parts.items():
            gates = (
                weights[name]["weight"]
                * (self.metadata["knees"][name] + totals) ** -weights[name]["saturation"]
            )
            scores = scores + gates * values * lifts[name][page]
            mass = mass + gates * totals
        return scores / mass


set_model(Forecast())
