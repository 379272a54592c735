"""Gives stored requests today's spelling when they come again, so that they are known as the same.

A workspace may hold a user as 15769.0, a table's page with its tracking parameters or without its route, and
an IIS path with capitals. Requests that do not come again stay as they were stored.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.spellings import lower_path, plain_id, without_tracking
from topiclib.ingest import columns, requests
from topiclib.ingest.columns import Batch, Text, map_distinct
from topiclib.ingest.planning.plan import Plan


@dataclass(frozen=True)
class Respeller:
    """The task that respells a bucket.

    Attributes:
        sources: The sources whose stored rows are compared by their users and pages.
        texts: Those of them whose rows are words, which stay as they are.
        lower_cased: Those of them whose paths may be the same as the lower-cased ones of a new source.
    """

    sources: Sequence[int]
    texts: Sequence[int]
    lower_cased: Sequence[int]

    @classmethod
    def of(cls, plan: Plan) -> "Respeller":
        kinds = {entry.source.kind for entry in plan.to_read.values()}
        has_iis = any(entry.format.roles.ignores_case for entry in plan.to_read.values())
        counts_alone = [position for position, source in enumerate(plan.sources) if source.has_counts_alone]
        tables = {
            position: source.kind
            for position, source in enumerate(plan.sources)
            if source.is_table and source.kind in kinds and not source.id_prefix
        }
        texts = [position for position, kind in tables.items() if kind == "text"]
        return cls([*counts_alone, *tables], texts, counts_alone if has_iis else [])

    def __call__(self, bucket: Batch) -> list[Batch]:
        is_new = requests.is_new(bucket)
        stored = np.flatnonzero(~is_new & np.isin(bucket["source"], self.sources))
        if not len(stored) or not is_new.any():
            return [bucket]
        new = np.flatnonzero(is_new)
        old_rows = columns.compact(bucket.take(stored))
        new_rows = columns.compact(bucket.take(new))

        user = map_distinct(lambda name: name and plain_id(name), old_rows["user"]).text()
        page = map_distinct(lambda name: name and without_tracking(name), old_rows["page"]).text()
        old_keys = _keys(old_rows, user, page)
        if self.lower_cased:
            lower = map_distinct(lambda name: name and lower_path(name), page).text()
            is_lowered = np.isin(old_rows["source"], self.lower_cased)
            old_keys = np.where(is_lowered, _keys(old_rows, user, lower), old_keys)
        new_keys = _keys(new_rows, new_rows["user"], new_rows["page"])
        is_respelled = old_keys != _keys(old_rows, old_rows["user"], old_rows["page"])

        # The same row, as it was hashed then or by its fields, or else one with the same day, user and page.
        old_line = np.asarray(old_rows["line"])
        by_line = _match(old_line, np.asarray(new_rows["wrapped_line"]), old_line != 0)
        by_time = _match(
            columns.combine_hashes(old_keys, np.asarray(old_rows["time"])),
            columns.combine_hashes(new_keys, np.asarray(new_rows["time"])),
            is_respelled & (old_line != 0),
        )
        same_row = np.where(by_line >= 0, by_line, by_time)
        same_names = np.where(same_row >= 0, same_row, _match(old_keys, new_keys, is_respelled))

        def copy(name: str, matches: np.ndarray) -> pa.Array:
            has_match = (matches >= 0) & np.asarray(old_rows[name].is_valid())  # a tombstone has no page
            origins = np.arange(len(bucket))
            origins[stored[has_match]] = new[matches[has_match]]
            return bucket[name].take(origins)

        same_page = np.where(np.isin(old_rows["source"], self.texts), -1, same_names)
        respelled = {
            "user": copy("user", same_names),
            "page": copy("page", same_page),
            "line": copy("line", same_row),
        }
        return [columns.with_columns(bucket, **respelled)]


def _keys(rows: Batch, user: Text, page: Text) -> np.ndarray:
    names = columns.combine_hashes(columns.quick_hashes(user), columns.quick_hashes(page))
    return columns.combine_hashes(names, np.asarray(rows["day"]))


def _match(keys: np.ndarray, among: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    """The position of each wanted key among others, or −1."""
    positions = pc.index_in(pa.array(keys), pa.array(among)).fill_null(-1)
    return np.where(is_wanted, positions, -1)
