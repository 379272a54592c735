"""Applies retention to the models of earlier fits that a workspace keeps, such as the registry's champion."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.catalogue import MIXES, TableSpec
from topiclib.engines import Table
from topiclib.fitted import saved
from topiclib.storage import corpora
from topiclib.storage.manifest import StoredModel
from topiclib.storage.rewriting import Rewriter


class ModelExpiry(Rewriter):
    """Takes out the expired days, and the users who have no counts left. No name comes to Spark's driver."""

    def expire_earlier_models(self) -> list[StoredModel]:
        """Applies retention to the models of earlier fits, and returns those that were stored anew."""
        before = self.write.manifest.models
        current = self.write.current_model()
        self._rewrite_models(stored for stored in before.values() if stored.fit != current.fit)
        return [stored for stored in self.write.manifest.models.values() if stored != before[stored.id]]

    @property
    def _dropped_to(self) -> dt.date:
        return self.write.manifest.dropped_to or dt.date.min

    def _model_needs_erasure(self, fitted: saved.Fitted) -> bool:
        if fitted.record.first_day > self._dropped_to:
            return False
        days = fitted.table(MIXES.name).select(["day"])
        return len(days.map(partial(_first_expired_row, self._dropped_to), days.schema).arrow()) > 0

    def _table_needs_erasure(self, spec: TableSpec, table: Table) -> bool:
        return bool(spec.users)

    def _erase_from_table(self, spec: TableSpec, table: Table) -> Table:
        if "user" not in spec.users:
            return table
        table = table.semi_join(corpora.counted_users(self.write, self.spark))
        return table.map(partial(_drop_expired, self._dropped_to, spec.users), table.schema)


# Tasks that run on the workers.


def _first_expired_row(dropped_to: dt.date, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    yield batch.filter(pc.less_equal(batch["day"], dropped_to)).slice(0, 1)


def _drop_expired(
    dropped_to: dt.date, user_columns: tuple[str, ...], batch: pa.RecordBatch
) -> Iterator[pa.RecordBatch]:
    """Drops the expired days. Lists of other users are emptied, as only the current model's are read."""
    if "day" in batch.schema.names:
        batch = batch.filter(pc.greater(batch["day"], dropped_to))
    for index, field in enumerate(batch.schema):
        if field.name in user_columns and pa.types.is_list(field.type):
            batch = batch.set_column(index, field, pa.array([[]] * len(batch), field.type))
    yield batch
