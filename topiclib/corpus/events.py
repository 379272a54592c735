"""The events behind a corpus: its views in order, with where they came from, and what else users did.

The columns are those of `catalogue.EVENTS`. Where there are only counts, each is an event without a time.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core import referrers
from topiclib.core.catalogue import EVENTS
from topiclib.core.channels import Channel
from topiclib.core.visits import VIEW_EVENTS
from topiclib.corpus.sampling import hash_names
from topiclib.engines import LazyTable, Table
from topiclib.files.parquet import conform_to_schema

Result = TypeVar("Result")


def schema(user_type: pa.DataType) -> pa.Schema:
    return EVENTS.schema.set(EVENTS.schema.get_field_index("user"), pa.field("user", user_type))


def of_counts(counts: Table) -> Table:
    """From day, user, page and count."""
    events = schema(counts.schema.field("user").type)
    return counts.map(partial(_count_rows, events), events)


def of_referrers(rows: Table) -> Table:
    """From rows that have a `referrer`, if any is recorded, in place of their channel and source."""
    events = schema(rows.schema.field("user").type)
    return rows.map(partial(_origin_rows, events), events)


def with_user_type(events: LazyTable, user_type: pa.DataType) -> LazyTable:
    """A model whose users are text may learn days whose users are numbers."""

    def cast() -> Table:
        rows = events.resolve()
        if rows.schema == schema(user_type):
            return rows
        return rows.cast(schema(user_type))

    return LazyTable(cast)


def view_names(names: list[str]) -> list[str]:
    """Those of the events' names that are usual for a view."""
    return [name for name in names if re.fullmatch(VIEW_EVENTS, name, re.IGNORECASE)]


def on_sample(events: Table, fraction: float, task: Callable[[pa.Table], Result]) -> Result:
    """Runs one task on all the events of a share of the users."""
    if fraction < 1:
        events = events.map(partial(_sampled_rows, fraction), events.schema)
    return events.gather(task)


def user_draws(users: pa.Array) -> np.ndarray:
    """A number from 0 to 1 for each name."""
    encoded = users.dictionary_encode()
    return ((hash_names(encoded.dictionary) >> np.uint64(11)) / 2.0**53)[np.asarray(encoded.indices)]


# Tasks that run on the workers.


def _count_rows(events: pa.Schema, counts: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    yield conform_to_schema(counts.append_column("views", counts["count"]), events)


def _origin_rows(events: pa.Schema, rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    channel = source = pa.nulls(len(rows), pa.string())
    if "referrer" in rows.schema.names:
        codes, texts = pd.factorize(rows["referrer"].cast(pa.string()).fill_null("").to_pandas())
        parsed = list(map(referrers.parse_referrer, texts))
        channel = pa.array([referrer.channel.value for referrer in parsed], pa.string()).take(codes)
        source = pa.array([referrer.host for referrer in parsed], pa.string()).take(codes)
    pages = rows["page"].cast(pa.string())
    urls = pages.filter(pc.match_substring_regex(pages, referrers.HAS_CAMPAIGN)).unique()
    campaigns = [
        referrers.parse_campaign(url) or referrers.Campaign(Channel.CAMPAIGN, None)
        for url in urls.to_pylist()
    ]
    matches = pc.index_in(pages, urls)
    channel = pc.coalesce(pa.array([c.channel.value for c in campaigns], pa.string()).take(matches), channel)
    source = pc.coalesce(pa.array([c.source for c in campaigns], pa.string()).take(matches), source)
    yield conform_to_schema(rows.append_column("channel", channel).append_column("source", source), events)


def _sampled_rows(fraction: float, rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    yield rows.filter(user_draws(rows["user"]) < fraction)
