"""`TopicModel`, the base of every estimator, with the methods that users call."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from topiclib.core.errors import InputError, TopiclibError
from topiclib.core.numerics.convergence import Callback
from topiclib.core.settings.windows import Window, check_window
from topiclib.corpus.data import CorpusData
from topiclib.corpus.local import validate_keys
from topiclib.corpus.lookup import positions
from topiclib.corpus.public import Corpus, data_of
from topiclib.engines.spark import session
from topiclib.files.opening import open_folder
from topiclib.fitted import saved, serving, tables
from topiclib.fitted.saved import Fitted
from topiclib.fitted.updates import updater
from topiclib.models import training
from topiclib.models.answers import Answers
from topiclib.models.base_estimator import BaseEstimator

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TopicModel(BaseEstimator, Answers):
    """The base of all estimators. Tables come as the corpus's kind of frame, and plots as matplotlib figures.

    The arguments decide the model. The engine, the cores and the order of rows do not.

    Args:
        n_topics: The number of topics, or "auto" to choose it by held-out prediction.
        seed: Seeds every random choice.
        max_iterations: A fit that has not converged by then stops with a `ConvergenceWarning`.
        tolerance: A fit has converged when its objective, a log probability per view, moves by less than
            tolerance × (1 + 100 r) in an iteration. r is the topics' free parameters per view, from 0 to 1,
            so on sparse data the threshold is up to 101 times wider. The classical baselines take r = 0.
    """

    def fit(self, corpus: Corpus, *, callback: Callback | None = None) -> Self:
        """Fits the model from scratch.

        Args:
            corpus: The counts to fit.
            callback: Called as `callback(iteration, objective)` after each iteration.

        Returns:
            The estimator itself.

        Example:
            >>> DriftModel(n_topics=2).fit(corpus).converged
            True
        """
        self._result = training.fit(self, data_of(corpus), callback)
        return self

    def update(self, corpus: Corpus) -> Self:
        """Advances the model over later days. If that fails, the model is as it was.

        Args:
            corpus: Counts of days after the model's last. New users and pages join. Topics keep their ids.

        Returns:
            The estimator itself.

        Example:
            >>> model.update(later).updates()["new_users"].tolist()
            [1]
        """
        self._result = updater.advance(self._fitted, self._fitted.factors(), data_of(corpus))
        return self

    def updates(self) -> Any:
        """Returns a row for each day since the fit: how well it was forecast, and whether a refit is due."""
        return self._fitted.table("updates").frame()

    def topics(self) -> Any:
        """Returns topic, page and probability. A first fit numbers its topics from 0, largest first."""
        return self._fitted.table("topics").frame()

    def mixes(self) -> Any:
        """Returns day, user, topic and weight, for each day on which the user was active.

        The weight may use the user's later days too. `expected` uses only the earlier ones, and `observed`
        only that day, and `pages` is the number of different pages opened on it.
        """
        return self._fitted.table("mixes").frame()

    def users(self) -> Any:
        """Returns user, active_days, and whatever else this kind of model knows of a user."""
        return self._fitted.table("users").frame()

    def labels(self) -> Any:
        """Returns topic, label, share, name, theme, navigation and stability.

        A name has up to four words, and a label names some of the topic's pages. From 15 topics on, like ones
        share a theme. `navigation` marks the topic of the pages that everybody passes through. `stability`
        says how often other seeds find the topic, from 0 to 1: below a half, do not rely on it.
        """
        return self._fitted.table("labels").frame()

    def trends(self, by: Window = "day") -> Any:
        """Returns day, topic, share and views: each topic's part of the traffic over time.

        Args:
            by: A window, such as "day", "month", "decade" or "3 days". A period is named by its first day.

        Example:
            >>> model.trends(by="month")["share"].sum().round(6).item()
            1.0
        """
        by = check_window("by", by)
        daily = self._fitted.table("trends")
        return daily.from_arrow(tables.trends_by(daily.arrow(), by)).frame()

    def transform(self, corpus: Corpus) -> Any:
        """Returns the `mixes` of other counts, from their own views alone and with no refit.

        Args:
            corpus: Counts of any users and days. Pages that the model lacks are ignored.

        Example:
            >>> model.transform(later)["user"].unique().tolist()
            ['c']
        """
        data = data_of(corpus)
        page_ids = self._page_ids(data)
        inference = self._fitted.factors().inference
        topic_ids = np.array(self._fitted.record.topic_ids)
        fading = self._fitted.fading if self._has_probabilities else None
        return tables.mixes(data.blocks(), inference, data.user_type, topic_ids, fading, page_ids).frame()

    def forecast(self, rows: Any) -> np.ndarray:
        """Returns P(page | user, day) for each row, as an array.

        Args:
            rows: A frame of day, user and page, with days after the model's last. An unknown user gets the
                population's forecast, and an unknown page gets 0.

        Example:
            >>> model.forecast(pd.DataFrame({"day": ["2025-03-03"], "user": "a", "page": "/unknown"}))
            array([0.])
        """
        keys = validate_keys(rows)
        users = self._names.stored_column(keys["user"], self._fitted.table("users"))
        keys = keys.set_column(keys.schema.get_field_index("user"), "user", users)
        pages = keys["page"].combine_chunks().dictionary_encode()
        stored = self._names.stored_pages(pages.dictionary.to_pylist(), self._fitted.page_names)
        stored_pages = pa.array(stored, pa.string()).take(pages.indices)
        keys = keys.set_column(keys.schema.get_field_index("page"), "page", stored_pages)
        return serving.probabilities(self._fitted, keys)

    @property
    def converged(self) -> bool:
        """Whether the fit stopped before `max_iterations`."""
        return self._fitted.record.converged

    @property
    def objectives(self) -> list[float]:
        """The objective after each iteration. Higher is better."""
        return list(self._fitted.record.objectives)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as JSON and Parquet, for `topiclib.load` to open.

        Args:
            path: A folder or URI that is new, empty, or holds a model to replace.

        Example:
            >>> model.save("model")
        """
        folder = open_folder(path, session.active)
        folder.check_exclusive()
        saved.write(self._fitted, folder)
        if self._fitted.lazily_from == str(folder):  # the files that it was loaded from may be gone
            self._result = saved.load_into_memory(saved.read(folder, self.users().sparkSession))

    def plot_topics(self, *, distinctive: bool = True) -> Figure:
        """Draws each topic's most distinctive pages or, with `distinctive=False`, its most frequent ones."""
        return self._plot("topics", distinctive)

    def plot_trends(self, by: Window | None = None) -> Figure:
        """Draws each topic's share `by` a window such as "week". By default the period suits the span."""
        return self._plot("trends", by)

    def plot_flow(self) -> Figure:
        """Draws returning users by their main topic in the first and the second half of their visits."""
        return self._plot("flow")

    def plot_user(self, user: str | int) -> Figure:
        """Draws one `user`'s main topics over time, with 80% bands where the model has them."""
        (name,) = self._names.known([str(user)], self._fitted.table("users"))
        return self._plot("user", name)

    def plot_convergence(self) -> Figure:
        """Draws the objective by iteration, and the scores by which the number of topics was chosen."""
        return self._plot("convergence")

    def __repr__(self) -> str:
        defaults = vars(type(self)())
        always_shown = ("n_topics", "seed")
        arguments = training.arguments_of(self).items()
        shown = [
            f"{name}={value!r}"
            for name, value in arguments
            if name in always_shown or value != defaults[name]
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _repr_html_(self) -> str | None:
        from topiclib.report.notebook import summary  # lazy only for start-up speed: it loads matplotlib

        return summary(self._result) if self._result else None

    def _page_ids(self, corpus: CorpusData) -> np.ndarray:
        """Maps another corpus's page ids to the model's, with −1 for a page that the model lacks."""
        page_ids = positions(corpus.page_names, self._fitted.page_names)
        if (page_ids < 0).all():
            raise InputError("the corpus has none of the model's pages")
        return page_ids

    def _plot(self, name: str, *arguments: Any) -> Figure:
        from topiclib.report.notebook import plot  # lazy only for start-up speed: it loads matplotlib

        return plot(self._fitted, name, *arguments)

    @property
    def _fitted(self) -> Fitted:
        if self._result is None:
            raise TopiclibError(f"{self!r} is not fitted yet: call fit(corpus) first")
        return self._result
