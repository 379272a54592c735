"""The loop over later days. Each is forecast and then learned, so their split into calls does not matter."""

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from topiclib.core.catalogue import UPDATES
from topiclib.core.errors import InputError
from topiclib.corpus import page_table
from topiclib.corpus.blocks import PRUNED
from topiclib.corpus.bounds import DailyBounds
from topiclib.corpus.data import CorpusData, Size
from topiclib.corpus.dates import day_number, day_of
from topiclib.corpus.lookup import positions
from topiclib.corpus.sampling import hash_names
from topiclib.engines import Blocks
from topiclib.fitted import tables
from topiclib.fitted.assembly import ForecastParts, assemble
from topiclib.fitted.saved import ChangedStates, Fitted
from topiclib.fitted.serving import ForecastModel
from topiclib.fitted.updates import cohorts, health, sample, surges
from topiclib.fitted.updates.admission import Admission
from topiclib.fitted.updates.cohorts import Cohort, ForecastScore
from topiclib.inference import states
from topiclib.inference.forecast.site import SiteState
from topiclib.inference.interface import DayBlock, Factors

Sums = TypeVar("Sums")
TOPICS_PER_BLOCK = 50  # a state grows with the topics, so more of them need smaller blocks
TRACE = 1e-6  # of a view, for a new page whose views were all thinned away

Progress = Callable[[dt.date], None]
Result = TypeVar("Result")


def score_forecast(fitted: Fitted, later: CorpusData) -> ForecastScore:
    """Scores the model's forecast of all the corpus's days, with nothing learned from any."""
    pages = ForecastModel.of(fitted)
    work = _cohorts(fitted, later)
    page_ids = positions(later.page_names, pages.names)
    bounds = fitted.record.origin.bounds
    found = work.sum(partial(cohorts.score_forecast, pages=pages, page_ids=page_ids, bounds=bounds))
    work.release()
    return found


def advance(
    fitted: Fitted, factors: Factors, later: CorpusData, progress: Progress = lambda _: None
) -> Fitted:
    """The model after the corpus's days. `fitted` is left as it is, so a failure loses nothing."""
    fitted.record.require("updates")
    run = OnlineUpdater(fitted, factors, later)
    for day in run.days:
        progress(day_of(day))
        run.open(day)
        run.learn(day)
    return run.result()


@dataclass
class OpenDay:
    """A day whose new pages have been admitted."""

    work: Blocks[Cohort]
    page_ids: np.ndarray
    number: int
    documents: int
    views: np.ndarray
    visits: np.ndarray
    sampled: float  # the share of its users that `gather` takes

    def sum(self, task: Callable[[DayBlock], Sums]) -> Sums:
        return self.work.sum(partial(cohorts.on_day, task=task, page_ids=self.page_ids))

    def sum_by_page(self, task: Callable[[DayBlock, np.ndarray], Sums], matrix: np.ndarray) -> Sums:
        return self.work.sum_by_page(task, matrix, partial(cohorts.today, page_ids=self.page_ids))

    def gather(self, finish: Callable[[list[sample.Pick]], Result]) -> Result:
        return self.work.gather(partial(cohorts.pick, page_ids=self.page_ids, fraction=self.sampled), finish)


class OnlineUpdater:
    """A model on its way over a corpus's days. Each is first opened, and then learned."""

    def __init__(self, fitted: Fitted, factors: Factors, later: CorpusData) -> None:
        record = fitted.record
        self.start = fitted
        self.factors = factors
        self.later = later
        self.pages = ForecastModel.of(fitted)
        self.work = _cohorts(fitted, later)
        self.offered = _as_type(later.page_names, self.pages.names.type, "pages")
        self.page_ids = positions(self.offered, self.pages.names)
        self.page_keys = (hash_names(self.offered) >> np.uint64(32)).astype(np.int64)
        self.admission = Admission(record.min_users, record.max_pages, fitted.table("waiting").arrow())
        self.size = np.array([record.corpus[name] for name in Size._fields])
        self.topic_views = np.array(record.topic_shares) * record.corpus["views"]
        self.pruned_views = record.corpus["pruned_views"] + later.pruned_views
        self.health: list[dict[str, Any]] = fitted.table("updates").arrow().sort_by("day").to_pylist()
        self.fitted_visits = fitted.table("fitted_visits").arrow()
        self.fading = fitted.fading
        self.trends: dict[int, np.ndarray] = {}

    @property
    def days(self) -> list[int]:
        """The corpus's days that have views."""
        first, last = self.later.day_numbers
        if first == last:
            return [first]
        documents = self.work.sum(partial(cohorts.days, first=first, last=last))
        return (first + np.flatnonzero(documents)).tolist()

    def open(self, number: int) -> None:
        record = self.start.record
        before = day_number(record.first_day) - 1
        allowance = DailyBounds(
            record.origin.bounds, day_number(record.origin.last_day) - before, number - before
        )
        self._map(cohorts.Opening(number, self.page_ids, self.page_keys, allowance, self.factors.recall))

    def learn(self, number: int, beside: Callable[[OpenDay], None] = lambda _: None) -> None:
        """`beside` may learn more from the day, while the model is still as it was on its eve."""
        pages = self.pages
        site = self.pages.site
        record = self.start.record
        scored = self.work.sum(partial(cohorts.score_day, pages=pages, page_ids=self.page_ids))
        arrived = self.work.sum(partial(cohorts.arrivals, n_pages=len(self.offered)))
        day, joining = self._admit(number, arrived)
        beside(day)
        names = pa.concat_arrays([pages.names, self.offered.take(joining)])
        learned, neighbours = day.gather(
            partial(sample.learn, site=site, learned=pages.learned, n_pages=len(names), fraction=day.sampled)
        )
        self.factors = self.factors.update(day)
        inference = self.factors.forecast_inference
        ids = np.array(record.topic_ids)
        self._map(
            cohorts.Stepping(
                self.page_ids,
                self.factors.step,
                inference,
                site.scales.history,
                record.origin.bounds,
                ids,
                self.fading,
            )
        )
        self.trends[number], size = self.work.sum(cohorts.growth)
        self.topic_views = self.topic_views + self.trends[number]
        self.size = self.size + size
        self.pruned_views += round(arrived.all_views[self.page_ids == PRUNED].sum())
        popularity = site.popularity.update(number + 1 - site.cut, day.views, day.visits, site.scales)
        self.pages = ForecastModel(
            names, SiteState(inference.topics, popularity, neighbours, site.scales, number + 1), learned
        )
        views = max(scored.views, 1)
        known = scored.known_views
        self.health = health.with_day(
            self.health,
            day_of(number),
            record.origin.views,
            views=round(arrived.all_views.sum()),
            counted_views=round(scored.views),
            new_users=int(size[0]),
            new_pages=len(joining),
            perplexity=float(np.exp(-scored.log_probability / known)) if known else None,
            popularity_perplexity=float(np.exp(-scored.by_popularity / known)) if known else None,
            unknown_share=float((scored.views - known) / views),
            surge_share=surges.share(
                self.fitted_visits, self.pages.site, number - day_number(record.origin.last_day)
            ),
            unfitted_share=float((scored.views - day.views[: record.origin.pages].sum()) / views),
        )

    def _map(self, task: Callable[[Cohort], Cohort]) -> None:
        done = self.work
        self.work = done.map(task)
        done.release()

    def _admit(self, number: int, arrived: cohorts.Arrivals) -> tuple[OpenDay, np.ndarray]:
        """The day, and the positions of its new pages among those offered."""
        held = len(self.pages.names)
        unknown = np.flatnonzero((self.page_ids == PRUNED) & (arrived.all_visits > 0))
        users = arrived.all_visits[unknown]
        readers = self._readers(unknown[users < self.admission.min_users])
        chosen, self.admission = self.admission.of_day(self.offered.take(unknown), users, readers, held)
        self.page_ids = self.page_ids.copy()  # a task that may be run again still holds the old ones
        self.page_ids[unknown[chosen]] = held + np.arange(len(chosen))
        known = self.page_ids != PRUNED
        views, visits = (
            np.bincount(self.page_ids[known], values[known], held + len(chosen)).astype(np.float64)
            for values in (arrived.views, arrived.visits)
        )
        for values in (views, visits):
            values[held:] = np.maximum(values[held:], TRACE)
        day = OpenDay(
            self.work, self.page_ids, number, arrived.documents, views, visits, sample.fraction(arrived)
        )
        return day, unknown[chosen]

    def _readers(self, pages: np.ndarray) -> pa.Table:
        """The marks of the day's users of some pages, each of which has only a few."""
        found = np.empty((2, 0), np.int64)
        if len(pages):
            found = self.work.gather(partial(cohorts.readers, pages=pages), np.hstack)
        return tables.waiting(self.offered.take(found[0]), found[1])

    def _page_table(self) -> pa.Table:
        """The model's pages and those that have joined. What the later days say of a page wins."""
        earlier = self.start.pages()
        pages = page_table.appended(earlier, self.pages.names[len(earlier) :])
        return page_table.updated(pages, self.later.pages)

    def result(self) -> Fitted:
        start = self.start
        work = self.work
        factors = self.factors
        names = self.pages.names
        ids = np.array(start.record.topic_ids)
        shares = self.topic_views / self.topic_views.sum()
        inference = factors.inference
        old = start.table("states")
        user_type = old.schema.field("user").type
        new = work.table(cohorts.state_rows, states.schema(user_type, inference.user_columns))
        all_states = new.upsert_into(old)
        user_columns = ["user", "active_days", *inference.user_columns]
        days = tables.trend_rows(np.array(list(self.trends)), np.array(list(self.trends.values())))
        trends = pa.concat_tables(
            [start.table("trends").arrow().cast(days.schema), tables.renumbered(days, ids)]
        )
        # The makers must not hold `self`, or each update would keep all models before it alive.
        pages = self.pages
        waiting = self.admission.waiting
        rows = pa.Table.from_pylist(self.health, UPDATES.schema)
        forecast = ForecastParts(
            lambda: trends,
            lambda: all_states,
            lambda: pages.site,
            lambda: pages.learned,
            lambda: waiting,
            lambda: rows,
        )
        users = all_states.select(user_columns)
        made = start.tables | assemble(factors, shares, self._page_table(), ids, work, users, forecast)
        size = dict(zip(Size._fields, self.size.tolist(), strict=True))
        changes = {
            "corpus": {"pages": len(names), "pruned_views": self.pruned_views, **size},
            "last_day": self.later.last_day,
            "topic_shares": shares.tolist(),
            "learned": factors.learned,
        }
        mixes = work.table(cohorts.mix_rows, tables.mix_schema(user_type, inference.mix_columns))
        record = start.record.model_copy(update=changes)
        changed = ChangedStates(new, work.sum(cohorts.user_count))
        return Fitted(record, made, (*start.mixes, mixes), start.lazily_from, changed)


def _cohorts(fitted: Fitted, later: CorpusData) -> Blocks[Cohort]:
    known = fitted.table("states")
    record = fitted.record
    if later.first_day <= record.last_day:
        raise InputError(
            f"the model has seen the days up to {record.last_day}, and this corpus starts on "
            f"{later.first_day}: give it later days alone, or fit again"
        )
    _as_type(pa.array([], later.user_type), known.schema.field("user").type, "users")
    n_blocks = later.partitions * math.ceil(len(record.topic_ids) / TOPICS_PER_BLOCK)
    return later.rows.by_user(known, partial(Cohort.of, newcomer=record.newcomer), n_blocks)


def _as_type(names: pa.Array, kind: pa.DataType, what: str) -> pa.Array:
    """Text holds any number, but a number would lose the zeros of "007"."""
    if pa.types.is_integer(kind) and not pa.types.is_integer(names.type):
        raise InputError(f"the model's {what} are whole numbers, and this corpus's are text")
    return names.cast(kind)
