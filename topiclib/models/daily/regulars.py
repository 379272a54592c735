"""What a site's regular users opened: those who had come on several days before some model was made."""

from __future__ import annotations

import copy
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.corpus import Corpus
from topiclib.corpus.blocks import Block
from topiclib.corpus.bounds import Bounds
from topiclib.engines import Engine
from topiclib.models.saved import Fitted

LEAST_DAYS = 2


class Traffic(NamedTuple):
    views: np.ndarray  # (days,) by anybody, from the corpus's first day on
    regular_visits: (
        np.ndarray
    )  # (the corpus's pages,) the user-days of regular users on which each was opened


class _Rows(NamedTuple):
    rows: pa.Table
    regulars: pa.Array


def traffic(model: Fitted, corpus: Corpus, most_views: float) -> Traffic:
    """No user's day counts for more than `most_views`."""
    work = _blocks(model, corpus)
    n_pages, bounds = len(corpus._vocabulary.pages), model.record.origin.bounds
    found = work.sum(
        partial(_traffic, days=corpus._day_numbers, n_pages=n_pages, most_views=most_views, bounds=bounds)
    )
    work.release()
    return found


def only(model: Fitted, corpus: Corpus) -> Corpus:
    """The corpus with the rows of the regular users alone."""
    result = copy.copy(corpus)
    schema = pa.schema([field.with_nullable(True) for field in corpus._table.schema])
    result._table = _blocks(model, corpus).table(
        lambda block: iter(_of_regulars(block).select(schema.names).cast(schema).to_batches()), schema
    )
    return result


def _blocks(model: Fitted, corpus: Corpus) -> Engine[_Rows]:
    known = model.table("users").select(["user", "active_days"])
    return corpus._table.by_user(known, _with_regulars, corpus._partitions)


def _with_regulars(rows: pa.Table, known: pa.Table) -> _Rows:
    return _Rows(rows, known.filter(pc.field("active_days") >= LEAST_DAYS)["user"].combine_chunks())


def _of_regulars(block: _Rows) -> pa.Table:
    return block.rows.filter(pc.is_in(block.rows["user"], block.regulars))


def _traffic(rows: _Rows, days: tuple[int, int], n_pages: int, most_views: float, bounds: Bounds) -> Traffic:
    block, (first, last) = Block.from_rows(rows.rows), days
    views = np.bincount(block.days - first, np.minimum(block.documents.totals, most_views), last - first + 1)
    regular = block.take_users(np.flatnonzero(pc.is_in(block.users, rows.regulars)))
    return Traffic(views, np.bincount(bounds.of_days.applied(regular).documents.pages, minlength=n_pages))
