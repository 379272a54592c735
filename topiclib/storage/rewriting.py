"""Stores models anew without some of their rows, for `forget` and for retention."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from topiclib.core import catalogue
from topiclib.core.catalogue import MIXES, STATES, TableSpec
from topiclib.engines import Table, made
from topiclib.fitted import saved
from topiclib.storage import model_store
from topiclib.storage.manifest import StoredModel, model_folder, table_folder
from topiclib.storage.workspace import Transaction

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass
class Rewriter(ABC):
    """A subclass says which rows go. The caller commits."""

    write: Transaction
    spark: SparkSession | None

    @abstractmethod
    def _is_stale(self, fitted: saved.Fitted) -> bool:
        """Whether a model has anything to lose."""

    @abstractmethod
    def _may_change(self, spec: TableSpec, table: Table) -> bool: ...

    @abstractmethod
    def _erased(self, spec: TableSpec, table: Table) -> Table: ...

    def _rewrite(self, chosen: Iterable[StoredModel]) -> None:
        """A fit comes before its updates, which share its mixes and states, and each other's."""
        models = dict(self.write.manifest.models)
        moved: dict[str, str] = {}
        for stored in sorted(chosen, key=lambda stored: stored.id != stored.fit):
            fitted = saved.read(self.write.folder / stored.folder, self.spark)
            has_moved = any(moved.get(name, name) != name for name in (*stored.mixes, *stored.states))
            if self._is_stale(fitted) or has_moved:
                models[stored.id] = self._store(stored, self._erased_model(fitted), moved)
        self.write.manifest = self.write.manifest.changed(models=models)

    def _erased_model(self, fitted: saved.Fitted) -> saved.Fitted:
        tables = fitted.tables.items()
        return fitted._replace(
            tables={name: self._erased(catalogue.of_model(name), made(table)) for name, table in tables}
        )

    def _store(self, stored: StoredModel, fitted: saved.Fitted, moved: dict[str, str]) -> StoredModel:
        """`moved` says where each folder of mixes or states lies from now on."""
        new = self.write.new_id()
        folder = model_folder(new)
        if stored.id == stored.fit:
            fitted = fitted._replace(mixes=(self._erased(MIXES, fitted.table(MIXES.name)),))
            (moved[stored.mixes[0]],) = model_store.store(self.write, fitted, new)
            moved[model_store.own_table(stored.folder, STATES.name)] = model_store.own_table(
                folder, STATES.name
            )
            return stored.model_copy(update={"folder": folder, "mixes": [moved[stored.mixes[0]]]})
        for spec, names in ((MIXES, stored.mixes), (STATES, stored.states)):
            for name in names:
                if name not in moved and self._may_change(spec, self._stored(name)):
                    moved[name] = table_folder(spec.name, self.write.new_id())
                    self._copy(spec, name, moved[name])
                moved.setdefault(name, name)
        mixes = [moved[name] for name in stored.mixes]
        states = [moved[name] for name in stored.states]
        model_store.store(self.write, fitted, new, mixes, states)
        return stored.model_copy(update={"folder": folder, "mixes": mixes, "states": states})

    def _stored(self, folder: str) -> Table:
        return saved.stored_table(self.spark, self.write.folder / folder)

    def _copy(self, spec: TableSpec, old: str, new: str) -> None:
        self._erased(spec, self._stored(old)).write(self.write.folder / new)
