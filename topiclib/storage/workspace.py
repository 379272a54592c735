"""Reading a workspace as one manifest describes it, and changing it in one step."""

from __future__ import annotations

import datetime as dt
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from topiclib import __version__, parquet, records
from topiclib.errors import InputError
from topiclib.files import Folder, escape_glob
from topiclib.storage.manifest import Manifest, Source, day_folder, model_folder, table_folder

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

SECRET = "secret.key"
KEPT_MANIFESTS = 2  # so that a reader can finish while one write passes it

_DAILY_COLUMNS = {
    "shares": "source string, user string, page string, count long",
    "counts": "user string, page string, count long",
    "hyperedges": "user string, pages array<string>, counts array<long>",
}
_WRITE_ID = r"\d{8}T\d{6}-[0-9a-f]{6}"
_WRITTEN = re.compile(rf"((?:tables/\w+/write=|models/|tmp/){_WRITE_ID})(/day=[\d-]+)?/.*")


class Snapshot:
    """The workspace at one manifest."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.number = max(records.numbers(folder / "manifest"), default=0)
        self.manifest = self._manifest(self.number) if self.number else Manifest()

    def _manifest(self, number: int) -> Manifest:
        return records.read(self.folder / "manifest", records.name(number), Manifest)

    def require_counts(self) -> None:
        if not self.manifest.days:
            raise InputError(f"the workspace {self.folder} has no counts yet: run `topiclib ingest` first")

    def model_folder(self) -> Folder:
        if not self.manifest.model:
            raise InputError(f"the workspace {self.folder} has no model yet: run `topiclib fit` first")
        return self.folder / model_folder(self.manifest.model)

    def daily_batches(self, table: str) -> Iterator[pa.RecordBatch]:
        """In order of day, without a JVM."""
        for day, held in sorted(self.manifest.days.items()):
            for batch in parquet.batches(self.folder / day_folder(table, day, held.write)):
                yield batch.add_column(0, "day", pa.repeat(pa.scalar(day), len(batch)))

    def daily_frame(
        self, spark: SparkSession, table: str, days: Iterable[dt.date] | None = None
    ) -> DataFrame:
        held = self.manifest.days
        folders = [day_folder(table, day, held[day].write) for day in (held if days is None else days)]
        reader = spark.read.schema(f"{_DAILY_COLUMNS[table]}, write string, day date")
        reader = reader.option("basePath", self.folder.spark_path(f"tables/{table}"))
        return reader.parquet(*(escape_glob(self.folder.spark_path(name)) for name in folders)).drop("write")

    def accounts(self, table: str) -> list[dict[str, Any]]:
        """The rows of `sources` or `ingest`, which grow with files and not with lines."""
        if not self.manifest.accounts:
            return []
        batches = parquet.batches(self.folder / table_folder(table, self.manifest.accounts))
        return [row for batch in batches for row in batch.to_pylist()]

    def sources(self) -> list[Source]:
        return [Source(**row) for row in self.accounts("sources")]


class Transaction(Snapshot):
    """A snapshot that takes in its own writes. Nobody else sees them until it is committed."""

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        self.id = f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"
        self.scratch = folder / f"tmp/{self.id}"
        self._start = self.manifest

    @cached_property
    def secret(self) -> bytes:
        """The key of the pseudonyms. A new one is stored by the commit."""
        try:
            return bytes.fromhex(self.folder.read(SECRET).decode())
        except (OSError, ValueError) as error:
            if isinstance(error, FileNotFoundError) and not self._start.days:
                return secrets.token_bytes(32)
            raise InputError(
                f"cannot read {self.folder}/{SECRET}, and without it returning users would get new pseudonyms"
            ) from None

    def _commit(self) -> None:
        if "secret" in vars(self) and not self._has_secret():
            self.folder.write(SECRET, self.secret.hex().encode(), private=True)
        manifest = self.manifest.changed(written_by=f"topiclib {__version__}")
        records.write(self.folder / "manifest", records.name(self.number + 1), manifest)

    def _has_secret(self) -> bool:
        try:
            return bool(self.folder.size(SECRET))
        except FileNotFoundError:
            return False

    def _clean(self) -> None:
        """Deletes what no kept manifest names: replaced days and models, and failed writes."""
        numbers = records.numbers(self.folder / "manifest")
        live = set().union(*(self._manifest(number).folders() for number in numbers[-KEPT_MANIFESTS:]))
        for number in numbers[:-KEPT_MANIFESTS]:
            self.folder.delete(f"manifest/{records.name(number)}")
        live_writes = {name.partition("/day=")[0] for name in live}
        for write, day in self._written():
            if write not in live_writes:
                self.folder.delete(write)
            elif day and write + day not in live:
                self.folder.delete(write + day)

    def _abandon(self) -> None:
        for name in (
            *(table_folder(table, self.id) for table in (*_DAILY_COLUMNS, "sources", "ingest")),
            model_folder(self.id),
            f"tmp/{self.id}",
        ):
            self.folder.delete(name)

    def _written(self) -> set[tuple[str, str | None]]:
        names = (
            f"{top}/{name}" for top in ("tables", "models", "tmp") for name in (self.folder / top).list()
        )
        return {(match[1], match[2]) for name in names if (match := _WRITTEN.fullmatch(name))}


@contextmanager
def transaction(folder: Folder) -> Iterator[Transaction]:
    """Commits when the block ends, if its manifest changed. An error leaves the workspace as it was."""
    with folder.lock():
        write = Transaction(folder)
        if not write.number and write._has_secret() and write._written():
            raise InputError(f"{folder} holds tables but no manifest: restore manifest/ from a backup")
        try:
            yield write
        except BaseException:
            write._abandon()
            raise
        if write.manifest == write._start:
            write._abandon()
        else:
            write._commit()
            write._clean()
