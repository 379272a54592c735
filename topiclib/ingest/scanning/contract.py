"""What the driver sends to the workers that scan, and what they send back."""

from __future__ import annotations

from typing import NamedTuple

import pyarrow as pa

YEARS = range(1990, 2040)  # of regular lines
ROBOTS_TXT = "/robots.txt"

SCHEMA = pa.schema(
    {
        "source": pa.int32(),
        "line": pa.binary(),  # one that is not regular, and then all below is null
        "reason": pa.string(),
        "day": pa.date32(),
        **dict.fromkeys(("head", "forwarded", "agent", "target"), pa.string()),
        "lines": pa.int64(),
        "members": pa.list_(pa.struct({"page": pa.string(), "count": pa.int64()})),
        "with_assets": pa.bool_(),  # whether it also stands for its client's row of static assets
    }
)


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
    special_pages: list[str]  # for RE2: between them, they match every path that a page rule may apply to
