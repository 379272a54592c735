"""The data behind a `Corpus`, as models and the pipeline use them."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.errors import InputError
from topiclib.core.settings import MAX_PAGES
from topiclib.core.settings.windows import Window
from topiclib.corpus import page_table
from topiclib.corpus.blocks import PRUNED, Block, row_schema
from topiclib.corpus.bounds import UserHistogram
from topiclib.corpus.dates import day_number
from topiclib.corpus.lookup import positions
from topiclib.corpus.sampling import Draws, Sample, has_many_clones, hash_buckets, pick_users
from topiclib.corpus.text.reading import PageReader
from topiclib.engines import Blocks, LazyTable, Table

R = TypeVar("R")
COLUMNS = ("day", "user", "page", "count")
MAX_COUNT = 2**53  # the last whole number that a float holds exactly

# The messages for invalid columns, shared by the validation of pandas and Spark frames.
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
    exclude: Sequence[str] = ()
    fixed_vocabulary: Vocabulary | None = None  # another corpus's vocabulary, to use in place of pruning

    def check_size(self, pages: int) -> None:
        """Raises an `InputError` if pruning leaves too many pages, or none."""
        if pages > MAX_PAGES:
            raise InputError(
                f"there are more than {MAX_PAGES:,} pages, which is the limit: leave out the rare ones"
            )
        if pages:
            return
        rare = f"no page was seen by {self.min_users} users or more"
        if self.exclude:
            rare = f"apart from vocabulary.exclude, {rare}"
        if self.max_share < 1:
            raise InputError(
                f"{rare} and by at most {self.max_share:g} of them all; lower vocabulary.min_users or raise "
                "vocabulary.max_share"
            )
        raise InputError(f"{rare}; lower vocabulary.min_users to keep some")


KEEP_ALL = Pruning()


class Vocabulary(NamedTuple):
    """Pages in order of falling views, then of name. A page's position is its id."""

    pages: pa.Table  # see `page_table`
    views: np.ndarray
    too_common: Sequence[Any] = ()  # pages that `max_share` or `exclude` left out
    catalogued: pa.Array | None = None  # the names of the pages that a catalogue lists

    @property
    def is_catalogued(self) -> np.ndarray:
        """A mask of those pages. They need no views to be in a model."""
        if self.catalogued is None:
            return np.zeros(len(self.pages), bool)
        return positions(self.pages["page"], self.catalogued) >= 0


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
            empty_documents=int((block.documents.lengths == 0).sum()),
            non_zeros=len(block.documents.pages),
            views=int(block.documents.counts.sum(dtype=np.float64)),
        )

    def sampling_rate(self, documents: int, non_zeros: int, least: int) -> float:
        """The sampling rate for at most `documents` and `non_zeros`, but at least `least` documents."""
        non_empty = self.documents - self.empty_documents
        return max(min(documents, non_empty * non_zeros / self.non_zeros), least) / non_empty


class PageTotals(NamedTuple):
    views: np.ndarray  # (pages,)
    visits: np.ndarray  # (pages,) the user-days on which each was opened

    @classmethod
    def of(cls, block: Block, n_pages: int) -> PageTotals:
        _, pages, counts = block.documents
        return cls(np.bincount(pages, counts, n_pages), np.bincount(pages, minlength=n_pages))


class SideTable(NamedTuple):
    """Outcomes or links, without the rows that name nobody in the corpus."""

    rows: Table
    counts: dict[str, int]  # the number of rows given, and the numbers left out for each cause
    given_as: Callable[[str], str] = str  # from a name in `rows` to the one that was given


@dataclass(eq=False)
class CorpusData:
    """A vocabulary, and the counts as blocks on some engine. All that is derived from them is cached."""

    vocabulary: Vocabulary
    first_day: dt.date
    last_day: dt.date
    rows: Table  # day, user, page id and count
    build: Callable[[Window | None], Blocks[Block]]
    partitions: int
    pruning: Pruning
    pruned_views: int
    user_type: pa.DataType
    events: LazyTable  # see `events`. They have the pages' names, whether those are pruned or not
    is_ordered: bool = False  # whether they have times, and are not just the counts
    side_table: SideTable | None = None
    reader: PageReader | None = field(default_factory=PageReader)  # with None, pages are mere ids
    _cached_blocks: dict[Window | None, Blocks[Block]] = field(default_factory=dict, init=False)

    def blocks(self, window: Window | None = None) -> Blocks[Block]:
        """Blocks of whole users or, given a window, blocks that each lie within one."""
        if window not in self._cached_blocks:
            self._cached_blocks[window] = self.build(window)
        return self._cached_blocks[window]

    def blocks_with(self, side_rows: Table) -> Blocks[tuple[Block, pa.Table]]:
        """Blocks of whole users, each beside the rows of a table whose column `user` names them."""
        rows = self.blocks().table(Block.to_rows, row_schema(self.user_type))
        return Blocks.by_user(rows, side_rows, _block_and_rows, self.partitions)

    def map_blocks(self, change: Callable[[Block], Block | None]) -> CorpusData:
        """Applies a function lazily to each block, and drops those for which it gives None.

        `rows` is not changed.
        """
        return replace(self, build=lambda window: self.blocks(window).map(change))

    def with_page_values(self, rows: pa.Table) -> CorpusData:
        """The corpus whose `pages` have the values in some rows, as `page_table.update_values` takes them."""
        return replace(
            self, vocabulary=self.vocabulary._replace(pages=page_table.update_values(self.pages, rows))
        )

    def with_catalogue(self, catalogue: pa.Table) -> CorpusData:
        """The corpus with what a catalogue says of its pages. Its other pages join, with no views."""
        pages, views, too_common, _ = self.vocabulary
        listed = catalogue["page"].combine_chunks()
        barred = pa.array(list(map(str, too_common)), pa.string())
        is_new = (positions(listed, self.page_names) < 0) & (positions(listed, barred) < 0)
        room = (self.pruning.max_pages or MAX_PAGES) - self.n_pages
        new = page_table.typed_names(listed.filter(is_new), self.page_names.type)[:room]
        pages = page_table.update_values(page_table.append_pages(pages, new), catalogue)
        return replace(self, vocabulary=Vocabulary(pages, np.pad(views, (0, len(new))), too_common, listed))

    def draws(self, seed: int) -> Draws:
        return Draws(seed, self._has_duplicates)

    def run_on_user_sample(
        self, seed: int, fractions: tuple[float, float], task: Callable[[list[Block]], R]
    ) -> R:
        """Runs one task on a sample, with these sampling rates for one-day users and for returning users."""
        return self.blocks().gather(partial(pick_users, draws=self.draws(seed), fractions=fractions), task)

    def run_on_document_sample(self, seed: int, fraction: float, task: Callable[[list[Sample]], R]) -> R:
        """Runs one task on a sample of the documents."""
        return self.blocks().gather(partial(Sample.pick, draws=self.draws(seed), fraction=fraction), task)

    @property
    def pages(self) -> pa.Table:
        """`page` and all that is known of it, such as `title`. Row i is the page with id i."""
        return self.vocabulary.pages

    @property
    def page_names(self) -> pa.Array:
        return page_table.names(self.pages)

    @property
    def n_pages(self) -> int:
        return len(self.pages)

    @property
    def day_numbers(self) -> tuple[int, int]:
        return day_number(self.first_day), day_number(self.last_day)

    @cached_property
    def size(self) -> Size:
        return self.blocks().sum(Size.of)

    @cached_property
    def page_totals(self) -> PageTotals:
        return self.blocks().sum(partial(PageTotals.of, n_pages=self.n_pages))

    def ids_by_visits(self) -> np.ndarray:
        """Each page's id in order of falling visits, and then of name. Repeats have no effect on that."""
        by_name = np.array(pc.sort_indices(self.page_names))
        return np.argsort(by_name[np.argsort(-self.page_totals.visits[by_name], kind="stable")])

    @cached_property
    def user_histogram(self) -> UserHistogram:
        """The distribution of users' views, from which the bounds come."""
        return self.blocks().sum(UserHistogram.of)

    @cached_property
    def without_outliers(self) -> CorpusData:
        """The corpus without outliers: users so far past the bounds that they are taken for robots."""
        return (
            self.map_blocks(self.user_histogram.bounds.drop_outliers)
            if self.user_histogram.has_outliers
            else self
        )

    @cached_property
    def bounded(self) -> CorpusData:
        """The corpus with each user's views thinned to the bounds. Shared parameters are learned from it."""
        readers = self.without_outliers

        def build(window: Window | None) -> Blocks[Block]:
            blocks = readers.blocks(window)
            histogram = blocks.sum(UserHistogram.of) if window else readers.user_histogram
            return histogram.thin_blocks(blocks)

        return replace(self, build=build)

    @cached_property
    def without_outlier_pages(self) -> CorpusData:
        """The corpus with the vocabulary that it would have without outliers, so that they change no fit."""
        if self.without_outliers is self:
            return self
        views = self.without_outliers.page_totals.views
        by_name = np.array(pc.sort_indices(self.page_names))
        old_ids = by_name[np.argsort(-views[by_name], kind="stable")]
        old_ids = old_ids[((views > 0) | self.vocabulary.is_catalogued)[old_ids]]
        page_ids = np.full(self.n_pages, PRUNED)
        page_ids[old_ids] = np.arange(len(old_ids))
        renumber = partial(Block.renumber_pages, page_ids=page_ids)
        all_views = self.vocabulary.views
        vocabulary = self.vocabulary._replace(pages=self.pages.take(old_ids), views=all_views[old_ids])

        corpus = replace(self.map_blocks(renumber), vocabulary=vocabulary)
        corpus.pruned_views += int(all_views[page_ids == PRUNED].sum())
        corpus.without_outliers = replace(self.without_outliers.map_blocks(renumber), vocabulary=vocabulary)
        corpus.without_outlier_pages = corpus
        return corpus

    @cached_property
    def _has_duplicates(self) -> bool:
        return has_many_clones(self.blocks().sum(hash_buckets))


def _block_and_rows(rows: pa.Table, side: pa.Table) -> tuple[Block, pa.Table]:
    return Block.from_rows(rows), side


def plain_name(column: Any) -> str:
    """The name of a frame's column, without its case and padding."""
    return str(column).strip().lower()


def find_columns(names: Iterable[Any], columns: Iterable[str] = COLUMNS) -> dict[str, Any]:
    """The frame's own name for each of the columns, whatever its case and padding."""
    names = list(names)
    frame_names = {}
    for column in columns:
        matches = [name for name in names if plain_name(name) == column]
        if len(matches) != 1:
            problem = "more than one" if matches else "no"
            raise InputError(f"the frame has {problem} column '{column}'; its columns are {names}")
        frame_names[column] = matches[0]
    return frame_names
