"""topiclib's forecast as an MLflow model: P(page | user, day) for rows of day, user and page.

This file is copied into each registered model, and imports nothing of topiclib. So a model loads with
MLflow's own dependencies, and no later release can change its answers.

    P ∝ history[page] + topics[page] · mix + base[page],    mix = taste + (1 − pace)^days (now − taste)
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


class Forecast(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        folder = Path(context.artifacts["forecast"])
        pages, users = pq.read_table(folder / "pages.parquet"), pq.read_table(folder / "profiles.parquet")
        about = json.loads((folder / "about.json").read_text())
        self.last_day, newcomer = np.datetime64(about["last_day"]), np.array(about["newcomer"])

        def flat(table: Any, name: str) -> np.ndarray:
            return np.array(table[name].combine_chunks().flatten())

        self.pages, self.users = pd.Index(pages["page"].to_pylist()), pd.Index(users["user"].to_pylist())
        self.topics, self.base = flat(pages, "topics").reshape(-1, len(newcomer)), np.array(pages["base"])
        # The last row of each is an unknown user's, whose position is −1.
        self.now, self.taste = (
            np.append(flat(users, name), newcomer).reshape(-1, len(newcomer)) for name in ("now", "taste")
        )
        self.pace = np.append(users["pace"], 0)
        self.last_days = np.append(np.array(users["last_day"], "datetime64[D]"), self.last_day)
        starts = np.cumsum(np.concatenate([[0], users["page_ids"].combine_chunks().value_lengths(), [0]]))
        entries = flat(users, "weights"), flat(users, "page_ids"), starts
        self.history = csr_array(entries, shape=(len(self.pace), len(self.base)))
        self.totals = self.history.sum(axis=1)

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
        user, page = self.users.get_indexer(model_input["user"]), self.pages.get_indexer(model_input["page"])
        carried = (1 - self.pace[user]) ** (days - self.last_days[user]).astype(float)
        mixes = self.taste[user] + carried[:, None] * (self.now[user] - self.taste[user])
        scores = self.history[user, page] + (mixes * self.topics[page]).sum(axis=1) + self.base[page]
        mass = self.totals[user] + mixes @ self.topics.sum(axis=0) + self.base.sum()
        return np.where(page >= 0, scores / mass, 0.0)


set_model(Forecast())
