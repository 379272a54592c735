"""Turns a bucket of requests into its views and its tallies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib import settings
from topiclib.ingest.packed import coded, packets, robots, tallies
from topiclib.ingest.packed.routing import REQUESTS
from topiclib.ingest.private_links import is_one_time_link
from topiclib.ingest.reasons import Reason
from topiclib.privacy import without_emails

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
    pages: settings.Pages
    events: list[int]  # the sources that are not text
    logs: list[int]


def judged(rules: Rules, requests: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    requests = _without_private_pages(requests, rules)
    requests = coded.changed(requests, reason=robots.reasons(requests, rules.robots))
    views = requests.select(VIEWS.names).filter(requests["reason"].is_null())
    leaders = tallies.of_leaders(views, rules.events, rules.logs)
    for rows in (tallies.of_lines(requests), *leaders, *packets.packed(views)):
        yield from coded.decoded(rows, SCHEMA)


def _without_private_pages(requests: pa.RecordBatch, rules: Rules) -> pa.RecordBatch:
    if rules.pages.drop_one_time_links:
        page, reason = requests["page"], requests["later_reason"]
        links = np.array([is_one_time_link(name) for name in page.dictionary.to_pylist()], bool)
        dropped = (
            coded.spread(page, links) & np.isin(requests["source"], rules.events) & (coded.codes(reason) == 0)
        )
        reason = pc.if_else(dropped, Reason.ONE_TIME_LINK.value, reason.dictionary_decode())
        requests = coded.changed(requests, later_reason=reason.dictionary_encode())
    for name in ("page", "title") if rules.pages.mask_emails else ():
        masked = pa.array(map(without_emails, requests[name].dictionary.to_pylist()), pa.string())
        requests = coded.changed(requests, **{name: masked.dictionary_encode().take(requests[name].indices)})
    return requests
