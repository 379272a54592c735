"""An update's work on one block: the later days of some users, beside their states."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.corpus.blocks import Block
from topiclib.corpus.bounds import Bounds, DailyBounds
from topiclib.corpus.data import Size
from topiclib.corpus.sampling import Draws
from topiclib.fitted import tables
from topiclib.fitted.serving import ForecastModel
from topiclib.fitted.updates.admission import marks_of
from topiclib.inference.fading import HALF_LIVES, Days, Fading, faded
from topiclib.inference.interface import DayBlock, Inference, Step
from topiclib.inference.states import BATCH_USERS, States, as_lists, as_matrix

Sums = TypeVar("Sums")


class ForecastScore(NamedTuple):
    """How well a model that had not seen some views forecast them. No user counts for too much."""

    views: float = 0
    known_views: float = 0  # of pages in the model
    log_probability: float = 0  # of those
    by_popularity: float = 0  # the same, from each page's share of all earlier views


class Arrivals(NamedTuple):
    """What a day brings. No user counts for too much, except in `all_views` and `all_visits`."""

    views: np.ndarray  # (the corpus's pages,)
    visits: np.ndarray
    all_views: np.ndarray
    all_visits: np.ndarray
    documents: int
    history: int  # the pages that the day's users had opened before, summed over them


class Growth(NamedTuple):
    topic_views: np.ndarray  # (topics,)
    size: np.ndarray  # what the day adds to each field of `Size`


class Visitors(NamedTuple):
    """A cohort's users on one day. The blocks are in the page ids of their own corpus."""

    places: np.ndarray  # of those users in the cohort
    block: Block
    bounded: Block
    before: States
    recalled: tuple[np.ndarray, ...]

    def today(self, page_ids: np.ndarray, bounded: bool = True) -> DayBlock:
        """`page_ids` gives the model's id of each of the corpus's pages."""
        return DayBlock(
            (self.bounded if bounded else self.block).renumbered(page_ids), self.before, self.recalled
        )


@dataclass(frozen=True)
class Cohort:
    later: Block  # in the page ids of its own corpus
    states: pa.RecordBatch  # in the order of its users
    visitors: Visitors | None = None  # on the day that is being learned, if there are any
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

    def states_of(self, places: np.ndarray) -> States:
        return States.from_batch(self.states if len(places) == len(self.states) else self.states.take(places))


@dataclass(frozen=True)
class Opening:
    """Sets a day apart, with all that its passes would otherwise each work out again."""

    day: int
    page_ids: np.ndarray
    page_keys: np.ndarray
    allowance: DailyBounds
    recall: Callable[[DayBlock], tuple[np.ndarray, ...]] | None

    def __call__(self, cohort: Cohort) -> Cohort:
        if not (chosen := cohort.later.days == self.day).any():
            return replace(cohort, visitors=None)
        places = cohort.later.document_users[chosen]
        block = cohort.later.take_days(chosen)
        before = cohort.states_of(places)
        of_page = before.views.at(block.documents.rows, self.page_ids[block.documents.pages])
        bounded = self.allowance.applied(block, of_page, before.views.totals, self.page_keys)
        recalled = self.recall(DayBlock(block, before)) if self.recall else ()
        return replace(cohort, visitors=Visitors(places, block, bounded, before, recalled))


def days(cohort: Cohort, first: int, last: int) -> np.ndarray:
    return np.bincount(cohort.later.days - first, minlength=last - first + 1)


def arrivals(cohort: Cohort, n_pages: int) -> Arrivals | None:
    if not (day := cohort.visitors):
        return None
    (_, pages, counts) = day.bounded.documents
    (_, all_pages, all_counts) = day.block.documents
    return Arrivals(
        views=np.bincount(pages, counts, n_pages),
        visits=np.bincount(pages, minlength=n_pages),
        all_views=np.bincount(all_pages, all_counts, n_pages),
        all_visits=np.bincount(all_pages, minlength=n_pages),
        documents=len(day.places),
        history=len(day.before.views.pages),
    )


def readers(cohort: Cohort, pages: np.ndarray) -> np.ndarray:
    """(2, visits) each visit to these pages on the day that is open: the page, and its user's mark."""
    if not (day := cohort.visitors):
        return np.empty((2, 0), np.int64)
    documents = day.block.documents
    wanted = np.isin(documents.pages, pages)
    return np.array([documents.pages[wanted], marks_of(day.block.users.take(documents.rows[wanted]))])


def score_forecast(
    cohort: Cohort, pages: ForecastModel, page_ids: np.ndarray, bounds: Bounds
) -> ForecastScore:
    """Scores the forecast of all the cohort's days."""
    return _scored(bounds.of_days.applied(cohort.later), States.from_batch(cohort.states), pages, page_ids)


def score_day(cohort: Cohort, pages: ForecastModel, page_ids: np.ndarray) -> ForecastScore | None:
    day = cohort.visitors
    return _scored(day.bounded, day.before, pages, page_ids) if day else None


def _scored(later: Block, states: States, pages: ForecastModel, page_ids: np.ndarray) -> ForecastScore:
    known = later.renumbered(page_ids).documents
    counts = known.counts.astype(np.float64)
    rows = known.rows
    chances = pages.chances(states, later.document_users[rows], later.days[rows], known.pages)
    return ForecastScore(
        later.documents.counts.sum(dtype=np.float64),
        counts.sum(),
        (counts * np.log(chances)).sum(),
        (counts * np.log(pages.site.popularity.shares[known.pages])).sum(),
    )


def today(cohort: Cohort, page_ids: np.ndarray) -> DayBlock | None:
    return cohort.visitors.today(page_ids) if cohort.visitors else None


def on_day(cohort: Cohort, task: Callable[[DayBlock], Sums], page_ids: np.ndarray) -> Sums | None:
    return None if (day := today(cohort, page_ids)) is None else task(day)


def pick(cohort: Cohort, page_ids: np.ndarray, fraction: float) -> tuple[Block, pa.RecordBatch] | None:
    """Some of the day's users, with their states but not their memories."""
    if not (day := cohort.visitors):
        return None
    block = day.bounded.renumbered(page_ids)
    chosen = np.flatnonzero(Draws(0, by_name=False).of_users(block) < fraction)
    states = cohort.states.select([name for name in cohort.states.schema.names if name != "memory"])
    return block.take_users(chosen), states.take(day.places[chosen])


@dataclass(frozen=True)
class Stepping:
    """Takes a cohort over the day that is open, whose topics have been learned."""

    page_ids: np.ndarray
    step: Callable[[DayBlock], Step]
    inference: Inference
    half_lives: Sequence[float]
    bounds: Bounds
    topic_ids: np.ndarray
    fading: Fading

    def __call__(self, cohort: Cohort) -> Cohort:
        if not (day := cohort.visitors):
            return replace(cohort, growth=None)
        today = day.today(self.page_ids, bounded=False)
        block = today.block
        before = today.before
        step = self.step(today)
        views = before.views.plus(block.documents)
        visits = np.zeros((len(views.pages), len(self.half_lives)), np.float32)
        visits[views.places(before.views.rows, before.views.pages)] = before.visits_on(
            block.days[0], self.half_lives
        )
        visits[views.places(block.documents.rows, block.documents.pages)] += 1
        outlook = step.outlook or self.inference.outlook(replace(block, documents=views))
        memory = before.memory if step.memory is None else step.memory
        own = Days.of(block, self.inference.topics)
        sums = as_matrix(before.faded, len(HALF_LIVES) * len(self.topic_ids)).reshape(
            len(block.users), len(HALF_LIVES), -1
        )
        sums = faded(sums, np.maximum(today.gaps - 1, 0))
        of_days = tables.day_columns(own, self.fading.expected(sums))
        sums = faded(sums + own.evidence[:, None], np.ones(len(sums))).astype(np.float32)
        after = States(
            block.users, block.days, before.active_days + 1, outlook, views, visits, memory, as_lists(sums)
        )

        states = after.to_batch(dict(step.users))
        if len(states) < len(cohort.states):
            places = np.arange(len(cohort.states))
            places[day.places] = len(places) + np.arange(len(states))
            states = pa.concat_batches([cohort.states, states]).take(places)
        size = np.array(Size.of(block))
        newcomers = (before.active_days == 0).sum()
        size[:2] = newcomers, newcomers - (before.active_days == 1).sum()
        return Cohort(
            later=cohort.later,
            states=states,
            mixes=(*cohort.mixes, tables.mix_rows(block, step.mixes, of_days, self.topic_ids)),
            growth=Growth(np.einsum("d,dk->k", self.bounds.day_views(block), step.day_mixes), size),
        )


def growth(cohort: Cohort) -> Growth | None:
    return cohort.growth


def user_count(cohort: Cohort) -> int:
    return len(cohort.states)


def state_rows(cohort: Cohort) -> Iterator[pa.RecordBatch]:
    for start in range(0, len(cohort.states), BATCH_USERS):
        yield cohort.states.slice(start, BATCH_USERS)


def mix_rows(cohort: Cohort) -> Iterator[pa.RecordBatch]:
    yield from cohort.mixes
