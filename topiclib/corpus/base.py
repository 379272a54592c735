"""The corpus: what every model is fitted to."""

from __future__ import annotations

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.corpus.blocks import PRUNED, Block
from topiclib.corpus.bounds import Survey
from topiclib.corpus.layout import Window
from topiclib.corpus.sampling import Draws, Likeness
from topiclib.dates import day_number
from topiclib.engines import Engine, Table
from topiclib.errors import InputError
from topiclib.settings import MAX_PAGES

COLUMNS = ("day", "user", "page", "count")
MAX_COUNT = 2**53  # the last whole number that a float holds exactly

# What a column must hold, as both kinds of corpus say it.
BAD_VALUES = {
    "day": "column 'day' must hold dates, times or YYYY-MM-DD text, and none may be missing",
    "page": "column 'page' has missing values",
    "count": "column 'count' must hold whole numbers of 0 or more, and none may be missing",
}
NO_VIEWS = "the frame has no row with a user and a count above 0"


@dataclass(frozen=True)
class Pruning:
    """Which pages enter the vocabulary. The default keeps them all."""

    min_users: int = 1
    max_pages: int | None = None
    max_share: float = 1.0  # of the users
    given: Vocabulary | None = None  # another corpus's, to use as it is

    def check_size(self, pages: int) -> None:
        if pages > MAX_PAGES:
            raise InputError(
                f"there are more than {MAX_PAGES:,} pages, which is the limit: leave out the rare ones"
            )
        if pages:
            return
        rare = f"no page was seen by {self.min_users} users or more"
        if self.max_share < 1:
            raise InputError(
                f"{rare} and by at most {self.max_share:g} of them all; lower vocabulary.min_users or raise "
                "vocabulary.max_share"
            )
        raise InputError(f"{rare}; lower vocabulary.min_users to keep some")


KEEP_ALL = Pruning()


class Vocabulary(NamedTuple):
    """Pages in order of falling views, then of name. A page's position is its id."""

    pages: pa.Array
    views: np.ndarray
    too_common: Sequence[Any] = ()  # pages that `max_share` left out


class Size(NamedTuple):
    """What a corpus holds after pruning."""

    users: int
    one_day_users: int
    documents: int
    empty_documents: int
    non_zeros: int
    views: int

    @classmethod
    def of(cls, block: Block) -> Size:
        return cls(
            users=len(block.users),
            one_day_users=int((block.active_days == 1).sum()),
            documents=len(block.days),
            empty_documents=int((np.diff(block.documents.starts) == 0).sum()),
            non_zeros=len(block.documents.pages),
            views=int(block.documents.counts.sum(dtype=np.float64)),
        )

    def fraction(self, documents: int, non_zeros: int, least: int) -> float:
        """The share to sample for at most so many documents and non-zeros, but `least` documents."""
        held = self.documents - self.empty_documents
        return max(min(documents, held * non_zeros / self.non_zeros), least) / held


class PageTotals(NamedTuple):
    views: np.ndarray  # (pages,)
    visits: np.ndarray  # (pages,) the user-days on which each was opened

    @classmethod
    def of(cls, block: Block, n_pages: int) -> PageTotals:
        _, pages, counts = block.documents
        return cls(np.bincount(pages, counts, n_pages), np.bincount(pages, minlength=n_pages))


class Corpus(ABC):
    """Page counts per user and day, ready for fitting. Make one with `Corpus.from_frame`."""

    # Set by each kind of corpus. The underscore marks them as outside the public API, not as unshared.
    _vocabulary: Vocabulary
    _user_type: pa.DataType
    _pruned_views: int = 0
    _pruning: Pruning = KEEP_ALL
    _days: tuple[dt.date, dt.date]
    _table: Table  # day, user, page id, count
    _partitions: int

    def __init__(self) -> None:
        self._titles: dict[str, str] = {}
        self._engines: dict[Window | None, Engine[Block]] = {}

    @staticmethod
    def from_frame(frame: Any, *, partitions: int | None = None) -> Corpus:
        """Takes a pandas or Spark frame with the columns day, user, page and count, and perhaps title.

        Models fit a pandas frame in process and a Spark frame on Spark. Rows that repeat a day, user and
        page are added. Rows with no user or a count of 0 are left out. `partitions` is the number of
        blocks; it changes the speed of a fit, not its result.
        """
        if partitions is not None and partitions < 1:
            raise InputError(f"partitions must be 1 or more, not {partitions}")
        from topiclib.corpus import titles

        corpus: Corpus
        if isinstance(frame, pd.DataFrame):
            from topiclib.corpus.local import LocalCorpus, checked_pandas

            corpus = LocalCorpus(checked_pandas(frame), partitions=partitions)
        elif type(frame).__module__.startswith("pyspark.sql.classic"):
            from topiclib.corpus.spark import SparkCorpus, checked_spark

            corpus = SparkCorpus(checked_spark(frame), partitions=partitions)
        else:
            raise InputError(
                "expected a pandas frame, or a Spark frame from a classic session (Spark Connect cannot "
                f"broadcast), not {type(frame).__module__}.{type(frame).__name__}"
            )
        corpus._titles = titles.from_frame(frame)
        return corpus

    def __repr__(self) -> str:
        return f"<Corpus of {len(self._vocabulary.pages):,} pages, {self._days[0]} to {self._days[1]}>"

    def _blocks(self, window: Window | None = None) -> Engine[Block]:
        """Blocks of whole users or, given a window, blocks that each lie within one. Built once."""
        if window not in self._engines:
            self._engines[window] = self._build(window)
        return self._engines[window]

    @abstractmethod
    def _build(self, window: Window | None) -> Engine[Block]: ...

    @property
    def _day_numbers(self) -> tuple[int, int]:
        return day_number(self._days[0]), day_number(self._days[1])

    @cached_property
    def _size(self) -> Size:
        return self._blocks().sum(Size.of)

    @cached_property
    def _many_clones(self) -> bool:
        return self._blocks().sum(Likeness.of).many_clones

    @cached_property
    def _page_totals(self) -> PageTotals:
        return self._blocks().sum(partial(PageTotals.of, n_pages=len(self._vocabulary.pages)))

    @cached_property
    def _survey(self) -> Survey:
        return self._blocks().sum(Survey.of)

    @cached_property
    def _readers(self) -> Corpus:
        """Without the users who are far past the bounds."""
        return self._mapped(self._survey.bounds.without_robots) if self._survey.has_robots else self

    @cached_property
    def _bounded(self) -> Corpus:
        """What users share is learned from this, in which none of them counts for too much."""
        readers = self._readers

        def bounded(window: Window | None) -> Engine[Block]:
            blocks = readers._blocks(window)
            return (blocks.sum(Survey.of) if window else readers._survey).applied(blocks)

        return DerivedCorpus(self, bounded)

    @cached_property
    def _with_readers_pages(self) -> Corpus:
        """With the vocabulary that it would have had without its robots, so that they change no fit."""
        if self._readers is self:
            return self
        pages, views = self._vocabulary.pages, self._readers._page_totals.views
        by_name = np.array(pc.sort_indices(pages))
        kept = by_name[np.argsort(-views[by_name], kind="stable")][: np.count_nonzero(views)]
        page_ids = np.full(len(pages), PRUNED)
        page_ids[kept] = np.arange(len(kept))
        result = self._mapped(partial(Block.renumbered, page_ids=page_ids))
        result._vocabulary = self._vocabulary._replace(
            pages=pages.take(kept), views=self._vocabulary.views[kept]
        )
        result._pruned_views = self._pruned_views + int(self._vocabulary.views[page_ids == PRUNED].sum())
        result._readers = self._readers._mapped(partial(Block.renumbered, page_ids=page_ids))
        result._readers._vocabulary, result._with_readers_pages = result._vocabulary, result
        return result

    def _mapped(self, change: Callable[[Block], Block | None]) -> Corpus:
        return DerivedCorpus(self, lambda window: self._blocks(window).map(change))

    def _draws(self, seed: int) -> Draws:
        return Draws(seed, self._many_clones)


class DerivedCorpus(Corpus):
    """One whose blocks are made from another's. It has no table of rows."""

    def __init__(self, source: Corpus, build: Callable[[Window | None], Engine[Block]]) -> None:
        super().__init__()
        self._make = build
        self._vocabulary, self._user_type, self._days = source._vocabulary, source._user_type, source._days
        self._pruning, self._titles = source._pruning, source._titles

    def _build(self, window: Window | None) -> Engine[Block]:
        return self._make(window)


def find_columns(names: Iterable[Any], columns: Iterable[str] = COLUMNS) -> dict[str, Any]:
    """The frame's own name for each of the columns, whatever its case and padding."""
    names = list(names)
    found = {}
    for column in columns:
        matches = [name for name in names if str(name).strip().lower() == column]
        if len(matches) != 1:
            problem = "more than one" if matches else "no"
            raise InputError(f"the frame has {problem} column '{column}'; its columns are {names}")
        found[column] = matches[0]
    return found
