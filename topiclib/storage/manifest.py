"""What a workspace holds. docs/workspace.md describes the format."""

from __future__ import annotations

import datetime as dt
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

FORMAT_VERSION = 1

DAILY_TABLES = ("shares", "counts", "hyperedges")
WHOLE_TABLES = {
    "sources": "accounts",
    "ingest": "accounts",
    "rejects": "accounts",
    "titles": "titles",
    "label_shares": "document_labels",
    "document_labels": "document_labels",
    "evaluation": "evaluation",
}  # and the fields that name their writes

SOURCE_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "file": pa.string(),
        "digest": pa.string(),
        "size": pa.int64(),
        "head": pa.string(),
        "rules": pa.string(),
        "days": pa.list_(pa.date32()),
        "counted_in": pa.string(),
        "id_prefix": pa.string(),
    }
)
INGEST_SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "outcome": pa.string(),
        "reason": pa.string(),
        "lines": pa.int64(),
        "source": pa.string(),
        "id_prefix": pa.string(),
    }
)
REJECTS_SCHEMA = pa.schema(dict.fromkeys(("file", "reason", "line", "source"), pa.string()))
DOCUMENT_LABELS_SCHEMA = pa.schema({"day": pa.date32(), "user": pa.string(), "label": pa.string()})


class Source(BaseModel):
    """One file's content, as it was when it was read."""

    id: str  # tags its rows in `shares` and `ingest`
    file: str
    digest: str  # SHA-256, once unpacked
    size: int
    head: str  # SHA-256 of the start, to find the file again after it has grown
    rules: str  # a digest of the settings that it was read with
    days: list[dt.date] = []
    counted_in: str  # its own id, or that of the source which holds its lines too
    id_prefix: str | None = None  # of its documents' ids, where each row is its own user


class Day(BaseModel):
    write: str  # the write whose folders hold this day
    rows: int  # of `counts`


class Manifest(BaseModel):
    """Names every file that counts. A write's id is also the name of its folders."""

    format_version: int = FORMAT_VERSION
    written_by: str = ""
    timezone: str | None = None
    pseudonymize: str | None = None
    days: dict[dt.date, Day] = {}
    accounts: str | None = None  # the write that holds `sources`, `ingest` and `rejects`
    titles: str | None = None
    document_labels: str | None = None  # the write that holds `label_shares` too
    evaluation: str | None = None
    model: str | None = None
    pinned_models: list[str] = []  # MLflow runs point to their per-user factors

    def folders(self) -> set[str]:
        daily = {
            day_folder(table, day, held.write) for day, held in self.days.items() for table in DAILY_TABLES
        }
        whole = {
            table_folder(table, write)
            for table, field in WHOLE_TABLES.items()
            if (write := getattr(self, field))
        }
        return daily | whole | {model_folder(write) for write in (self.model, *self.pinned_models) if write}

    def changed(self, **fields: Any) -> Manifest:
        return self.model_copy(update=fields)


def table_folder(table: str, write: str) -> str:
    return f"tables/{table}/write={write}"


def day_folder(table: str, day: dt.date, write: str) -> str:
    return f"{table_folder(table, write)}/day={day}"


def model_folder(write: str) -> str:
    return f"models/{write}"
