"""All that a model keeps of each user: enough to forecast, and to go on without their earlier days."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.corpus.blocks import Block, Documents, take_ranges

BATCH_USERS = 5_000

Columns = dict[str, np.ndarray]


class MixForecast(NamedTuple):
    """Users' predicted mixes.

    Δ days after a user's last, the mix is a × now + (1 − a) × taste, where a = (1 − mobility)^Δ.
    """

    now: np.ndarray  # (users, topics) the mix on the user's last day
    taste: np.ndarray  # (users, topics) the long-run mix
    mobility: np.ndarray  # (users,)

    @classmethod
    def steady(cls, mixes: np.ndarray) -> MixForecast:
        """The prediction that the mixes never change."""
        return cls(mixes, mixes, np.zeros(len(mixes)))


class States(NamedTuple):
    """Some rows of the table `states`."""

    users: pa.Array
    last_days: np.ndarray
    active_days: np.ndarray
    mix_forecast: MixForecast
    views: Documents  # a row for each user
    visits: np.ndarray  # (entries of `views`, half-lives) decayed visit counts as of last_day
    memory: pa.Array  # a list of numbers for each user, which only the model's own kind reads
    faded: pa.Array  # for each user, decayed topic counts as of last_day + 1. Empty for a newcomer

    @classmethod
    def of_block(cls, block: Block, outlook: MixForecast, half_lives: Sequence[float]) -> States:
        """The states of a block's users, with empty memories."""
        views = block.pool_days().documents
        visits = decayed_visits(block, views, block.last_days[block.document_users] - block.days, half_lives)
        memory = no_memory(len(block.users))
        return cls(block.users, block.last_days, block.active_days, outlook, views, visits, memory, memory)

    @classmethod
    def newcomers(cls, users: pa.Array, mix: np.ndarray) -> States:
        zeros = np.zeros(len(users), np.int32)
        mixes = np.tile(mix, (len(users), 1))
        no_views = Documents.empty(len(users))
        visits = np.empty((0, 1), np.float32)
        memory = no_memory(len(users))
        return cls(users, zeros, zeros, MixForecast.steady(mixes), no_views, visits, memory, memory)

    @classmethod
    def from_batch(cls, batch: pa.RecordBatch) -> States:
        now, taste, pages, views, visits = (
            np.array(batch[name].flatten()) for name in ("now", "taste", "page_ids", "views", "visits")
        )
        starts = np.concatenate([[0], np.cumsum(batch["page_ids"].value_lengths())]).astype(np.int64)
        return cls(
            batch["user"],
            np.array(batch["last_day"].cast(pa.int32())),
            np.array(batch["active_days"]),
            MixForecast(now.reshape(len(batch), -1), taste.reshape(len(batch), -1), np.array(batch["pace"])),
            Documents(starts, pages, views),
            visits.reshape(len(pages), -1 if len(pages) else 1),
            batch["memory"],
            batch["faded"],
        )

    def to_batch(self, columns: Columns) -> pa.RecordBatch:
        """The rows as Arrow. `columns` are those that the kind of model adds to the table `users`."""
        now, taste, pace = self.mix_forecast
        starts, pages, views = self.views
        by_topic = np.arange(len(now) + 1) * now.shape[1]
        lists = [(by_topic, now.ravel()), (by_topic, taste.ravel())]
        lists += [(starts, pages), (starts, views), (starts * self.visits.shape[1], self.visits.ravel())]
        values = [self.users, self.active_days, *with_nulls(columns), self.last_days, pace]
        values += [*(pa.ListArray.from_arrays(*pair) for pair in lists), self.memory, self.faded]
        return pa.record_batch(values, schema=schema(self.users.type, list(columns)))

    def take(self, users: np.ndarray) -> States:
        starts, entries = take_ranges(self.views.starts, users)
        return States(
            users=self.users.take(users),
            last_days=self.last_days[users],
            active_days=self.active_days[users],
            mix_forecast=MixForecast(*(values[users] for values in self.mix_forecast)),
            views=Documents(starts, self.views.pages[entries], self.views.counts[entries]),
            visits=self.visits[entries],
            memory=self.memory.take(users),
            faded=self.faded.take(users),
        )

    def visits_on(self, day: int, half_lives: Sequence[float]) -> np.ndarray:
        """(entries of `views`, half-lives) the visit counts, decayed to `day`."""
        decay = 0.5 ** ((day - self.last_days)[:, None] / np.array(half_lives))
        return self.visits * np.repeat(decay.astype(np.float32), self.views.lengths, axis=0)

    def expected(self, users: np.ndarray, days: np.ndarray | int) -> np.ndarray:
        """(2, users, topics) those users' tastes, and the mixes expected of them on those days."""
        now, taste, mobility = (values[users] for values in self.mix_forecast)
        persistence = (1 - mobility) ** (days - self.last_days[users])
        return np.array([taste, taste + persistence[:, None] * (now - taste)])


def decayed_visits(
    block: Block, views: Documents, ages: np.ndarray, half_lives: Sequence[float]
) -> np.ndarray:
    """(entries of the users' pooled `views`, half-lives) visit counts, decayed by each document's age."""
    rows = block.documents.rows
    entries = views.entry_indices(block.document_users[rows], block.documents.pages)
    decayed = [
        np.bincount(entries, (0.5 ** (ages / half_life))[rows], len(views.pages)) for half_life in half_lives
    ]
    return np.column_stack(decayed).astype(np.float32)


def with_nulls(columns: Columns) -> list[pa.Array]:
    """The columns as Arrow, with null for NaN."""
    return [pa.array(values, from_pandas=True) for values in columns.values()]


def schema(user_type: pa.DataType, user_columns: Sequence[str]) -> pa.Schema:
    """The schema of `states`. It starts with the columns of the table `users`."""
    return pa.schema(
        {"user": user_type, "active_days": pa.int32()}
        | dict.fromkeys(user_columns, pa.float64())
        | {"last_day": pa.date32(), "pace": pa.float64()}
        | dict.fromkeys(("now", "taste"), pa.list_(pa.float64()))
        | {"page_ids": pa.list_(pa.int32())}
        | dict.fromkeys(("views", "visits", "memory", "faded"), pa.list_(pa.float32()))
    )


def no_memory(n_users: int) -> pa.Array:
    return pa.ListArray.from_arrays(np.zeros(n_users + 1, np.int32), np.empty(0, np.float32))


def as_lists(matrix: np.ndarray) -> pa.Array:
    """Flattens each row of an array into an Arrow list."""
    width = int(np.prod(matrix.shape[1:]))
    return pa.ListArray.from_arrays(np.arange(len(matrix) + 1) * width, matrix.ravel())


def as_matrix(lists: pa.Array | pa.ChunkedArray, width: int, empty: np.ndarray | float = 0) -> np.ndarray:
    """Undoes `as_lists`. An empty list gives the row `empty`."""
    values = lists.combine_chunks() if isinstance(lists, pa.ChunkedArray) else lists
    matrix = np.full((len(values), width), empty, np.float64)
    matrix[np.array(values.value_lengths()) > 0] = np.array(values.flatten()).reshape(-1, width)
    return matrix
