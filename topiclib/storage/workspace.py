"""Reading a workspace as one manifest describes it, and changing it in one step."""

from __future__ import annotations

import datetime as dt
import itertools
import pkgutil
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from topiclib.core import catalogue
from topiclib.core.catalogue import COUNTS, FORGOTTEN, INGEST, SOURCES, Home, TableSpec
from topiclib.core.errors import InputError
from topiclib.core.nouns import AUTHORED, TEXT, Nouns
from topiclib.core.settings import Settings
from topiclib.files import parquet, records
from topiclib.files.folder import OTHERS, Folder, LocalFolder
from topiclib.storage import checkpoints, old_formats
from topiclib.storage.manifest import Manifest, StoredDay, StoredModel, day_folder, run_folder, table_folder
from topiclib.storage.sources import Source

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

SECRET = "secret.key"
SPARK_LOGS = "spark-logs"
REPORT = "report.html"
MLFLOW = "mlflow"
PUBLISHED = "published"
ERASURES = "erasures"
RANKING = "recommend-"  # starts the name of a scratch folder, which a reader makes
KEPT_MANIFESTS = 2  # so that a reader can finish while one write passes it

_WRITE_ID = r"\d{8}T\d{6}-[0-9a-f]{6}"
_OWN = re.compile(
    rf"(?:(?:tables/\w+/write=|models/|runs/|tmp/){_WRITE_ID}(?:-\d+)?|manifest/\d{{8}}\.json|mlflow/(?:mlflow\.db.*|artifacts)"
    rf"|{checkpoints.FOLDER}/{checkpoints.KEY}|tmp/{RANKING}[0-9a-f]{{12}}|{SPARK_LOGS}|{SECRET}|{ERASURES}|{PUBLISHED}/\w+/(?:_delta_log|_topiclib|part-[^/]*)|{REPORT}|\.lock|\.lease)(?:/.*)?"
)
_OWN_AT_TOP = {"tables", "models", "runs", "tmp", checkpoints.FOLDER, SECRET}
_WHOLLY_OWN = {"manifest", MLFLOW, PUBLISHED, ERASURES, SPARK_LOGS, REPORT, ".lock"}
_PARTIAL = re.compile(r"\.partial-[0-9a-f]{16}")  # a file that `Folder.create` had not finished
_MARKER = "unfinished"  # in a write's scratch folder, so that the next writer can clear up after a dead one


class Snapshot:
    """The workspace at one manifest."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.number = max(records.numbers(folder / "manifest"), default=0)
        self.manifest = self.before = self._manifest(self.number) if self.number else Manifest()

    def _manifest(self, number: int) -> Manifest:
        return records.read(self.folder / "manifest", records.name(number), Manifest, old_formats.manifest)

    @cached_property
    def secret(self) -> bytes:
        """The key of the pseudonyms. A new one is stored by the commit."""
        try:
            return bytes.fromhex(self.folder.read(SECRET).decode())
        except (OSError, ValueError) as error:
            if isinstance(error, FileNotFoundError) and (
                not self.before.days or self.before.pseudonymize == "none"
            ):
                return secrets.token_bytes(32)
            raise InputError(
                f"cannot read {self.folder}/{SECRET}, and without it returning users would get new pseudonyms"
            ) from None

    def owns(self, path: Path | str) -> bool:
        """Whether a path or a URI is one of the workspace's own files."""
        if isinstance(path, str):
            return bool(_OWN.fullmatch(path.removeprefix(f"{self.folder}/")))
        if not isinstance(self.folder, LocalFolder):
            return False
        home = self.folder.path.resolve()
        path = path.parent.resolve() / path.name
        return path.is_relative_to(home) and bool(_OWN.fullmatch(path.relative_to(home).as_posix()))

    def settled(self, settings: Settings) -> Settings:
        """Days and pseudonyms must mean the same in every ingest, so a workspace keeps its first choice.

        Pages keep their names too, until its owner asks for others.
        """
        for group, name in (("input", "timezone"), ("users", "pseudonymize")):
            held = getattr(self.manifest, name)
            options = getattr(settings, group)
            if held and held != getattr(options, name):
                if name in options.model_fields_set:
                    raise InputError(
                        f"this workspace was built with {group}.{name}={held}, and cannot mix in "
                        f"{getattr(options, name)}: keep that value, or start another workspace"
                    )
                settings = settings.model_copy(update={group: options.model_copy(update={name: held})})
        if self.manifest.pseudonymize and "content_query" not in settings.pages.model_fields_set:
            pages = settings.pages.model_copy(update={"content_query": self.manifest.content_query})
            settings = settings.model_copy(update={"pages": pages})
        return settings

    def require_counts(self) -> None:
        if not self.manifest.days:
            raise InputError(f"the workspace {self.folder} has no counts yet: run `topiclib ingest` first")

    def current(self) -> StoredModel:
        if not self.manifest.chain:
            raise InputError(f"the workspace {self.folder} has no model yet: run `topiclib fit` first")
        return self.manifest.models[self.manifest.chain[-1]]

    def day_folders(self, table: str, days: Iterable[dt.date] | None = None) -> dict[dt.date, Folder]:
        """Where some days of a daily table lie, or all, in order."""
        held = self.manifest.days_of(table)
        wanted = sorted(held if days is None else days)
        return {day: self.folder / day_folder(table, day, held[day].write) for day in wanted}

    def daily_batches(self, table: str, days: Iterable[dt.date] | None = None) -> Iterator[pa.RecordBatch]:
        """Reads a daily table or a view in order of day, without a JVM."""
        if (spec := catalogue.TABLES.get(table)) and spec.home is Home.VIEW:
            of_day = pkgutil.resolve_name(str(spec.derived_by))
            for day, folder in self.day_folders(COUNTS.name, days).items():
                yield from of_day(partial(parquet.day_batches, folder, day), self.manifest.days[day].rows)
            return
        for day, folder in self.day_folders(table, days).items():
            yield from parquet.day_batches(folder, day)

    def days_of(self, table: TableSpec) -> dict[dt.date, StoredDay]:
        """The stored days that a table's rows come from."""
        return self.manifest.days_of(COUNTS.name if table.home is Home.VIEW else table.name)

    def daily_frame(
        self, spark: SparkSession, table: str, days: Iterable[dt.date] | None = None
    ) -> DataFrame:
        from topiclib.engines.spark.parquet import read_days

        schema = catalogue.TABLES[table].schema
        return read_days(spark, self.folder / f"tables/{table}", self.day_folders(table, days), schema)

    def has(self, table: TableSpec) -> bool:
        return table.name in self.manifest.tables or bool(self.days_of(table))

    def folder_of(self, table: TableSpec) -> Folder | None:
        """Where a table lies, if it is stored in one piece."""
        write = self.manifest.tables.get(table.name)
        return self.folder / table_folder(table.name, write) if write else None

    def batches(self, table: TableSpec) -> Iterator[pa.RecordBatch]:
        """Reads any table of the workspace, without a JVM. One that is not stored has no batch."""
        folder = self.folder_of(table)
        return parquet.batches(folder) if folder else self.daily_batches(table.name)

    def rows(self, table: TableSpec) -> list[dict[str, Any]]:
        """All rows of a table that grows with neither users nor lines."""
        return [row for batch in self.batches(table) for row in batch.to_pylist()]

    def sources(self) -> list[Source]:
        """In the order in which the files first came."""
        rows = self.rows(SOURCES)
        if self.manifest.format_version < records.FORMAT_VERSION:
            rows = old_formats.sources(rows, self.rows(INGEST))
        return [Source(**row) for row in rows]

    @cached_property
    def nouns(self) -> Nouns:
        sources = [source for source in self.sources() if source.days]
        if sources and all(source.id_prefix is not None for source in sources):
            return TEXT
        return AUTHORED if sources and all(source.kind == "text" for source in sources) else Nouns()

    def current_id(self, name: str) -> str:
        """The id that a document has now. Any other name stays as it is."""
        prefix, dash, row = name.partition("-")
        return f"{self.current_prefixes.get(prefix, prefix)}{dash}{row}"

    @cached_property
    def current_prefixes(self) -> dict[str, str]:
        """Documents get other ids when their file grows. For each earlier prefix, the one they have now."""
        sources = self.sources()
        in_use = {source.id_prefix for source in sources}
        return {
            former: source.id_prefix
            for source in sources
            for former in source.former_prefixes
            if source.id_prefix and former not in in_use
        }


class Transaction(Snapshot):
    """A snapshot that takes in its own writes. Nobody else sees them until it is committed."""

    def __init__(self, folder: Folder, check_lock: Callable[[], None]) -> None:
        super().__init__(folder)
        self.id = f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"
        self.scratch = folder / f"tmp/{self.id}"
        self._committed = self.manifest
        self._check_lock = check_lock
        self._serial = itertools.count(1)

    def new_id(self) -> str:
        """Another id, for a write that has several models or versions of a table."""
        return f"{self.id}-{next(self._serial)}"

    def store(self, table: TableSpec, batches: Iterable[pa.RecordBatch]) -> None:
        """Writes a table in one piece, in place of its earlier rows."""
        write = self.new_id()
        parquet.write(self.folder / table_folder(table.name, write), batches, table.schema)
        self.manifest = self.manifest.with_table(table.name, write)

    def store_rows(self, table: TableSpec, rows: Sequence[Mapping[str, Any]]) -> None:
        self.store(table, [pa.RecordBatch.from_pylist(rows, table.schema)])

    def store_secret(self) -> None:
        if SECRET not in self.folder.children():
            self.folder.write(SECRET, self.secret.hex().encode(), private=True)

    def restrict(self, names: Iterable[str] = ()) -> None:
        """Closes these to other accounts, with all that MLflow has written. The folder may be shared."""
        children = self.folder.children()
        for name in (*names, *_WHOLLY_OWN & children):
            self.folder.restrict(name)
        if isinstance(self.folder, LocalFolder) and children <= _OWN_AT_TOP | _WHOLLY_OWN:
            with suppress(PermissionError):  # it is another account's
                if (mode := self.folder.path.stat().st_mode) & OTHERS:
                    self.folder.path.chmod(mode & ~OTHERS)

    def commit(self) -> None:
        """Makes the changes visible, if there are any, and deletes what no reader can still need."""
        if self.append():
            self._clean(KEPT_MANIFESTS)

    def purge(self) -> None:
        """Deletes every earlier version, even under a reader.

        If only `forgotten` has one, nothing goes. It names nobody, and a bucket may keep what is deleted.
        """
        numbers = records.numbers(self.folder / "manifest")
        earlier = set().union(*(self._manifest(number).folders() for number in numbers))
        harmless = table_folder(FORGOTTEN.name, "")
        if not all(name.startswith(harmless) for name in earlier - self._committed.folders()):
            self._clean(1)

    def append(self) -> bool:
        """Commits without deleting anything. Returns whether there were any changes."""
        if changed := self.manifest != self._committed:
            for name in set(map(_whole, self.manifest.folders() - self._committed.folders())):
                self.folder.restrict(name)
                self.folder.sync(name)  # before the manifest names it, and so before anything older goes
            self._check_lock()
            if "secret" in vars(self):
                self.store_secret()
            manifest = self.manifest.changed(format_version=records.FORMAT_VERSION, written_by=records.WRITER)
            records.write(self.folder / "manifest", records.name(self.number + 1), manifest)
            self.number += 1
            self._committed = self.manifest
        return changed

    def _clean(self, kept: int) -> None:
        """Deletes what only old manifests name."""
        numbers = records.numbers(self.folder / "manifest")
        live = set().union(*(self._manifest(number).folders() for number in numbers[-kept:]))
        live_wholes = set(map(_whole, live))
        for number in numbers[:-kept]:
            for name in self._manifest(number).folders() - live:
                self.folder.delete(name if _whole(name) in live_wholes else _whole(name))
            self.folder.delete(f"manifest/{records.name(number)}")

    def sweep(self, writes: Iterable[str]) -> None:
        """Deletes what these writes have made and no manifest names, as the manifests stand in the store."""
        if not (writes := [write for write in writes if re.fullmatch(_WRITE_ID, write)]):
            return
        numbers = records.numbers(self.folder / "manifest")
        live = {_whole(name) for number in numbers for name in self._manifest(number).folders()}
        for parent in self._parents_of_writes():
            for name in (self.folder / parent).children():
                if any(write in name for write in writes) and f"{parent}/{name}" not in live:
                    self.folder.delete(f"{parent}/{name}")
        for write in writes:
            self.folder.delete(f"tmp/{write}")

    def sweep_all(self) -> None:
        """Deletes all that killed commands have left, even if their scratch folders are gone."""
        names = (name for parent in self._parents_of_writes() for name in (self.folder / parent).children())
        self.sweep({write for name in names for write in re.findall(_WRITE_ID, name)} - {self.id})
        for name in (self.folder / "tmp").children():
            if name.startswith(RANKING):
                self.folder.delete(f"tmp/{name}")
        for parent in (self.folder, *(self.folder / run_folder(run) for run in self.manifest.runs)):
            for name in filter(_PARTIAL.fullmatch, parent.children()):
                parent.delete(name)

    def local_scratch(self) -> TemporaryDirectory[str]:
        """A folder on this machine. If it can lie in the workspace, a kill leaves nothing outside it."""
        parent = self.scratch.path if isinstance(self.scratch, LocalFolder) else None
        return TemporaryDirectory(prefix="topiclib-", dir=parent)

    def _parents_of_writes(self) -> list[str]:
        return ["models", "runs", *(f"tables/{table}" for table in (self.folder / "tables").children())]


@contextmanager
def transaction(folder: Folder) -> Iterator[Transaction]:
    """Commits when the block ends. An error leaves the workspace as it was at the last commit."""
    with folder.lock() as check_lock:
        write = Transaction(folder, check_lock)
        write.sweep((folder / "tmp").children())  # of dead writers
        try:
            write.scratch.write(_MARKER, b"")
            if write.manifest.format_version < records.FORMAT_VERSION:
                from topiclib.storage import migration

                migration.upgrade(write)
            yield write
            write.commit()
        except BaseException:
            with suppress(OSError):  # the next writer does it, if the store is what failed
                write.sweep([write.id])
                write.restrict()
            raise
        write.restrict()
        write.sweep([write.id])


def _whole(folder: str) -> str:
    """The folder of its write."""
    return folder.partition("/day=")[0]
