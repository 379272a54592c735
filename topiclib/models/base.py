"""What every estimator shares: its arguments, its tables, and saving."""

from __future__ import annotations

import os
import warnings
from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from topiclib.corpus import Corpus
from topiclib.engines import Table
from topiclib.errors import ConvergenceWarning, InputError, TopiclibError
from topiclib.files import open_folder
from topiclib.models import saved, tables
from topiclib.models.convergence import Callback, Monitor
from topiclib.models.saved import Fitted, Record

MAX_TOPIC_PAGES = 100_000_000  # a pass sends this many float64 sums back from each block


class Factors(NamedTuple):
    """What a fit loop hands back, with its topics in their final order."""

    topics: np.ndarray  # (pages, topics), columns sum to one
    topic_views: np.ndarray  # (topics,) expected views
    mixes: Table
    users: Table
    learned: dict[str, Any]  # the model's other parameters, as JSON values


class TopicModel(ABC):
    """`n_topics` and `seed` decide the model; the engine, the cores and the order of rows do not.

    A fit stops when its objective, a log probability per view, moves by less than `tolerance` an
    iteration, or with a ConvergenceWarning at `max_iterations`.
    """

    kind: ClassVar[str]

    def __init__(
        self, n_topics: int = 10, seed: int = 0, *, max_iterations: int = 200, tolerance: float = 1e-4
    ) -> None:
        self.n_topics = _whole("n_topics", n_topics, least=1)
        self.seed = _whole("seed", seed, least=0)
        self.max_iterations = _whole("max_iterations", max_iterations, least=1)
        if not (isinstance(tolerance, Real) and tolerance >= 0):
            raise InputError(f"tolerance must be a number of 0 or more, not {tolerance!r}")
        self.tolerance: float = float(tolerance)
        self._result: Fitted | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_topics={self.n_topics}, seed={self.seed})"

    def fit(self, corpus: Corpus, *, callback: Callback | None = None) -> Self:
        """Fits from scratch. `callback(iteration, objective)` is called after each iteration."""
        if not isinstance(corpus, Corpus):
            raise InputError(f"fit takes a Corpus, not {type(corpus).__name__}: use Corpus.from_frame")
        _check_capacity(corpus, self.n_topics)
        monitor = Monitor(self.max_iterations, self.tolerance, callback)
        factors = self._fit(corpus, monitor)
        record = Record(
            kind=self.kind,
            arguments=self._arguments(),
            corpus={
                "pages": len(factors.topics),
                "pruned_views": corpus._pruned_views,
                **corpus._size._asdict(),
            },
            first_day=corpus._days[0],
            last_day=corpus._days[1],
            objectives=monitor.objectives,
            converged=monitor.converged,
            topic_shares=(factors.topic_views / factors.topic_views.sum()).tolist(),
            learned=factors.learned,
        )
        topics = corpus._blocks().small_table(tables.topics(factors.topics, corpus._vocabulary.pages))
        self._result = Fitted(record, {"topics": topics, "mixes": factors.mixes, "users": factors.users})
        if not monitor.converged:
            message = f"the fit stopped at its cap of {self.max_iterations} iterations before it converged"
            warnings.warn(f"{message}; raise max_iterations", ConvergenceWarning, stacklevel=2)
        return self

    def topics(self) -> Any:
        """topic, page, probability. Topics are numbered from 0, largest first."""
        return self._fitted.tables["topics"].frame()

    def mixes(self) -> Any:
        """day, user, topic, weight, for each day on which the user was active."""
        return self._fitted.tables["mixes"].frame()

    def users(self) -> Any:
        """user, active_days, and what else the model knows of a user."""
        return self._fitted.tables["users"].frame()

    @property
    def converged(self) -> bool:
        return self._fitted.record.converged

    @property
    def objectives(self) -> list[float]:
        """The objective after each iteration. Higher is better."""
        return list(self._fitted.record.objectives)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON and Parquet into a folder that is new, empty, or holds a model to replace."""
        saved.write(self._fitted, open_folder(path))

    @abstractmethod
    def _fit(self, corpus: Corpus, monitor: Monitor) -> Factors: ...

    def _arguments(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def _fitted(self) -> Fitted:
        if self._result is None:
            raise TopiclibError(f"{self!r} is not fitted yet: call fit(corpus) first")
        return self._result


def largest_first(page_counts: np.ndarray) -> np.ndarray:
    """The order of topics by views. Shares equal to rounding error keep their order, on any engine."""
    return np.argsort(-(page_counts.sum(axis=0) / page_counts.sum()).round(6), kind="stable")


def _whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}")
    return int(value)


def _check_capacity(corpus: Corpus, n_topics: int) -> None:
    pages, documents = len(corpus._vocabulary.pages), corpus._size.documents - corpus._size.empty_documents
    if n_topics > min(pages, documents):
        advice = ", or lower vocabulary.min_users to keep more pages" if corpus._pruned_views else ""
        raise InputError(
            f"{n_topics:,} topics are more than the data can hold "
            f"(pages: {pages:,}, user-days: {documents:,}): "
            f"ask for {min(pages, documents):,} or fewer{advice}"
        )
    if n_topics * pages > MAX_TOPIC_PAGES:
        raise InputError(
            f"{n_topics:,} topics × {pages:,} pages is past the limit of {MAX_TOPIC_PAGES:,}: "
            "ask for fewer topics, or prune the vocabulary"
        )
