"""An update's work on one block: the later days of some users, beside their states."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.corpus.blocks import Block, Documents
from topiclib.corpus.bounds import Bounds, DailyBounds
from topiclib.corpus.data import Size
from topiclib.corpus.sampling import Draws
from topiclib.fitted import tables
from topiclib.fitted.serving import ForecastModel
from topiclib.fitted.updates.admission import user_marks
from topiclib.inference.decayed_mixes import HALF_LIVES, Days, MixPredictor, decay
from topiclib.inference.interface import DayBlock, Inference, Step
from topiclib.inference.states import BATCH_USERS, Columns, States, as_lists, as_matrix

Sums = TypeVar("Sums")


class ForecastScore(NamedTuple):
    """How well a model forecast views that it had not seen. Each user's views are thinned to the bounds."""

    views: float = 0
    known_views: float = 0  # of pages in the model
    log_probability: float = 0  # of the known views, under the forecast
    by_popularity: float = 0  # of the known views, under each page's share of all earlier views


class Arrivals(NamedTuple):
    """A day's totals. `views` and `visits` are thinned to the bounds, unlike `all_views` and `all_visits`."""

    views: np.ndarray  # (the corpus's pages,)
    visits: np.ndarray
    all_views: np.ndarray
    all_visits: np.ndarray
    documents: int
    history: int  # the pages that the day's users had opened before, summed over them


class Growth(NamedTuple):
    """What one day adds to a model's totals."""

    topic_views: np.ndarray  # (topics,)
    size: np.ndarray  # what the day adds to each field of `Size`


class Visitors(NamedTuple):
    """A cohort's users on one day. The blocks are in the page ids of their own corpus."""

    user_indices: np.ndarray  # of these users in the cohort
    block: Block
    bounded: Block
    before: States
    recalled: tuple[np.ndarray, ...]

    def day_block(self, page_ids: np.ndarray, bounded: bool = True) -> DayBlock:
        """The day in the model's page ids. `page_ids` gives the model's id of each of the corpus's pages."""
        block = self.bounded if bounded else self.block
        return DayBlock(block.renumber_pages(page_ids), self.before, self.recalled)


@dataclass(frozen=True)
class Cohort:
    """One block of an update: some users' new days, and their states as they advance over those days."""

    later: Block  # in the page ids of its own corpus
    states: pa.RecordBatch  # in the order of its users
    visitors: Visitors | None = None  # on the day that is being learned, if there are any
    mixes: tuple[pa.RecordBatch, ...] = ()  # of the days that are done
    growth: Growth | None = None  # on the last day that is done

    @classmethod
    def of(cls, rows: pa.Table, known_states: pa.Table, newcomer: np.ndarray) -> Cohort:
        later = Block.from_rows(rows)
        new_users = later.users.filter(pc.invert(pc.is_in(later.users, known_states["user"])))
        names = known_states.schema.names
        columns = dict.fromkeys(names[2 : names.index("last_day")], np.zeros(len(new_users)))
        new_states = States.newcomers(new_users, newcomer).to_batch(columns)
        states = pa.concat_batches([*known_states.cast(new_states.schema).to_batches(), new_states])
        return cls(later, states.take(pc.index_in(later.users, states["user"])))

    def states_of(self, user_indices: np.ndarray) -> States:
        return States.from_batch(
            self.states if len(user_indices) == len(self.states) else self.states.take(user_indices)
        )


@dataclass(frozen=True)
class PrepareDay:
    """A task that sets a cohort's `visitors` for one day, so that the day's passes share that work."""

    day: int
    page_ids: np.ndarray
    page_keys: np.ndarray
    daily_bounds: DailyBounds
    recall: Callable[[DayBlock], tuple[np.ndarray, ...]] | None

    def __call__(self, cohort: Cohort) -> Cohort:
        is_today = cohort.later.days == self.day
        if not is_today.any():
            return replace(cohort, visitors=None)
        user_indices = cohort.later.document_users[is_today]
        block = cohort.later.take_days(is_today)
        before = cohort.states_of(user_indices)
        page_views = before.views.counts_at(block.documents.rows, self.page_ids[block.documents.pages])
        bounded = self.daily_bounds.thin(block, page_views, before.views.totals, self.page_keys)
        recalled = self.recall(DayBlock(block, before)) if self.recall else ()
        return replace(cohort, visitors=Visitors(user_indices, block, bounded, before, recalled))


def documents_per_day(cohort: Cohort, first: int, last: int) -> np.ndarray:
    return cohort.later.documents_per_day(first, last)


def arrivals(cohort: Cohort, n_pages: int) -> Arrivals | None:
    day = cohort.visitors
    if not day:
        return None
    _, pages, counts = day.bounded.documents
    _, all_pages, all_counts = day.block.documents
    return Arrivals(
        views=np.bincount(pages, counts, n_pages),
        visits=np.bincount(pages, minlength=n_pages),
        all_views=np.bincount(all_pages, all_counts, n_pages),
        all_visits=np.bincount(all_pages, minlength=n_pages),
        documents=len(day.user_indices),
        history=len(day.before.views.pages),
    )


def users_of_pages(cohort: Cohort, pages: np.ndarray) -> np.ndarray:
    """(2, visits) each visit to these pages on the day that is open: the page, and its user's mark."""
    day = cohort.visitors
    if not day:
        return np.empty((2, 0), np.int64)
    documents = day.block.documents
    is_selected = np.isin(documents.pages, pages)
    return np.array(
        [documents.pages[is_selected], user_marks(day.block.users.take(documents.rows[is_selected]))]
    )


def score_forecast(
    cohort: Cohort, model: ForecastModel, page_ids: np.ndarray, bounds: Bounds
) -> ForecastScore:
    """Scores the forecast of all the cohort's days."""
    return _score(bounds.daily.thin(cohort.later), States.from_batch(cohort.states), model, page_ids)


def score_day(cohort: Cohort, model: ForecastModel, page_ids: np.ndarray) -> ForecastScore | None:
    day = cohort.visitors
    return _score(day.bounded, day.before, model, page_ids) if day else None


def _score(later: Block, states: States, model: ForecastModel, page_ids: np.ndarray) -> ForecastScore:
    documents = later.renumber_pages(page_ids).documents
    counts = documents.counts.astype(np.float64)
    rows = documents.rows
    probabilities = model.probabilities(states, later.document_users[rows], later.days[rows], documents.pages)
    return ForecastScore(
        later.documents.counts.sum(dtype=np.float64),
        counts.sum(),
        (counts * np.log(probabilities)).sum(),
        (counts * np.log(model.site.popularity.shares[documents.pages])).sum(),
    )


def day_block(cohort: Cohort, page_ids: np.ndarray) -> DayBlock | None:
    """The cohort's open day, or None if none of its users came."""
    return cohort.visitors.day_block(page_ids) if cohort.visitors else None


def run_on_day(cohort: Cohort, task: Callable[[DayBlock], Sums], page_ids: np.ndarray) -> Sums | None:
    day = day_block(cohort, page_ids)
    return None if day is None else task(day)


def pick(cohort: Cohort, page_ids: np.ndarray, fraction: float) -> tuple[Block, pa.RecordBatch] | None:
    """Some of the day's users, with their states but not their memories."""
    day = cohort.visitors
    if not day:
        return None
    block = day.bounded.renumber_pages(page_ids)
    chosen = np.flatnonzero(Draws(0, by_name=False).for_users(block) < fraction)
    states = cohort.states.select([name for name in cohort.states.schema.names if name != "memory"])
    return block.take_users(chosen), states.take(day.user_indices[chosen])


@dataclass(frozen=True)
class AdvanceUsers:
    """A task that advances a cohort's states over the open day, once the day's topics have been learned."""

    page_ids: np.ndarray
    step: Callable[[DayBlock], Step]
    inference: Inference
    half_lives: Sequence[float]
    bounds: Bounds
    topic_ids: np.ndarray
    fading: MixPredictor

    def __call__(self, cohort: Cohort) -> Cohort:
        day = cohort.visitors
        if not day:
            return replace(cohort, growth=None)
        today = day.day_block(self.page_ids, bounded=False)
        block = today.block
        before = today.before
        step = self.step(today)
        views = before.views.plus(block.documents)
        visits = self._visits_after(today, views)
        outlook = step.mix_forecast or self.inference.mix_forecast(replace(block, documents=views))
        memory = before.memory if step.memory is None else step.memory
        day_columns, topic_counts = self._advance_topic_counts(today)
        active_days = before.active_days + 1
        after = States(block.users, block.days, active_days, outlook, views, visits, memory, topic_counts)

        states = after.to_batch(dict(step.users))
        if len(states) < len(cohort.states):
            sources = np.arange(len(cohort.states))
            sources[day.user_indices] = len(sources) + np.arange(len(states))
            states = pa.concat_batches([cohort.states, states]).take(sources)
        newcomers = (before.active_days == 0).sum()
        first_returns = (before.active_days == 1).sum()
        size = np.array(Size.of(block)._replace(users=newcomers, one_day_users=newcomers - first_returns))
        return Cohort(
            later=cohort.later,
            states=states,
            mixes=(*cohort.mixes, tables.mix_rows(block, step.mixes, day_columns, self.topic_ids)),
            growth=Growth(np.einsum("d,dk->k", self.bounds.day_views(block), step.day_mixes), size),
        )

    def _visits_after(self, today: DayBlock, views: Documents) -> np.ndarray:
        """(entries of `views`, half-lives) the users' decayed visit counts, including the day's visits."""
        before = today.before
        documents = today.block.documents
        visits = np.zeros((len(views.pages), len(self.half_lives)), np.float32)
        earlier_entries = views.entry_indices(before.views.rows, before.views.pages)
        visits[earlier_entries] = before.visits_on(today.block.days[0], self.half_lives)
        visits[views.entry_indices(documents.rows, documents.pages)] += 1
        return visits

    def _advance_topic_counts(self, today: DayBlock) -> tuple[Columns, pa.Array]:
        """The day's `tables.DAY_COLUMNS`, and the users' decayed topic counts as of the next day."""
        days = Days.of(today.block, self.inference.topics)
        sums = as_matrix(today.before.faded, len(HALF_LIVES) * len(self.topic_ids))
        sums = sums.reshape(len(today.block.users), len(HALF_LIVES), -1)
        sums = decay(sums, np.maximum(today.gaps - 1, 0))
        day_columns = tables.day_columns(days, self.fading.expected(sums))
        sums = decay(sums + days.topic_counts[:, None], np.ones(len(sums)))
        return day_columns, as_lists(sums.astype(np.float32))


def growth(cohort: Cohort) -> Growth | None:
    return cohort.growth


def user_count(cohort: Cohort) -> int:
    return len(cohort.states)


def state_rows(cohort: Cohort) -> Iterator[pa.RecordBatch]:
    for start in range(0, len(cohort.states), BATCH_USERS):
        yield cohort.states.slice(start, BATCH_USERS)


def mix_rows(cohort: Cohort) -> Iterator[pa.RecordBatch]:
    yield from cohort.mixes
