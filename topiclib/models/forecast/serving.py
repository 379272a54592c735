"""A fitted model's forecast, from its tables `pages`, `neighbours`, `weights` and `states`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.dates import day_number
from topiclib.engines import Table
from topiclib.models import tables
from topiclib.models.forecast.forecaster import Forecaster
from topiclib.models.forecast.neighbours import Neighbours
from topiclib.models.forecast.popularity import Popularity
from topiclib.models.forecast.site import Site
from topiclib.models.forecast.weights import Learned, horizon_of, read_learned
from topiclib.models.saved import Fitted
from topiclib.models.states import States

BATCH_ROWS = 200_000


@dataclass(frozen=True)
class Pages:
    """What the driver keeps of a model, in order of page id."""

    names: pa.Array
    site: Site
    learned: Sequence[Learned]  # for each horizon

    @classmethod
    def of(cls, fitted: Fitted) -> Pages:
        table, record = fitted.table("pages").arrow(), fitted.record
        matrices = tables.matrices(table)
        site = Site(
            topics=matrices["topics"],
            popularity=Popularity(
                np.array(table["views"]), np.array(table["visits"]), matrices["recent_visits"].T
            ),
            neighbours=Neighbours.from_table(fitted.table("neighbours").arrow(), len(table)),
            scales=record.scales,
            cut=day_number(record.last_day) + 1,
        )
        return cls(table["page"].combine_chunks(), site, read_learned(fitted.table("weights").arrow()))

    def forecaster(self, day: int) -> Forecaster:
        return Forecaster(self.site, self.learned[int(horizon_of(day - self.site.cut + 1))].weights)

    def chances(self, states: States, users: np.ndarray, days: np.ndarray, pages: np.ndarray) -> np.ndarray:
        """For each triple of a position in `states`, a day and a page id."""
        horizons, result = horizon_of(days - self.site.cut + 1), np.empty(len(pages))
        for horizon in np.unique(horizons):
            forecaster = Forecaster(self.site, self.learned[horizon].weights)
            chosen = np.flatnonzero(horizons == horizon)
            for part in np.array_split(chosen, 1 + len(chosen) // BATCH_ROWS):
                result[part] = forecaster.probabilities(states, users[part], days[part], pages[part])
        return result


def pages_table(names: pa.Array, site: Site) -> pa.Table:
    views, visits, recent = site.popularity
    table = tables.by_page(names, {"topics": site.topics, "recent_visits": recent.T})
    return table.append_column("views", [views]).append_column("visits", [visits])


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
    step, forecaster = max(BATCH_ROWS // n, 1), pages.forecaster(day)
    for start in range(0, len(batch), step):
        group = States.from_batch(batch.slice(start, step))
        ids, chances = forecaster.top(group, day, n, seen)
        user, place = np.nonzero(ids >= 0)
        columns = [
            group.users.take(user),
            place + 1,
            pages.names.take(ids[user, place]),
            chances[user, place],
        ]
        yield pa.record_batch(columns, schema=recommendation_schema(group.users.type, pages.names.type))
