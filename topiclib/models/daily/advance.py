"""The loop over later days. Each is forecast and then learned, so their split into calls does not matter."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from topiclib.corpus import Corpus
from topiclib.corpus.base import Size
from topiclib.corpus.blocks import PRUNED
from topiclib.dates import day_of
from topiclib.engines import Engine, Table
from topiclib.engines.base import Lazy
from topiclib.engines.local import LocalTable
from topiclib.errors import InputError
from topiclib.models import results, states, tables
from topiclib.models.daily import cohorts, health, reweighing
from topiclib.models.daily.admission import Admission
from topiclib.models.daily.cohorts import Cohort, Foresight
from topiclib.models.daily.learner import Learner, Sums, Today
from topiclib.models.forecast.serving import Pages
from topiclib.models.saved import Fitted

TOPICS_PER_BLOCK = 50  # a state grows with the topics, so more of them need smaller blocks

Progress = Callable[[dt.date], None]


def foresight(fitted: Fitted, later: Corpus) -> Foresight:
    """Of all the corpus's days, with nothing learned from any."""
    pages, work = Pages.of(fitted), _cohorts(fitted, later)
    page_ids = tables.positions(later._vocabulary.pages, pages.names)
    found = work.sum(partial(cohorts.foresight, pages=pages, page_ids=page_ids))
    work.release()
    return found


def advance(fitted: Fitted, learner: Learner, later: Corpus, progress: Progress) -> Fitted:
    """`fitted` is left as it is, so a failure loses nothing."""
    run, (first, last) = _Run(fitted, learner, later), later._day_numbers
    (documents,) = run.work.sum(partial(cohorts.days, first=first, last=last))
    for day in (first + np.flatnonzero(documents)).tolist():
        progress(day_of(day))
        run.take(day)
    return run.result()


@dataclass(frozen=True)
class _Day:
    work: Engine[Cohort]
    page_ids: np.ndarray
    number: int
    documents: int
    views: np.ndarray
    visits: np.ndarray

    def sum(self, task: Callable[[Today], Sums]) -> Sums:
        return self.work.sum(partial(cohorts.on_day, task=task, day=self.number, page_ids=self.page_ids))


class _Run:
    def __init__(self, fitted: Fitted, learner: Learner, later: Corpus) -> None:
        record = fitted.record
        self.start, self.learner, self.later = fitted, learner, later
        self.pages, self.work = Pages.of(fitted), _cohorts(fitted, later)
        self.offered = _as_type(later._vocabulary.pages, self.pages.names.type, "pages")
        self.page_ids = tables.positions(self.offered, self.pages.names)
        self.admission = Admission(record.min_users, record.max_pages, fitted.table("waiting").arrow())
        self.size = np.array([record.corpus[name] for name in Size._fields])
        self.topic_views = np.array(record.topic_shares) * record.corpus["views"]
        self.pruned_views = record.corpus["pruned_views"] + later._pruned_views
        self.health: list[dict[str, Any]] = fitted.table("updates").arrow().to_pylist()
        self.curvature = np.array(record.curvature)
        self.trends: dict[int, np.ndarray] = {}

    def take(self, number: int) -> None:
        pages, record = self.pages, self.start.record
        foreseen = self.work.sum(partial(cohorts.foresight, pages=pages, page_ids=self.page_ids, day=number))
        slopes = partial(reweighing.slopes, pages=pages)
        found = self.work.sum(partial(cohorts.on_day, task=slopes, day=number, page_ids=self.page_ids))
        weights, self.curvature = reweighing.stepped(pages.weights, self.curvature, found)
        day, joining = self._open(number)
        self.learner = self.learner.after(day)
        names = pa.concat_arrays([pages.names, self.offered.take(joining)])
        ranker = self.learner.factors(self.topic_views, names).ranker
        stepping = cohorts.Stepping(
            number,
            self.page_ids,
            self.learner.stepper,
            ranker,
            pages.weights.half_life,
            np.array(record.topic_ids),
        )
        self.work, done = self.work.map(stepping), self.work
        done.release()
        self.trends[number], size = self.work.sum(cohorts.growth)
        self.topic_views, self.size = self.topic_views + self.trends[number], self.size + size
        self.pruned_views += round(foreseen.views - day.views.sum())
        popularity = pages.popularity.after(number + 1 - pages.cut, day.views, day.visits)
        self.pages = Pages(names, ranker.topics, popularity, weights, number + 1)
        views, known = foreseen.views, foreseen.known_views
        self.health = health.with_day(
            self.health,
            day_of(number),
            record.origin.views,
            views=round(views),
            new_users=int(size[0]),
            new_pages=len(joining),
            perplexity=float(np.exp(-foreseen.log_probability / known)) if known else None,
            popularity_perplexity=float(np.exp(-foreseen.by_popularity / known)) if known else None,
            unknown_share=float(1 - known / views),
            unfitted_share=float(1 - day.views[: record.origin.pages].sum() / views),
        )

    def _open(self, number: int) -> tuple[_Day, np.ndarray]:
        """The day, once its new pages have been admitted, and their positions among those offered."""
        held = len(self.pages.names)
        arrived = self.work.sum(partial(cohorts.arrivals, day=number, n_pages=len(self.offered)))
        unknown = np.flatnonzero((self.page_ids == PRUNED) & (arrived.visits > 0))
        chosen, self.admission = self.admission.of_day(
            self.offered.take(unknown), arrived.visits[unknown], held
        )
        self.page_ids = self.page_ids.copy()  # a task that may be run again still holds the old ones
        self.page_ids[unknown[chosen]] = held + np.arange(len(chosen))
        known = self.page_ids != PRUNED
        views, visits = (
            np.bincount(self.page_ids[known], values[known], held + len(chosen)).astype(np.float64)
            for values in (arrived.views, arrived.visits)
        )
        return _Day(self.work, self.page_ids, number, arrived.documents, views, visits), unknown[chosen]

    def result(self) -> Fitted:
        start, work, names, ids = (
            self.start,
            self.work,
            self.pages.names,
            np.array(self.start.record.topic_ids),
        )
        factors = self.learner.factors(self.topic_views / self.topic_views.sum(), names)
        old, pages = start.table("states"), self.pages
        user_type, columns = old.schema.field("user").type, factors.mixer.user_columns
        new = work.table(cohorts.state_rows, states.schema(user_type, columns)).over(old)
        days = tables.trend_rows(np.array(list(self.trends)), np.array(list(self.trends.values())))
        earlier = start.table("trends").arrow().cast(days.schema)
        titles = tables.titles(start.table("parameters").arrow()) | self.later._titles
        made: dict[str, Table | Lazy] = {
            **results.page_tables(factors, names, titles, ids, work),
            "trends": work.small_table(pa.concat_tables([earlier, tables.renumbered(days, ids)])),
            "users": new.select(["user", "active_days", *columns]),
            "states": new,
            "pages": Lazy(lambda: LocalTable.of(pages.to_table())),
            "weights": LocalTable.of(pa.Table.from_pylist([pages.weights._asdict()])),
            "waiting": LocalTable.of(self.admission.waiting),
            "updates": work.small_table(pa.Table.from_pylist(self.health, health.SCHEMA)),
        }
        size = dict(zip(Size._fields, self.size.tolist(), strict=True))
        changes = {
            "corpus": {"pages": len(names), "pruned_views": self.pruned_views, **size},
            "last_day": self.later._days[1],
            "topic_shares": factors.shares.tolist(),
            "learned": factors.learned,
            "curvature": self.curvature.tolist(),
        }
        mixes = work.table(cohorts.mix_rows, tables.mix_schema(user_type, factors.mixer.mix_columns))
        return Fitted(start.record.model_copy(update=changes), made, (*start.mixes, mixes))


def _cohorts(fitted: Fitted, later: Corpus) -> Engine[Cohort]:
    known, record = fitted.table("states"), fitted.record
    if later._days[0] <= record.last_day:
        raise InputError(
            f"the model has seen the days up to {record.last_day}, and this corpus starts on "
            f"{later._days[0]}: give it later days alone, or fit again"
        )
    _as_type(pa.array([], later._user_type), known.schema.field("user").type, "users")
    n_blocks = later._partitions * math.ceil(len(record.topic_ids) / TOPICS_PER_BLOCK)
    return later._table.by_user(known, partial(Cohort.of, newcomer=record.newcomer), n_blocks)


def _as_type(names: pa.Array, kind: pa.DataType, what: str) -> pa.Array:
    """Text holds any number, but a number would lose the zeros of "007"."""
    if pa.types.is_integer(kind) and not pa.types.is_integer(names.type):
        raise InputError(f"the model's {what} are whole numbers, and this corpus's are text")
    return names.cast(kind)
