"""What every estimator shares: its arguments, its tables, and saving."""

from __future__ import annotations

import datetime as dt
import inspect
import os
import warnings
from abc import abstractmethod
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from topiclib.corpus import Corpus
from topiclib.corpus.layout import Window
from topiclib.corpus.local import checked_days, checked_keys
from topiclib.dates import day_number
from topiclib.engines import Table
from topiclib.errors import ConvergenceWarning, InputError, TopiclibError
from topiclib.folders import open_folder
from topiclib.models import choice, saved, tables
from topiclib.models.checks import (
    MAX_TOPIC_PAGES,
    capacity,
    check_capacity,
    check_corpus,
    check_limits,
    one_of,
    whole,
)
from topiclib.models.convergence import Callback, Checkpoint, Monitor
from topiclib.models.daily import advance
from topiclib.models.daily.learner import Learner
from topiclib.models.display import Displayed
from topiclib.models.forecast import serving
from topiclib.models.identity import Lineage, Traits
from topiclib.models.mixer import Columns, Mixer
from topiclib.models.results import Factors, tables_of
from topiclib.models.saved import Fitted, Origin, Record
from topiclib.settings import MAX_PAGES

MAX_RECOMMENDED = 1_000


class TopicModel(Displayed):
    """`n_topics` and `seed` decide the model; the engine, the cores and the order of rows do not.

    A fit stops when its objective, a log probability per view, moves by less than `tolerance` an
    iteration, or with a ConvergenceWarning at `max_iterations`.
    """

    kind: ClassVar[str]
    _has_probabilities: ClassVar[bool] = True  # and with them mixes, forecasts and updates
    _sums: ClassVar[int] = 1  # the most (pages, topics) matrices that a pass returns

    def __init__(
        self,
        n_topics: int | Literal["auto"] = "auto",
        seed: int = 0,
        *,
        max_iterations: int = 200,
        tolerance: float = 1e-4,
    ) -> None:
        self.n_topics = n_topics if n_topics == "auto" else whole("n_topics", n_topics, least=1)
        self.seed = whole("seed", seed, least=0)
        self.max_iterations = whole("max_iterations", max_iterations, least=1)
        if not (isinstance(tolerance, Real) and tolerance >= 0):
            raise InputError(f"tolerance must be a number of 0 or more, not {tolerance!r}")
        self.tolerance: float = float(tolerance)
        self._result: Fitted | None = None
        self._lineage: Lineage | None = None  # whose ids a fit's topics take
        self._checkpoint: Checkpoint | None = None

    def __repr__(self) -> str:
        defaults, arguments = vars(type(self)()), self._arguments()
        shown = (
            name for name in arguments if name in ("n_topics", "seed") or arguments[name] != defaults[name]
        )
        return f"{type(self).__name__}({', '.join(f'{name}={arguments[name]!r}' for name in shown)})"

    def fit(self, corpus: Corpus, *, callback: Callback | None = None) -> Self:
        """Fits from scratch. `callback(iteration, objective)` is called after each iteration."""
        check_corpus(corpus)
        if isinstance(self.n_topics, int):
            check_limits(corpus, self.n_topics)
        corpus = corpus._with_readers_pages
        if isinstance(self.n_topics, int):
            n_topics, curve = self.n_topics, dict[int, float]()
        else:
            n_topics, curve = self._choose(corpus, capacity(corpus))
        check_capacity(corpus, n_topics, self._sums)
        monitor = Monitor(self.max_iterations, self.tolerance, callback, self._checkpoint)
        factors = self._fit(corpus, n_topics, monitor)
        pages, ids, match = corpus._vocabulary.pages, list(range(n_topics)), None
        if self._lineage:
            ids, match = self._lineage.inherited_by(Traits.of(pages, factors.mixer.topics, factors.shares))
        made = tables_of(factors, corpus, np.array(ids))
        mixes = made.pop("mixes")
        record = Record(
            kind=self.kind,
            arguments=self._arguments(),
            corpus={
                "pages": len(pages),
                "pruned_views": corpus._pruned_views,
                **corpus._size._asdict(),
            },
            first_day=corpus._days[0],
            last_day=corpus._days[1],
            objectives=monitor.objectives,
            converged=monitor.converged,
            topic_ids=ids,
            topic_shares=factors.shares.tolist(),
            topic_curve=curve,
            learned=factors.learned,
            match=match,
            origin=Origin(
                last_day=corpus._days[1],
                pages=len(pages),
                views=corpus._size.views,
                shares=factors.shares.tolist(),
                bounds=corpus._readers._survey.bounds,
            ),
            min_users=corpus._pruning.min_users,
            max_pages=min(corpus._pruning.max_pages or MAX_PAGES, MAX_TOPIC_PAGES // n_topics),
            tables=[*made, "mixes"],
        )
        self._result = Fitted(record, made, (mixes,), ranker=factors.ranker)
        if not monitor.converged:
            message = f"the fit stopped at its cap of {self.max_iterations} iterations before it converged"
            warnings.warn(f"{message}; raise max_iterations", ConvergenceWarning, stacklevel=2)
        return self

    def update(self, corpus: Corpus) -> Self:
        """Advances over a corpus of later days, without the earlier ones. New users and pages join.

        Topics keep their ids. If it fails, the model is as it was.
        """
        check_corpus(corpus)
        self._update(corpus, lambda _: None)
        return self

    def updates(self) -> Any:
        """A row for each day since the fit: how well it was forecast, and whether a refit is due."""
        return self._table("updates").frame()

    def topics(self) -> Any:
        """topic, page, probability. A first fit numbers its topics from 0, largest first."""
        return self._table("topics").frame()

    def mixes(self) -> Any:
        """day, user, topic, weight, for each day on which the user was active."""
        return self._table("mixes").frame()

    def users(self) -> Any:
        """user, active_days, and what else the model knows of a user."""
        return self._table("users").frame()

    def labels(self) -> Any:
        """topic, label, share. A label names the topic's most distinctive pages, by title if any."""
        return self._table("labels").frame()

    def trends(self, by: Window = "day") -> Any:
        """day, topic, share, views. A week, month or year is named by its first day."""
        one_of("by", by, get_args(Window))
        daily = self._table("trends")
        return daily.like(tables.trends_by(daily.arrow(), by)).frame()

    def transform(self, corpus: Corpus) -> Any:
        """The `mixes` of another corpus, from its own views alone. Pages that the model lacks are ignored."""
        check_corpus(corpus)
        parameters = self._table("parameters").arrow()
        page_ids = tables.positions(corpus._vocabulary.pages, parameters["page"].combine_chunks())
        if (page_ids < 0).all():
            raise InputError("the corpus has none of the model's pages")
        mixer = self._mixer(tables.matrices(parameters))
        ids = np.array(self._fitted.record.topic_ids)
        return tables.mixes(corpus._blocks(), mixer, corpus._user_type, ids, page_ids).frame()

    def forecast(self, rows: Any) -> np.ndarray:
        """P(page | user, day) for each row of a frame, for days after the fit.

        An unknown user gets the population's forecast, and an unknown page gets 0.
        """
        pages, keys = serving.Pages.of(self._fitted), checked_keys(rows)
        if not len(keys):
            return np.empty(0)
        self._later_day(pc.min(keys["day"]).as_py())
        return serving.probabilities(keys, pages, self._table("states"), self._fitted.record.newcomer)

    def recommend(self, n: int = 10, *, seen: bool = True, day: dt.date | str | None = None) -> Any:
        """user, rank, page, probability: each user's `n` likeliest pages, by default for the next day.

        With seen=False, pages that the user has already opened are left out.
        """
        return self._recommendations(n, seen, day).frame()

    @property
    def converged(self) -> bool:
        return self._fitted.record.converged

    @property
    def objectives(self) -> list[float]:
        """The objective after each iteration. Higher is better."""
        return list(self._fitted.record.objectives)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON and Parquet into a folder that is new, empty, or holds a model to replace."""
        folder = open_folder(path)
        saved.write(self._fitted, folder)
        if self._fitted.lazily_from == str(folder):  # the files that it was loaded from may be gone
            self._result = saved.detached(saved.read(folder, self._table("users").frame().sparkSession))

    @abstractmethod
    def _fit(self, corpus: Corpus, n_topics: int, monitor: Monitor) -> Factors: ...

    @abstractmethod
    def _mixer(self, parameters: Columns) -> Mixer:
        """From the fit's `parameters`, and what the record holds."""

    def _learner(self, parameters: Columns) -> Learner:
        """Likewise. Every kind with forecasts has one."""
        raise NotImplementedError

    def _current_learner(self) -> Learner:
        self._fitted.record.require("updates")
        return self._learner(tables.matrices(self._table("parameters").arrow()))

    def _update(self, corpus: Corpus, progress: advance.Progress) -> None:
        updated = advance.advance(self._fitted, self._current_learner(), corpus, progress)
        self._result = updated._replace(lazily_from=self._fitted.lazily_from)

    def _traits(self) -> Traits:
        parameters = self._table("parameters").arrow()
        topics, shares = self._mixer(tables.matrices(parameters)).topics, self._fitted.record.topic_shares
        return Traits.of(parameters["page"].combine_chunks(), topics, np.array(shares))

    def _choose(self, corpus: Corpus, most: int) -> choice.Choice:
        return choice.choose(corpus._bounded, self.seed, most, pool_days=False)

    def _table(self, name: str) -> Table:
        return self._fitted.table(name)

    def _recommendations(
        self, n: int, seen: bool, day: dt.date | str | None, states: Table | None = None
    ) -> Table:
        if whole("n", n, least=1) > MAX_RECOMMENDED:
            raise InputError(f"{n:,} pages for each user is past the limit of {MAX_RECOMMENDED:,}")
        pages, states = serving.Pages.of(self._fitted), states or self._table("states")
        task = partial(serving.recommend, pages=pages, day=self._later_day(day), n=n, seen=seen)
        return states.map(
            task, serving.recommendation_schema(states.schema.field("user").type, pages.names.type)
        )

    def _later_day(self, day: dt.date | str | None) -> int:
        last = self._fitted.record.last_day
        if day is None:
            return day_number(last) + 1
        try:
            date = checked_days(pd.Series([day]))[0].as_py()
        except InputError:
            raise InputError(f"the day to forecast must be a date such as {last}, not {day!r}") from None
        if date <= last:
            raise InputError(f"forecasts are for days after the fit's last, {last}, and not for {date}")
        return day_number(date)

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    @property
    def _fitted(self) -> Fitted:
        if self._result is None:
            raise TopiclibError(f"{self!r} is not fitted yet: call fit(corpus) first")
        return self._result
