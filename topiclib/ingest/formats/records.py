"""What every format has in common: it reads a split of a file as records of named text fields."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol

import numpy as np
import pyarrow as pa

from topiclib.core.nouns import Subject
from topiclib.core.settings import Settings
from topiclib.ingest import columns
from topiclib.ingest.columns import Text
from topiclib.ingest.formats.filters import Filter
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.splits import Split
from topiclib.ingest.tallies import Examples

Keys = tuple[str, ...]  # a column's name, or the keys that lead to a nested value
Row = Sequence[str | None] | Reason  # the fields of a record, or why it has none


class Kind(Enum):
    """Records of each kind have a `time`, perhaps a `count`, and any of these fields.

    A log: those in `LOG_FIELDS`. `wrapped` is the line with what syslog or a container runtime has put
    around it. `second` is added to a time that was cut to the minute.
    Events: user, page, title, label, method, status, agent, host, event, referrer, query and the stored log
    fields.
    Text: text, tokens, user and label.
    """

    LOG = "log"
    EVENTS = "events"
    TEXT = "text"


@dataclass(frozen=True)
class Roles:
    """Which rules a file's records get, and where each of their fields comes from."""

    kind: Kind
    paths: Mapping[str, tuple[Keys, ...]]  # each field's columns. The first with a value wins
    missing: tuple[str, ...] = ()  # roles whose column in input.columns is not there
    has_periods: bool = False  # whether a time may be a year or a month
    has_urls: bool = False  # whether an event's page gets the rules of a log's target
    filters: Mapping[str, Filter] = field(default_factory=dict)  # by field, which values to keep
    vendor: str = ""  # whose export or dialect it is
    is_utc: bool = False  # whether a time with no offset is in UTC, and not in the workspace's zone
    ignores_case: bool = False  # whether the server takes a path in any case, as IIS does
    subject: Subject = "pages"

    def __str__(self) -> str:
        labels = {"target": "page", "cookies": ""}
        return ", ".join(
            f"{labels.get(name, name)} from {'.'.join(paths[0]).strip()!r}"
            for name, paths in self.paths.items()
            if labels.get(name, name) and name not in (*self.filters, "event")
        )


@dataclass
class Findings:
    """What reading a file revealed that its start did not. It may mean that the file must be read again."""

    keys: Examples = field(default_factory=Examples)  # the JSON keys, each with some of its values
    needs_order: bool = False  # whether lines depend on earlier ones, so the file cannot be split

    def __add__(self, other: Findings) -> Findings:
        return Findings(self.keys + other.keys, self.needs_order or other.needs_order)


@dataclass
class Records:
    """A batch of parsed records, as columns."""

    fields: dict[str, Text]
    faults: np.ndarray  # the code of the reason why a record has no fields, or 0
    lines: np.ndarray  # how many lines each record stands for
    raw: pa.Array  # each record's bytes. A table may leave them empty where the fields say as much
    positions: np.ndarray | None = None  # their lines' places in the split, if they may come out of order

    @classmethod
    def from_rows(
        cls, names: Sequence[str], rows: Sequence[Row], lines: Sequence[int], raw: Sequence[bytes]
    ) -> Records:
        null_row = (None,) * len(names)
        faults = np.array([row.code if isinstance(row, Reason) else 0 for row in rows], np.int8)
        values = zip(*(null_row if isinstance(row, Reason) else row for row in rows), strict=True)
        fields = dict(zip(names, map(columns.text, values), strict=True))
        return cls(fields, faults, np.array(lines, np.int64), pa.array(raw, pa.large_binary()))

    def __getitem__(self, name: str) -> Text:
        """The column of a field. It is all null if the format lacks the field."""
        return self.fields[name] if name in self.fields else columns.constant(None, len(self.faults))


class Format(Protocol):
    """How one file is read."""

    @property
    def title(self) -> str: ...

    @property
    def roles(self) -> Roles: ...

    @property
    def container(self) -> str:
        """The name of the file type, such as "CSV". It is empty for a log of plain lines."""

    @property
    def is_splittable(self) -> bool: ...

    def read(self, split: Split, findings: Findings) -> Iterator[Records]:
        """Yields batches, none of them empty, that together account for every line of the split."""

    def revised(self, file: InputFile, findings: Findings, settings: Settings) -> Format:
        """Returns the format in the light of the findings. If it differs, the file must be read again."""
