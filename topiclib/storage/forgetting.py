"""Takes users out of every table and model of a workspace, and keeps old lines from bringing them back."""

from __future__ import annotations

import datetime as dt
import ipaddress
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from topiclib.engines import Table
from topiclib.engines.local_tables import LocalTable
from topiclib.fitted import saved
from topiclib.fs import parquet
from topiclib.models.relational import neighbourhoods as links
from topiclib.online import admission
from topiclib.storage import erased, model_store
from topiclib.storage.manifest import (
    DAILY_TABLES,
    LABEL_TABLES,
    REQUESTS,
    StoredDay,
    StoredModel,
    day_folder,
    model_folder,
    table_folder,
)
from topiclib.storage.workspace import RANKING, REPORT, SPARK_LOGS, Snapshot, Transaction
from topiclib.text.privacy import pseudonym

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def spellings(workspace: Snapshot, name: str) -> set[str]:
    """All that a user who is known by a name, an id or an address may be stored as."""
    names = {name}
    with suppress(ValueError):
        address = ipaddress.ip_interface(name).ip
        address = getattr(address, "ipv4_mapped", None) or address
        names |= {str(address), f"{address}/{address.max_prefixlen}"}
    names.add(workspace.current_id(name))
    hidden = workspace.manifest.pseudonymize != "none"
    return names | {pseudonym(workspace.secret, one) for one in names if hidden}


def forget(write: Transaction, names: Collection[str], spark: SparkSession | None) -> set[str]:
    """Returns the names that were found."""
    eraser = _Eraser(write, pa.array(sorted(names), pa.string()), spark)
    erased.add(write, names)
    _from_logs(write, names)
    for name in (write.folder / "tmp").children():
        if name.startswith(RANKING):  # left by a `recommend` that was killed
            write.folder.delete(f"tmp/{name}")
    if found := eraser.from_days() | eraser.from_models() | eraser.from_labels():
        write.folder.delete(REPORT)  # it shows some users
    return found


@dataclass
class _Eraser:
    write: Transaction
    users: pa.Array
    spark: SparkSession | None

    def from_days(self) -> set[str]:
        """Erases the users from the daily tables. Those who were taken for robots are in `requests` alone."""
        manifest = self.write.manifest
        days, counted = self._from_daily(manifest.days, "counts", DAILY_TABLES)
        requests, seen = self._from_daily(manifest.requests, REQUESTS, [REQUESTS])
        self.write.manifest = manifest.changed(days=days, requests=requests)
        return counted | seen

    def _from_daily(
        self, held: dict[dt.date, StoredDay], searched: str, tables: Collection[str]
    ) -> tuple[dict[dt.date, StoredDay], set[str]]:
        if not held:
            return {}, set()
        days, rows = dict(held), self._users_by_day(searched).of_users(self.users)
        for day, gone in Counter(rows["day"].to_pylist()).items():
            old = days.pop(day)
            if old.rows > gone:
                days[day] = old.model_copy(
                    update={"write": self.write.id, "rows": old.rows - gone, "erased": True}
                )
                for table in tables:
                    self._copy(day_folder(table, day, old.write), day_folder(table, day, self.write.id))
        return dict(sorted(days.items())), set(rows["user"].to_pylist())

    def from_labels(self) -> set[str]:
        write = self.write
        if not (old := write.manifest.document_labels):
            return set()
        if found := self._found(table_folder("document_labels", old)):
            for table in LABEL_TABLES:
                self._copy(table_folder(table, old), table_folder(table, write.id))
            left = any(map(len, parquet.batches(write.folder / table_folder("document_labels", write.id))))
            write.manifest = write.manifest.changed(document_labels=write.id if left else None)
        return found

    def from_models(self) -> set[str]:
        """A fit comes before its updates, which share its mixes and states, and each other's."""
        models, found, moved = dict(self.write.manifest.models), set[str](), dict[str, str]()
        for held in sorted(models.values(), key=lambda held: held.id != held.fit):
            fitted = saved.read(self.write.folder / held.folder, self.spark)
            if present := fitted.table("users").of_users(self.users)["user"].to_pylist():
                models[held.id] = self._without(held, fitted, moved)
                found.update(present)
        self.write.manifest = self.write.manifest.changed(models=models)
        return found

    def _without(self, held: StoredModel, fitted: saved.Fitted, moved: dict[str, str]) -> StoredModel:
        """`moved` says where each folder of mixes or states lies from now on."""
        folder = model_folder(own := self.write.new_id())
        kept: dict[str, Table] = {
            name: fitted.table(name).without_users(self.users)
            for name in ("users", "states")
            if name in fitted.tables
        }
        if saved.NEIGHBOURHOODS in fitted.tables:
            kept[saved.NEIGHBOURHOODS] = links.without_users(fitted.table(saved.NEIGHBOURHOODS), self.users)
        if "waiting" in fitted.tables:
            kept["waiting"] = LocalTable.of(
                admission.without_users(fitted.table("waiting").arrow(), self.users)
            )
        fitted = fitted._replace(tables=fitted.tables | kept)
        if held.id == held.fit:
            fitted = fitted._replace(mixes=(fitted.table("mixes").without_users(self.users),))
            (moved[held.mixes[0]],) = model_store.store(self.write, fitted, own)
            moved[model_store.own_table(held.folder, "states")] = model_store.own_table(folder, "states")
            return held.model_copy(update={"folder": folder, "mixes": [moved[held.mixes[0]]]})
        for table, names in (("mixes", held.mixes), ("states", held.states)):
            for name in names:
                if name not in moved:
                    moved[name] = table_folder(table, self.write.new_id()) if self._found(name) else name
                    self._copy(name, moved[name])
        mixes, states = ([moved[name] for name in names] for names in (held.mixes, held.states))
        model_store.store(self.write, fitted, own, mixes, states)
        return held.model_copy(update={"folder": folder, "mixes": mixes, "states": states})

    def _users_by_day(self, table: str) -> Table:
        if self.spark:
            from topiclib.engines.spark_tables import SparkTable

            return SparkTable(self.write.daily_frame(self.spark, table).select("day", "user"))
        schema = pa.schema({"day": pa.date32(), "user": pa.string()})
        return LocalTable(
            lambda: (b.select(schema.names).cast(schema) for b in self.write.daily_batches(table)), schema
        )

    def _found(self, folder: str) -> set[str]:
        table = saved.stored_table(self.spark, self.write.folder / folder)
        return set(table.select(["user"]).of_users(self.users)["user"].to_pylist())

    def _copy(self, old: str, new: str) -> None:
        if new != old:
            table = saved.stored_table(self.spark, self.write.folder / old)
            table.without_users(self.users).write(self.write.folder / new)


def _from_logs(write: Transaction, names: Collection[str]) -> None:
    """Spark's logs are free text, so any that spells out a name goes."""
    named = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)")
    logs = write.folder / SPARK_LOGS
    for name in logs.list():
        if named.search(logs.read(name).decode(errors="replace")):
            logs.delete(name)
