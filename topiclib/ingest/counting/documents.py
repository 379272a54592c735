"""The id of a document that has no author: a prefix for its file, and the number of its row."""

import hashlib
from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
from xxhash import xxh64_intdigest

from topiclib.engines import Dataset
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch
from topiclib.ingest.planning.plan import Plan
from topiclib.ingest.tallies import Sums

PREFIX_DIGITS = 12
SPARK_HASH_SEED = 42


def assign_ids(rows: Dataset[Batch], table_rows: Mapping[tuple[int, int], int], plan: Plan) -> Dataset[Batch]:
    """Names each document by its number in its file, and gives each source its prefix.

    A prefix is a digest of the source's counts, so a table has the same ids in every format.

    Args:
        rows: In which documents are numbered within their splits.
        table_rows: The number of rows of each split, by its source and its start.
        plan: Its sources are changed in place.
    """
    rows_before = {}
    totals = Sums()
    for source, start in sorted(table_rows):
        rows_before[source, start] = totals.get(source, 0)
        totals.put(source, table_rows[source, start])
    rows = rows.flat_map(partial(_name_by_number, rows_before))
    digests = rows.sum(partial(_digest_counts, list(totals))) or Sums()
    used_prefixes = {source.id_prefix for source in plan.sources}
    for source, digest in sorted(digests.items()):
        prefix = _hash_to_prefix(str(digest))
        while prefix in used_prefixes:
            prefix = _hash_to_prefix(prefix)
        plan.sources[source].id_prefix = prefix
        used_prefixes.add(prefix)
    return rows


def _name_by_number(rows_before: Mapping[tuple[int, int], int], rows: Batch) -> list[Batch]:
    if "number" not in rows.column_names:
        return [rows]
    offset = rows_before[rows["source"][0].as_py(), rows["split"][0].as_py()]
    numbers = np.asarray(rows["number"]) + offset
    users = pa.array(numbers).cast(pa.string()).dictionary_encode()
    return [columns.with_columns(rows.drop_columns(["split", "number"]), user=users)]


def _digest_counts(sources: list[int], rows: Batch) -> Sums:
    """Spark's xxhash64 of day, user and page, times the count. Stored ids depend on exactly this."""
    source = rows["source"][0].as_py()
    if source not in sources:
        return Sums()
    total = 0
    last_user = None
    seed = 0
    days = np.asarray(rows["day"]).tolist()
    users = columns.to_list(rows["user"])
    pages = columns.to_list(rows["page"])
    counts = np.asarray(rows["count"]).tolist()
    for day, user, page, count in zip(days, users, pages, counts, strict=True):
        if user != last_user:
            last_user = user
            day_hash = xxh64_intdigest(day.to_bytes(4, "little", signed=True), SPARK_HASH_SEED)
            seed = xxh64_intdigest(user.encode(), day_hash)
        hashed = xxh64_intdigest(page.encode(), seed)
        signed = hashed - (hashed >> 63 << 64)
        total += signed * count
    return Sums({source: total})


def _hash_to_prefix(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:PREFIX_DIGITS]
