"""A fitted model's forecast as tables, and the answers that are drawn from them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.corpus.blocks import Block
from topiclib.engines import Engine, Table
from topiclib.models import tables
from topiclib.models.forecast.blend import Blend
from topiclib.models.forecast.scoring import Forecaster, Profiles, profile_schema
from topiclib.models.mixer import Predictor

BATCH_USERS = 5_000
BATCH_ROWS = 200_000


class Pages(NamedTuple):
    """What the driver keeps of a model, in order of page id. It is stored as the table `pages`."""

    names: pa.Array
    topics: np.ndarray  # (pages, topics) φ
    lift: np.ndarray
    base: np.ndarray

    def to_table(self) -> pa.Table:
        table = tables.by_page(self.names, {"topics": self.topics})
        return table.append_column("lift", [self.lift]).append_column("base", [self.base])

    @classmethod
    def from_table(cls, table: pa.Table) -> Pages:
        topics = tables.matrices(table)["topics"]
        return cls(table["page"].combine_chunks(), topics, np.array(table["lift"]), np.array(table["base"]))

    @property
    def forecaster(self) -> Forecaster:
        return Forecaster(self.topics * self.lift[:, None], self.base)


def profiles(blocks: Engine[Block], mixer: Predictor, blend: Blend, user_type: pa.DataType) -> Table:
    return blocks.table(partial(_profile_rows, mixer=mixer, blend=blend), profile_schema(user_type))


def positions(names: pa.Array, among: pa.Array) -> np.ndarray:
    """−1 where a name is not there. The number 7 and the text "7" are the same name."""
    return np.array(pc.index_in(names.cast(pa.string()), among.cast(pa.string())).fill_null(-1))


def probabilities(rows: pa.Table, pages: Pages, known: Table, newcomer: np.ndarray) -> np.ndarray:
    """For rows of day, user and page. Only the profiles of those users are fetched."""
    forecaster, result = pages.forecaster, np.zeros(len(rows))
    page, day = positions(rows["page"], pages.names), np.array(rows["day"].cast(pa.int32()))
    found = known.of_users(pc.unique(rows["user"])).combine_chunks().to_batches()
    groups = [
        (Profiles.from_batch(batch), positions(rows["user"], batch["user"])) for batch in found if len(batch)
    ]
    unknown = np.all([user < 0 for _, user in groups] or [np.ones(len(rows), bool)], axis=0)
    for group, user in [*groups, (Profiles.newcomer(newcomer), np.where(unknown, 0, -1))]:
        chosen = np.flatnonzero((user >= 0) & (page >= 0))
        for start in range(0, len(chosen), BATCH_ROWS):
            part = chosen[start : start + BATCH_ROWS]
            result[part] = forecaster.probabilities(group, user[part], day[part], page[part])
    return result


def recommendation_schema(user_type: pa.DataType, page_type: pa.DataType) -> pa.Schema:
    return pa.schema({"user": user_type, "rank": pa.int32(), "page": page_type, "probability": pa.float64()})


def recommend(batch: pa.RecordBatch, pages: Pages, day: int, n: int, seen: bool) -> Iterator[pa.RecordBatch]:
    """From a batch of the table `profiles`."""
    forecaster, step = pages.forecaster, max(BATCH_ROWS // n, 1)
    for start in range(0, len(batch), step):
        group = Profiles.from_batch(batch.slice(start, step))
        ids, chances = forecaster.top(group, day, n, seen)
        user, place = np.nonzero(ids >= 0)
        columns = [
            group.users.take(user),
            place + 1,
            pages.names.take(ids[user, place]),
            chances[user, place],
        ]
        yield pa.record_batch(columns, schema=recommendation_schema(group.users.type, pages.names.type))


def _profile_rows(block: Block, mixer: Predictor, blend: Blend) -> Iterator[pa.RecordBatch]:
    for start in range(0, len(block.users), BATCH_USERS):
        part = block.take_users(np.arange(start, min(start + BATCH_USERS, len(block.users))))
        yield blend.profiles(part, mixer.outlook(part)).to_batch()
