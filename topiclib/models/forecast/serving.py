"""A fitted model's forecast, from its tables `pages`, `weights` and `states`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.dates import day_number
from topiclib.engines import Table
from topiclib.models import tables
from topiclib.models.forecast.blend import Blend, Popularity, Weights
from topiclib.models.forecast.scoring import Forecaster
from topiclib.models.saved import Fitted
from topiclib.models.states import States

BATCH_ROWS = 200_000


@dataclass(frozen=True)
class Pages:
    """What the driver keeps of a model, in order of page id."""

    names: pa.Array
    topics: np.ndarray  # (pages, topics) φ
    popularity: Popularity
    weights: Weights
    cut: int  # the day after the model's last

    @classmethod
    def of(cls, fitted: Fitted) -> Pages:
        table, (weights,) = fitted.table("pages").arrow(), fitted.table("weights").arrow().to_pylist()
        matrices = tables.matrices(table)
        popularity = Popularity(
            np.array(table["views"]), np.array(table["visits"]), matrices["recent_visits"].T
        )
        cut = day_number(fitted.record.last_day) + 1
        return cls(table["page"].combine_chunks(), matrices["topics"], popularity, Weights(**weights), cut)

    def to_table(self) -> pa.Table:
        views, visits, recent = self.popularity
        table = tables.by_page(self.names, {"topics": self.topics, "recent_visits": recent.T})
        return table.append_column("views", [views]).append_column("visits", [visits.astype(np.float64)])

    @cached_property
    def blend(self) -> Blend:
        return Blend.of(self.weights, self.popularity, self.cut)

    @cached_property
    def forecaster(self) -> Forecaster:
        return self.blend.forecaster(self.topics)

    def chances(self, states: States, users: np.ndarray, days: np.ndarray, pages: np.ndarray) -> np.ndarray:
        """For each triple of a position in `states`, a day and a page id."""
        profiles, result = states.profiles(self.blend), np.empty(len(pages))
        for start in range(0, len(pages), BATCH_ROWS):
            part = slice(start, start + BATCH_ROWS)
            result[part] = self.forecaster.probabilities(profiles, users[part], days[part], pages[part])
        return result


def probabilities(rows: pa.Table, pages: Pages, known: Table, newcomer: np.ndarray) -> np.ndarray:
    """For rows of day, user and page. Only the states of those users are fetched."""
    page, day = tables.positions(rows["page"], pages.names), np.array(rows["day"].cast(pa.int32()))
    found = known.of_users(pc.unique(rows["user"])).combine_chunks().to_batches()
    groups = [
        (States.from_batch(batch), tables.positions(rows["user"], batch["user"]))
        for batch in found
        if len(batch)
    ]
    unknown = np.all([user < 0 for _, user in groups] or [np.ones(len(rows), bool)], axis=0)
    result = np.zeros(len(rows))
    for group, user in [*groups, (States.newcomers(pa.array([""]), newcomer), np.where(unknown, 0, -1))]:
        chosen = np.flatnonzero((user >= 0) & (page >= 0))
        result[chosen] = pages.chances(group, user[chosen], day[chosen], page[chosen])
    return result


def recommendation_schema(user_type: pa.DataType, page_type: pa.DataType) -> pa.Schema:
    return pa.schema({"user": user_type, "rank": pa.int32(), "page": page_type, "probability": pa.float64()})


def recommend(batch: pa.RecordBatch, pages: Pages, day: int, n: int, seen: bool) -> Iterator[pa.RecordBatch]:
    """From a batch of the table `states`."""
    step = max(BATCH_ROWS // n, 1)
    for start in range(0, len(batch), step):
        group = States.from_batch(batch.slice(start, step)).profiles(pages.blend)
        ids, chances = pages.forecaster.top(group, day, n, seen)
        user, place = np.nonzero(ids >= 0)
        columns = [
            group.users.take(user),
            place + 1,
            pages.names.take(ids[user, place]),
            chances[user, place],
        ]
        yield pa.record_batch(columns, schema=recommendation_schema(group.users.type, pages.names.type))
