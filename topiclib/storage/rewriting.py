"""Stores models anew without some of their rows, for `forget` and for retention."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from topiclib.core import catalogue
from topiclib.core.catalogue import MIXES, STATES, TableSpec
from topiclib.engines import Table, resolve_table
from topiclib.fitted import saved
from topiclib.storage import model_store
from topiclib.storage.manifest import StoredModel, model_folder, table_folder
from topiclib.storage.workspace import Transaction

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass
class Rewriter(ABC):
    """Rewrites a workspace's models. A subclass says which rows go, and the caller commits."""

    write: Transaction
    spark: SparkSession | None

    @abstractmethod
    def _model_needs_erasure(self, fitted: saved.Fitted) -> bool:
        """Whether a model has any rows that must go."""

    @abstractmethod
    def _table_needs_erasure(self, spec: TableSpec, table: Table) -> bool:
        """Whether a table may have rows that must go."""

    @abstractmethod
    def _erase_from_table(self, spec: TableSpec, table: Table) -> Table:
        """The table without those rows."""

    def _erase_from_model(self, fitted: saved.Fitted) -> saved.Fitted:
        """The model without those rows, in all tables but `mixes`."""
        return fitted._replace(
            tables={
                name: self._erase_from_table(catalogue.of_model(name), resolve_table(table))
                for name, table in fitted.tables.items()
            }
        )

    def _rewrite_models(self, candidates: Iterable[StoredModel]) -> None:
        """Stores anew those that have rows to lose, or that share a folder which has moved."""
        models = dict(self.write.manifest.models)
        moved: dict[str, str] = {}  # where each shared folder of mixes or states lies from now on
        for stored in model_store.fits_first(candidates):
            fitted = saved.read(self.write.folder / stored.folder, self.spark)
            has_moved = any(moved.get(name, name) != name for name in (*stored.mixes, *stored.states))
            if self._model_needs_erasure(fitted) or has_moved:
                store = self._store_fit if stored.is_fit else self._store_update
                rewritten = store(stored, self._erase_from_model(fitted), moved)
                # Earlier copies have the same rows. The caller points MLflow's run to the new folders.
                models[stored.id] = rewritten.model_copy(update={"pinned_folders": []})
        self.write.manifest = self.write.manifest.changed(models=models)

    def _store_fit(self, stored: StoredModel, fitted: saved.Fitted, moved: dict[str, str]) -> StoredModel:
        new_id = self.write.new_id()
        folder = model_folder(new_id)
        fitted = fitted._replace(mixes=(self._erase_from_table(MIXES, fitted.table(MIXES.name)),))
        mixes = model_store.store(self.write, fitted, new_id)
        moved[stored.mixes[0]] = mixes[0]
        old_states = model_store.table_in_model(stored.folder, STATES.name)
        moved[old_states] = model_store.table_in_model(folder, STATES.name)
        return stored.model_copy(update={"folder": folder, "mixes": mixes})

    def _store_update(self, stored: StoredModel, fitted: saved.Fitted, moved: dict[str, str]) -> StoredModel:
        new_id = self.write.new_id()
        mixes = [self._move_shared(MIXES, folder, moved) for folder in stored.mixes]
        states = [self._move_shared(STATES, folder, moved) for folder in stored.states]
        model_store.store(self.write, fitted, new_id, mixes, states)
        return stored.model_copy(update={"folder": model_folder(new_id), "mixes": mixes, "states": states})

    def _move_shared(self, spec: TableSpec, folder: str, moved: dict[str, str]) -> str:
        """Rewrites a shared folder if it needs that and has not been seen. Returns where it now lies."""
        if folder not in moved and self._table_needs_erasure(spec, self._open(folder)):
            moved[folder] = table_folder(spec.name, self.write.new_id())
            self._rewrite_folder(spec, folder, moved[folder])
        return moved.setdefault(folder, folder)

    def _open(self, folder: str) -> Table:
        return saved.open_parquet(self.spark, self.write.folder / folder)

    def _rewrite_folder(self, spec: TableSpec, old: str, new: str) -> None:
        self._erase_from_table(spec, self._open(old)).write(self.write.folder / new)
