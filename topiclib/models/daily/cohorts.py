"""An update's work on one block: the later days of some users, beside their states."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.corpus.base import Size
from topiclib.corpus.blocks import Block, Documents, concatenate, regroup
from topiclib.models import tables
from topiclib.models.daily.learner import Step, Sums, Today
from topiclib.models.forecast.serving import Pages
from topiclib.models.mixer import Ranker
from topiclib.models.states import BATCH_USERS, States


class Foresight(NamedTuple):
    """How well a model that had not seen some views forecast them."""

    views: float = 0
    known_views: float = 0  # of pages in the model
    log_probability: float = 0  # of those
    by_popularity: float = 0  # the same, from each page's share of all earlier views


class Arrivals(NamedTuple):
    views: np.ndarray  # (the corpus's pages,)
    visits: np.ndarray
    documents: int


class Growth(NamedTuple):
    topic_views: np.ndarray  # (topics,)
    size: np.ndarray  # what the day adds to each field of `Size`


@dataclass(frozen=True)
class Cohort:
    later: Block  # in the page ids of its own corpus
    states: pa.RecordBatch  # in the order of its users
    mixes: tuple[pa.RecordBatch, ...] = ()  # of the days that are done
    growth: Growth | None = None  # on the last of them

    @classmethod
    def of(cls, rows: pa.Table, known: pa.Table, newcomer: np.ndarray) -> Cohort:
        later = Block.from_rows(rows)
        strangers = later.users.filter(pc.invert(pc.is_in(later.users, known["user"])))
        names = known.schema.names
        columns = dict.fromkeys(names[2 : names.index("last_day")], np.zeros(len(strangers)))
        blank = States.newcomers(strangers, newcomer).to_batch(columns)
        states = pa.concat_batches([*known.cast(blank.schema).to_batches(), blank])
        return cls(later, states.take(pc.index_in(later.users, states["user"])))

    def on(self, day: int, page_ids: np.ndarray) -> Today | None:
        """`page_ids` gives the model's id of each of the corpus's pages."""
        if not (chosen := self.later.days == day).any():
            return None
        before = States.from_batch(self.states.take(self.later.document_users[chosen]))
        return Today(self.later.take_days(chosen).renumbered(page_ids), before)


class Days(NamedTuple):
    documents: np.ndarray


def days(cohort: Cohort, first: int, last: int) -> Days:
    return Days(np.bincount(cohort.later.days - first, minlength=last - first + 1))


def arrivals(cohort: Cohort, day: int, n_pages: int) -> Arrivals:
    block = cohort.later.take_days(cohort.later.days == day)
    _, pages, counts = block.documents
    return Arrivals(
        np.bincount(pages, counts, n_pages), np.bincount(pages, minlength=n_pages), len(block.days)
    )


def foresight(cohort: Cohort, pages: Pages, page_ids: np.ndarray, day: int | None = None) -> Foresight:
    """Of one day, or of all."""
    later, states = cohort.later, cohort.states
    if day is not None:
        if not (chosen := later.days == day).any():
            return Foresight()
        later, states = later.take_days(chosen), states.take(later.document_users[chosen])
    known = later.renumbered(page_ids).documents
    counts, popularity = known.counts.astype(np.float64), pages.popularity.views
    chances = pages.chances(
        States.from_batch(states), later.document_users[known.rows], later.days[known.rows], known.pages
    )
    return Foresight(
        later.documents.counts.sum(dtype=np.float64),
        counts.sum(),
        (counts * np.log(chances)).sum(),
        (counts * np.log(popularity[known.pages] / popularity.sum())).sum(),
    )


def on_day(cohort: Cohort, task: Callable[[Today], Sums], day: int, page_ids: np.ndarray) -> Sums | None:
    today = cohort.on(day, page_ids)
    return task(today) if today else None


@dataclass(frozen=True)
class Stepping:
    """Takes a cohort over one day, whose topics have been learned."""

    day: int
    page_ids: np.ndarray
    step: Callable[[Today], Step]
    ranker: Ranker
    half_life: float
    topic_ids: np.ndarray

    def __call__(self, cohort: Cohort) -> Cohort:
        if not (today := cohort.on(self.day, self.page_ids)):
            return replace(cohort, growth=None)
        (block, before), step = today, self.step(today)
        views = _added(before.views, block.documents)
        faded = before.views._replace(counts=before.visits_on(self.day, self.half_life) + 1e-30)
        visits = _added(faded, block.documents._replace(counts=np.ones_like(block.documents.counts))).counts
        outlook = step.outlook or self.ranker.outlook(replace(block, documents=views))
        memory = before.memory if step.memory is None else step.memory
        after = States(block.users, block.days, before.active_days + 1, outlook, views, visits, memory)

        places = np.arange(len(cohort.states))
        places[cohort.later.document_users[cohort.later.days == self.day]] = len(places) + np.arange(
            len(block.days)
        )
        states = pa.concat_batches([cohort.states, after.to_batch(dict(step.users))]).take(places)
        size, newcomers = np.array(Size.of(block)), (before.active_days == 0).sum()
        size[:2] = newcomers, newcomers - (before.active_days == 1).sum()
        return Cohort(
            cohort.later,
            states,
            (*cohort.mixes, tables.mix_rows(block, step.mixes, self.topic_ids)),
            Growth(np.einsum("d,dk->k", block.documents.totals, step.day_mixes), size),
        )


def growth(cohort: Cohort) -> Growth | None:
    return cohort.growth


def state_rows(cohort: Cohort) -> Iterator[pa.RecordBatch]:
    for start in range(0, len(cohort.states), BATCH_USERS):
        yield cohort.states.slice(start, BATCH_USERS)


def mix_rows(cohort: Cohort) -> Iterator[pa.RecordBatch]:
    yield from cohort.mixes


def _added(left: Documents, right: Documents) -> Documents:
    """Row by row."""
    rows = np.arange(len(left.starts) - 1)
    return regroup(concatenate([left, right]), np.tile(rows, 2), len(rows))
