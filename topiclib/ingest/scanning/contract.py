"""What the driver sends to the workers that scan, and what they send back."""

from __future__ import annotations

from typing import NamedTuple

import pyarrow as pa

from topiclib.ingest.packed import packets

YEARS = range(1990, 2040)  # of regular lines

# A row is a packet of finished requests, a line that is not regular, or a group of regular ones.
GROUP = {
    "reason": pa.string(),
    "day": pa.date32(),
    **dict.fromkeys(("head", "forwarded", "agent", "target"), pa.string()),
    "lines": pa.int64(),
}
SCHEMA = pa.schema([*packets.SCHEMA, ("source", pa.int32()), ("line", pa.binary()), *GROUP.items()])


class Zone(NamedTuple):
    """A time zone throughout YEARS, in seconds."""

    changes: list[int]
    offsets: list[int]  # before each change, and after the last


class Rules(NamedTuple):
    zone: Zone
    methods: list[str]
    statuses: list[str]
    asset_extensions: list[str]
    whole_target: bool  # whether its query or its fragment matters
    machine_pages: list[str] | None  # for RE2. None if there are settings that only SQL can apply
    buckets: int
