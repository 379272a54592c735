"""A bucket's part of the accounts, and of the sums behind the warnings."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.ingest.addresses import PRIVATE
from topiclib.ingest.packed import coded
from topiclib.ingest.users import BY_ADDRESS

EXAMPLES = 5  # of each file's rejected lines, for each reason
LEADERS = 1000  # of each kind: any other key has under a thousandth of its bucket's views
PLACEHOLDERS = ("null", "\\n", "none", "nan", "n/a", "#n/a", "undefined", "(not set)", "-")  # in lower case


def first_examples(requests: pa.RecordBatch) -> np.ndarray:
    """Whether a row's example is, as text sorts, among the first of its source and reason."""
    rank, found = coded.ranks(requests["example"]), np.zeros(len(requests), bool)
    shown = np.flatnonzero(rank)
    kind = coded.Groups(
        np.asarray(requests["source"])[shown], coded.codes(requests["reason"])[shown]
    ).numbers()
    distinct = coded.Groups(kind, rank[shown])
    kinds = kind[distinct.rows()]
    found[shown] = (np.arange(len(kinds)) - np.searchsorted(kinds, kinds) < EXAMPLES)[distinct.numbers()]
    return found


def of_lines(requests: pa.RecordBatch) -> pa.RecordBatch:
    """source, reason, example, day, lines and rows. Only views are told apart by day."""
    rows = coded.changed(
        requests.select(["source", "reason", "lines"]),
        example=coded.only(requests["example"], first_examples(requests)),
        day=np.asarray(requests["day"]) * (coded.codes(requests["reason"]) == 0),
        rows=np.ones(len(requests), np.int64),
    )
    return coded.folded(rows, "lines", "rows")


def of_leaders(views: pa.RecordBatch, events: list[int], logs: list[int]) -> Iterator[pa.RecordBatch]:
    """kind, key and views, for the keys with the most views in the sources that are `events`."""
    source, user = np.asarray(views["source"]), views["user"]
    count = np.asarray(views["count"]) * np.isin(source, events)
    by_address = coded.equals(views["known_by"], BY_ADDRESS)
    addresses = pc.replace_substring_regex(user.dictionary, " .*", "").dictionary_encode()  # with no agent
    address = addresses.take(user.indices)
    placeholder = pc.is_in(pc.ascii_lower(user.dictionary), pa.array(PLACEHOLDERS))
    for kind, keys, weights in (
        ("private address", address, count * (by_address & coded.matches(address, PRIVATE))),
        ("known by", views["known_by"], count),
        ("name in a log", user, count * (~by_address & np.isin(source, logs))),
        ("placeholder", user, count * coded.spread(user, placeholder)),
        ("page", views["page"], count),
    ):
        sums = np.bincount(np.asarray(keys.indices), weights).astype(np.int64)
        top = np.argsort(-sums)[: min(LEADERS, np.count_nonzero(sums))]
        yield pa.record_batch(
            {"kind": pa.repeat(kind, len(top)), "key": keys.dictionary.take(top), "views": sums[top]}
        )
