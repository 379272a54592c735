"""The loop over later days. Each is forecast and then learned, so their split into calls does not matter."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from topiclib.corpus import Corpus
from topiclib.corpus.base import Size
from topiclib.corpus.blocks import PRUNED
from topiclib.corpus.bounds import Allowance
from topiclib.corpus.sampling import hash_names
from topiclib.dates import day_number, day_of
from topiclib.engines import Engine, Table
from topiclib.engines.base import Lazy
from topiclib.engines.local import LocalTable
from topiclib.errors import InputError
from topiclib.models import results, states, tables
from topiclib.models.daily import admission, cohorts, health, sample
from topiclib.models.daily.admission import Admission
from topiclib.models.daily.cohorts import Cohort, Foresight
from topiclib.models.daily.learner import Learner, Sums, Today
from topiclib.models.forecast.serving import Pages, pages_table
from topiclib.models.forecast.site import Site
from topiclib.models.forecast.weights import learned_table
from topiclib.models.saved import Fitted

TOPICS_PER_BLOCK = 50  # a state grows with the topics, so more of them need smaller blocks
TRACE = 1e-6  # of a view, for a new page whose views were all thinned away

Progress = Callable[[dt.date], None]
Result = TypeVar("Result")


def foresight(fitted: Fitted, later: Corpus) -> Foresight:
    """Of all the corpus's days, with nothing learned from any."""
    pages, work = Pages.of(fitted), _cohorts(fitted, later)
    page_ids = tables.positions(later._vocabulary.pages, pages.names)
    bounds = fitted.record.origin.bounds
    found = work.sum(partial(cohorts.foresight, pages=pages, page_ids=page_ids, bounds=bounds))
    work.release()
    return found


def advance(fitted: Fitted, learner: Learner, later: Corpus, progress: Progress) -> Fitted:
    """`fitted` is left as it is, so a failure loses nothing."""
    run = Run(fitted, learner, later)
    for day in run.days:
        progress(day_of(day))
        run.open(day)
        run.learn(day)
    return run.result()


@dataclass(frozen=True)
class OpenDay:
    """A day whose new pages have been admitted."""

    work: Engine[Cohort]
    page_ids: np.ndarray
    number: int
    documents: int
    views: np.ndarray
    visits: np.ndarray
    sampled: float  # the share of its users that `gather` takes

    def sum(self, task: Callable[[Today], Sums]) -> Sums:
        return self.work.sum(partial(cohorts.on_day, task=task, page_ids=self.page_ids))

    def gather(self, finish: Callable[[list[sample.Pick]], Result]) -> Result:
        return self.work.gather(partial(cohorts.pick, page_ids=self.page_ids, fraction=self.sampled), finish)


class Run:
    """A model on its way over a corpus's days. Each is first opened, and then learned."""

    def __init__(self, fitted: Fitted, learner: Learner, later: Corpus) -> None:
        record = fitted.record
        self.start, self.learner, self.later = fitted, learner, later
        self.pages, self.work = Pages.of(fitted), _cohorts(fitted, later)
        self.offered = _as_type(later._vocabulary.pages, self.pages.names.type, "pages")
        self.page_ids = tables.positions(self.offered, self.pages.names)
        self.page_keys = (hash_names(self.offered) >> np.uint64(32)).astype(np.int64)
        self.admission = Admission(record.min_users, record.max_pages, fitted.table("waiting").arrow())
        self.size = np.array([record.corpus[name] for name in Size._fields])
        self.topic_views = np.array(record.topic_shares) * record.corpus["views"]
        self.pruned_views = record.corpus["pruned_views"] + later._pruned_views
        self.health: list[dict[str, Any]] = fitted.table("updates").arrow().sort_by("day").to_pylist()
        self.trends: dict[int, np.ndarray] = {}

    @property
    def days(self) -> list[int]:
        """Those that have views."""
        first, last = self.later._day_numbers
        if first == last:
            return [first]
        (documents,) = self.work.sum(partial(cohorts.days, first=first, last=last))
        return (first + np.flatnonzero(documents)).tolist()

    def open(self, number: int) -> None:
        record = self.start.record
        before = day_number(record.first_day) - 1
        allowance = Allowance(
            record.origin.bounds, day_number(record.origin.last_day) - before, number - before
        )
        self._map(cohorts.Opening(number, self.page_ids, self.page_keys, allowance, self.learner.recall))

    def learn(self, number: int, beside: Callable[[OpenDay], None] = lambda _: None) -> None:
        """`beside` may learn more from the day, while the model is still as it was on its eve."""
        pages, site, record = self.pages, self.pages.site, self.start.record
        foreseen = self.work.sum(partial(cohorts.day_foresight, pages=pages, page_ids=self.page_ids))
        arrived = self.work.sum(partial(cohorts.arrivals, n_pages=len(self.offered)))
        day, joining = self._admit(number, arrived)
        beside(day)
        names = pa.concat_arrays([pages.names, self.offered.take(joining)])
        learned, neighbours = day.gather(
            partial(sample.learn, site=site, learned=pages.learned, n_pages=len(names), fraction=day.sampled)
        )
        self.learner = self.learner.after(day)
        ranker, ids = self.learner.factors(self.topic_views, names).ranker, np.array(record.topic_ids)
        self._map(
            cohorts.Stepping(
                self.page_ids, self.learner.stepper, ranker, site.scales.history, record.origin.bounds, ids
            )
        )
        self.trends[number], size = self.work.sum(cohorts.growth)
        self.topic_views, self.size = self.topic_views + self.trends[number], self.size + size
        self.pruned_views += round(arrived.all_views[self.page_ids == PRUNED].sum())
        popularity = site.popularity.after(number + 1 - site.cut, day.views, day.visits, site.scales)
        self.pages = Pages(
            names, Site(ranker.topics, popularity, neighbours, site.scales, number + 1), learned
        )
        views, known = max(foreseen.views, 1), foreseen.known_views
        self.health = health.with_day(
            self.health,
            day_of(number),
            record.origin.views,
            views=round(arrived.all_views.sum()),
            counted_views=round(foreseen.views),
            new_users=int(size[0]),
            new_pages=len(joining),
            perplexity=float(np.exp(-foreseen.log_probability / known)) if known else None,
            popularity_perplexity=float(np.exp(-foreseen.by_popularity / known)) if known else None,
            unknown_share=float((foreseen.views - known) / views),
            unfitted_share=float((foreseen.views - day.views[: record.origin.pages].sum()) / views),
        )

    def _map(self, task: Callable[[Cohort], Cohort]) -> None:
        self.work, done = self.work.map(task), self.work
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
        return admission.table(self.offered.take(found[0]), found[1])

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
            "pages": Lazy(lambda: LocalTable.of(pages_table(names, pages.site))),
            "neighbours": LocalTable.of(pages.site.neighbours.to_table()),
            "weights": LocalTable.of(learned_table(pages.learned)),
            "waiting": LocalTable.of(self.admission.waiting),
            "updates": work.small_table(pa.Table.from_pylist(self.health, health.SCHEMA)),
        }
        size = dict(zip(Size._fields, self.size.tolist(), strict=True))
        changes = {
            "corpus": {"pages": len(names), "pruned_views": self.pruned_views, **size},
            "last_day": self.later._days[1],
            "topic_shares": factors.shares.tolist(),
            "learned": factors.learned,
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
