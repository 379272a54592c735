"""Turns a bucket of requests into its views and its tallies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from topiclib import settings
from topiclib.ingest.packed import coded, packets, robots, tallies
from topiclib.ingest.packed.routing import REQUESTS

VIEWS = pa.schema(
    map(
        REQUESTS.field,
        ("source", "day", "user", "known_by", "page", "title", "label", "example", "lines", "count"),
    )
)

# A row is a packet of VIEWS, or comes from `tallies.of_lines`, or from `tallies.of_leaders`.
SCHEMA = pa.schema(
    [
        ("packet", pa.binary()),
        *map(REQUESTS.field, ("source", "reason", "day", "example", "lines")),
        *{"rows": pa.int64(), "kind": pa.string(), "key": pa.string(), "views": pa.int64()}.items(),
    ]
)


class Rules(NamedTuple):
    robots: settings.Robots
    events: list[int]  # the sources that are not text
    logs: list[int]


def judged(rules: Rules, requests: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    requests = coded.changed(requests, reason=robots.reasons(requests, rules.robots))
    views = requests.select(VIEWS.names).filter(requests["reason"].is_null())
    leaders = tallies.of_leaders(views, rules.events, rules.logs)
    for rows in (tallies.of_lines(requests), *leaders, *packets.packed(views)):
        yield from coded.decoded(rows, SCHEMA)
