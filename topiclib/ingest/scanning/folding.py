"""A Python worker groups the regular lines of a combined log, as `requests` would.

It also finishes the plain groups, which are most: those of a nameless client that is no proxy, whose
address and target are a user and a page as they stand.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.ingest.packed import coded, routing
from topiclib.ingest.packed.robots import ROBOTS_TXT
from topiclib.ingest.reasons import Reason
from topiclib.ingest.scanning import scanner
from topiclib.ingest.scanning.contract import SCHEMA, Rules
from topiclib.ingest.scanning.scanner import ASSET, CANDIDATE
from topiclib.ingest.users import BY_ADDRESS

HELD_BYTES = 32 << 20  # of scanned lines, before they are grouped

# IPv4, or IPv6 that is surely canonical: zeros stand alone, and it has eight groups, or "::" for two or more.
_GROUPS = r"[1-9a-f][0-9a-f]{0,3}(?::(?:0:)?[1-9a-f][0-9a-f]{0,3})*"
_PLAIN_HEAD = rf"^(?:\d{{1,3}}(?:\.\d{{1,3}}){{3}}|{_GROUPS}(?:::(?:{_GROUPS})?)?) - - $"
_RIGHT_LENGTH = r"^(?:[^:]+|(?:\w+:){7}\w+|(?:\w+:){1,4}:(?:\w+:)?\w*|(?:\w+:){1,2}:(?:\w+:){0,3}\w+) - - $"
_NOT_ITS_OWN_PATH = r"^$|^[^/]|[%\\?#]|//"


def folded(blocks: Iterable[tuple[int, bytes]], rules: Rules) -> Iterator[pa.RecordBatch]:
    """Rows of SCHEMA, from blocks of whole lines, each with the number of its source."""
    held: list[pa.RecordBatch] = []
    size = 0
    for source, block in blocks:
        requests, others = scanner.scan(block, rules)
        yield from coded.decoded(_of_source(source, {"line": others}), SCHEMA)
        if requests:
            held.append(_of_source(source, requests))
            size += held[-1].nbytes
        if size >= HELD_BYTES:
            yield from _fold(held, rules)
            held, size = [], 0
    if held:
        yield from _fold(held, rules)


def _of_source(source: int, columns: dict[str, pa.Array]) -> pa.RecordBatch:
    rows = pa.record_batch(columns)
    return coded.changed(rows, source=np.full(len(rows), source, np.int32))


def _fold(held: list[pa.RecordBatch], rules: Rules) -> Iterator[pa.RecordBatch]:
    groups = _grouped(coded.joined(held))
    if rules.machine_pages is not None:
        plain = (
            coded.matches(groups["head"], _PLAIN_HEAD, missing=True)
            & coded.matches(groups["head"], _RIGHT_LENGTH, missing=True)
            & ~coded.matches(groups["forwarded"], ".")
            & ~coded.matches(groups["target"], _NOT_ITS_OWN_PATH)
        )
        for packet in routing.routed(rules.buckets, _finished(groups.filter(plain), rules.machine_pages)):
            yield from coded.decoded(packet, SCHEMA)
        groups = groups.filter(~plain)
    yield from coded.decoded(groups, SCHEMA)


def _grouped(lines: pa.RecordBatch) -> pa.RecordBatch:
    """A dropped line keeps only its reason, and what the robot rules want to know of it."""
    reason = np.asarray(lines["reason"])
    candidate = (reason == CANDIDATE) | coded.equals(lines["target"], ROBOTS_TXT)
    telling = candidate | (reason == ASSET)
    rows = coded.changed(
        lines,
        reason=pa.array(scanner.REASONS, pa.string()).dictionary_encode().take(reason),
        day=np.asarray(lines["day"]) * telling,
        **{name: coded.only(lines[name], telling) for name in ("head", "forwarded")},
        **{name: coded.only(lines[name], candidate) for name in ("agent", "target")},
        lines=np.ones(len(lines), np.int64),
    )
    return coded.folded(rows, "lines")


def _finished(groups: pa.RecordBatch, machine_pages: list[str]) -> pa.RecordBatch:
    """With the columns of `routing.REQUESTS`."""
    head, target, size = groups["head"], groups["target"], len(groups)
    address = pc.utf8_rtrim(head.dictionary, " -").dictionary_encode().take(head.indices)
    machines = "|".join(f"(?:{pattern})" for pattern in machine_pages)

    def all_are(text: str) -> pa.DictionaryArray:
        return pa.DictionaryArray.from_arrays(np.zeros(size, np.int32), [text])

    return coded.changed(
        groups,
        later_reason=coded.only(all_are(Reason.MACHINE_PAGE.value), coded.matches(target, machines or "^$")),
        address=address,
        user=address,
        known_by=all_are(BY_ADDRESS),
        page=target,
        count=groups["lines"],
        **dict.fromkeys(("named", "allowed"), np.zeros(size, bool)),
        **dict.fromkeys(("title", "label", "example"), coded.no_text(size)),
    ).select(routing.REQUESTS.names)
