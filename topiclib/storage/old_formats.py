"""Reads the manifest and the sources of any released format as current ones, without writing.

That is all that a reader of an old workspace needs. `migration` stores the result, and converts the tables.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from topiclib.core.catalogue import INGEST, SOURCES, TableSpec
from topiclib.core.time_units import DAY, MINUTE, SECOND
from topiclib.files import records
from topiclib.files.folder import Folder
from topiclib.storage.manifest import Manifest
from topiclib.storage.sources import COUNTS_ALONE, Source

Row = dict[str, Any]

_FIELD_OF_TABLE = {  # the field of an old manifest that named the table's write
    "sources": "accounts",
    "ingest": "accounts",
    "rejects": "accounts",
    "titles": "titles",
    "label_shares": "document_labels",
    "document_labels": "document_labels",
    "evaluation": "evaluation",
    "forgotten": "forgotten",
}


def read_manifest(folder: Folder, number: int) -> Manifest:
    """A workspace's manifest. Its `format_version` stays that of the stored tables."""
    return records.read(folder / "manifest", records.name(number), Manifest, _convert_manifest)


def read_sources(manifest: Manifest, read_rows: Callable[[TableSpec], list[Row]]) -> list[Source]:
    rows = read_rows(SOURCES)
    if manifest.format_version < records.FORMAT_VERSION:
        rows = _convert_sources(rows, read_rows(INGEST))
    return [Source(**row) for row in rows]


def _convert_manifest(old: Row) -> Row:
    daily = dict.fromkeys(("counts", "hyperedges", "shares"), old.get("days", {}))
    daily["requests"] = old.get("requests", {})
    return old | {
        "daily": {table: days for table, days in daily.items() if days},
        "tables": {table: old[field] for table, field in _FIELD_OF_TABLE.items() if old.get(field)},
    }


def _convert_sources(old: list[Row], line_counts: list[Row]) -> list[Row]:
    """Formats 1 and 2 kept a source for each earlier size of a file. Only its documents' prefix is needed."""
    with_lines = {row["source"] for row in line_counts}
    former_prefixes = defaultdict(list)
    files = []
    for row in old:
        if row["counted_in"] == row["id"] or row["id"] in with_lines:
            files.append(row)
        elif row["id_prefix"]:
            former_prefixes[row["counted_in"]].append(row["id_prefix"])
    last_at_path = {row["file"]: row["id"] for row in files}
    removed = {row["id"]: row.get("removed", []) for row in files}
    return [
        row
        | {
            "stamp": row.get("stamp", []) if last_at_path[row["file"]] == row["id"] else [],
            "removed": removed[row["counted_in"]],
            "barred": row.get("removed", []),
            "overlap": "add" if row.get("adds") else "auto",
            "kind": _kind(row),
            "precision": _guess_precision(row),
            "former_prefixes": former_prefixes[row["id"]],
        }
        for row in files
    ]


def _kind(source: Row) -> str | None:
    """Format 1 kept neither a file's kind nor its requests, only its counts."""
    is_copy = source["counted_in"] != source["id"]
    if source.get("kind") or is_copy:
        return source.get("kind")
    return COUNTS_ALONE


def _guess_precision(source: Row) -> int:
    """The unit of a table's times, of which only the first and the last are at hand."""
    if not source.get("span"):
        return 0
    units = (SECOND, 1000, 1) if source["has_seconds"] else (DAY, MINUTE)
    return next(unit for unit in units if math.gcd(*source["span"]) % unit == 0)
