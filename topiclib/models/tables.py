"""Turns a model's arrays into the tables that users read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.corpus.blocks import Block
from topiclib.corpus.layout import Window, window_starts
from topiclib.engines import Engine, Table
from topiclib.models.mixer import Columns, Mixer

BATCH_ROWS = 500_000
LABEL_PAGES = 3
LABEL_CHARACTERS = 50  # for each page


def topics(columns: Columns, pages: pa.Array) -> pa.Table:
    """From (pages, topics) matrices. Within a topic the likeliest page comes first."""
    n_pages, n_topics = columns["probability"].shape
    order = np.argsort(-columns["probability"].T, axis=1, kind="stable")
    values = {name: np.take_along_axis(matrix.T, order, axis=1).ravel() for name, matrix in columns.items()}
    topic = np.repeat(np.arange(n_topics, dtype=np.int32), n_pages)
    return pa.table({"topic": topic, "page": pages.take(order.ravel()), **values})


def labels(
    probabilities: np.ndarray, shares: np.ndarray, pages: pa.Array, titles: Mapping[str, str]
) -> pa.Table:
    """A topic is named by the pages that add most to its divergence from the site as a whole."""
    overall = np.einsum("vk,k->v", probabilities, shares)[:, None]
    distinction = probabilities * (np.log(probabilities / overall) + 1e-6)  # with one topic, the likeliest
    names = []
    for ids in np.argsort(-distinction.T.round(9), axis=1, kind="stable")[:, :LABEL_PAGES]:
        parts = dict.fromkeys(titles.get(str(page), str(page)) for page in pages.take(ids).to_pylist())
        names.append(
            " · ".join(
                part if len(part) <= LABEL_CHARACTERS else f"{part[:LABEL_CHARACTERS]}…" for part in parts
            )
        )
    return pa.table({"topic": np.arange(len(names), dtype=np.int32), "label": names, "share": shares})


def mixes(
    blocks: Engine[Block], mixer: Mixer, user_type: pa.DataType, page_ids: np.ndarray | None = None
) -> Table:
    """`page_ids` is for blocks with another vocabulary than the model's."""
    keys = {"day": pa.date32(), "user": user_type, "topic": pa.int32()}
    schema = pa.schema(keys | dict.fromkeys(mixer.mix_columns, pa.float64()))
    return blocks.table(partial(_mix_rows, mixer=mixer, schema=schema, page_ids=page_ids), schema)


def users(blocks: Engine[Block], mixer: Mixer, user_type: pa.DataType) -> Table:
    keys = {"user": user_type, "active_days": pa.int32()}
    schema = pa.schema(keys | dict.fromkeys(mixer.user_columns, pa.float64()))
    return blocks.table(partial(_user_rows, mixer=mixer, schema=schema), schema)


def trends(blocks: Engine[Block], mixer: Mixer, first_day: int, last_day: int) -> pa.Table:
    (views,) = blocks.sum(partial(_daily_views, mixer=mixer, first_day=first_day, last_day=last_day))
    return _trend_rows(np.arange(first_day, last_day + 1), views)


def trends_by(daily: pa.Table, period: Window) -> pa.Table:
    """Each period is named by its first day."""
    starts, place = np.unique(
        window_starts(np.array(daily["day"].cast(pa.int32())), period), return_inverse=True
    )
    topic = np.array(daily["topic"])
    views = np.zeros((len(starts), topic.max() + 1))
    np.add.at(views, (place, topic), np.array(daily["views"]))
    return _trend_rows(starts, views)


class _DailyViews(NamedTuple):
    views: np.ndarray  # (days, topics)


def _daily_views(block: Block, mixer: Mixer, first_day: int, last_day: int) -> _DailyViews:
    views = np.zeros((last_day - first_day + 1, mixer.topics.shape[1]))
    np.add.at(views, block.days - first_day, mixer.weights(block) * block.documents.totals[:, None])
    return _DailyViews(views)


def _trend_rows(days: np.ndarray, views: np.ndarray) -> pa.Table:
    days, views = days[views.any(axis=1)], views[views.any(axis=1)]
    columns = {
        "day": pa.array(np.repeat(days, views.shape[1]).astype(np.int32), pa.date32()),
        "topic": np.tile(np.arange(views.shape[1], dtype=np.int32), len(days)),
    }
    return pa.table(
        columns | {"share": (views / views.sum(axis=1, keepdims=True)).ravel(), "views": views.ravel()}
    )


def _mix_rows(
    block: Block, mixer: Mixer, schema: pa.Schema, page_ids: np.ndarray | None
) -> Iterator[pa.RecordBatch]:
    block, n_topics = block if page_ids is None else block.renumbered(page_ids), mixer.topics.shape[1]
    batch = block.user_starts[:-1] * n_topics // BATCH_ROWS
    for members in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(batch)) + 1):
        part = block.take_users(members)
        document, topic = np.divmod(np.arange(len(part.days) * n_topics), n_topics)
        keys = [part.days[document], part.users.take(part.document_users[document]), topic]
        yield pa.record_batch(
            [*keys, *(matrix.ravel() for matrix in mixer.mixes(part).values())], schema=schema
        )


def _user_rows(block: Block, mixer: Mixer, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    yield pa.record_batch([block.users, block.active_days, *mixer.users(block).values()], schema=schema)
