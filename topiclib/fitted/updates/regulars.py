"""What a site's regular users opened: those who had come on several days before some model was made."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.corpus.blocks import Block
from topiclib.corpus.bounds import Bounds
from topiclib.corpus.data import CorpusData
from topiclib.engines import Blocks
from topiclib.fitted.saved import Fitted

MIN_ACTIVE_DAYS = 2


class Traffic(NamedTuple):
    views: np.ndarray  # (days,) by anybody, from the corpus's first day on
    regular_visits: np.ndarray  # (the corpus's pages,) the regular users' days on which each was opened


class _RegularRows(NamedTuple):
    rows: pa.Table
    regulars: pa.Array


def traffic(model: Fitted, corpus: CorpusData, most_views: float) -> Traffic:
    """Sums the corpus's traffic. No user's day counts for more than `most_views`."""
    blocks = _blocks(model, corpus)
    n_pages = corpus.n_pages
    bounds = model.record.origin.bounds
    totals = blocks.sum(
        partial(
            _block_traffic, days=corpus.day_numbers, n_pages=n_pages, most_views=most_views, bounds=bounds
        )
    )
    blocks.release()
    return totals


def keep_regulars(model: Fitted, corpus: CorpusData) -> CorpusData:
    """The corpus with the rows of the regular users alone."""
    schema = pa.schema([field.with_nullable(True) for field in corpus.rows.schema])
    return replace(corpus, rows=_blocks(model, corpus).table(partial(_regular_rows, schema=schema), schema))


def _blocks(model: Fitted, corpus: CorpusData) -> Blocks[_RegularRows]:
    users = model.table("users").select(["user", "active_days"])
    return Blocks.by_user(corpus.rows, users, _with_regulars, corpus.partitions)


def _with_regulars(rows: pa.Table, users: pa.Table) -> _RegularRows:
    return _RegularRows(
        rows, users.filter(pc.field("active_days") >= MIN_ACTIVE_DAYS)["user"].combine_chunks()
    )


def _regular_rows(block: _RegularRows, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    rows = block.rows.filter(pc.is_in(block.rows["user"], block.regulars))
    return iter(rows.select(schema.names).cast(schema).to_batches())


def _block_traffic(
    rows: _RegularRows, days: tuple[int, int], n_pages: int, most_views: float, bounds: Bounds
) -> Traffic:
    block = Block.from_rows(rows.rows)
    first, last = days
    views = np.bincount(block.days - first, np.minimum(block.documents.totals, most_views), last - first + 1)
    regular = block.take_users(np.flatnonzero(pc.is_in(block.users, rows.regulars)))
    return Traffic(views, np.bincount(bounds.daily.thin(regular).documents.pages, minlength=n_pages))
