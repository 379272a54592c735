"""Coded rows travel through Spark as packets of Arrow, which the JVM shuffles and caches without opening."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from topiclib.ingest.packed import coded

SCHEMA = pa.schema({"bucket": pa.int32(), "packet": pa.binary()})

BUCKET_ROWS = 2_000_000  # a worker holds a bucket whole, in about half a gigabyte
WORTH_A_TASK = 50_000  # rows
PACKET_ROWS = 500_000
GATHERED_BYTES = 32 << 20  # of plain rows, before they are coded

Step = Callable[[pa.RecordBatch], Iterable[pa.RecordBatch]]


def buckets_for(rows: int, cores: int) -> int:
    """Enough to keep each below its size, in a whole number of rounds."""
    rounds = rows // (cores * BUCKET_ROWS) + 1
    return min(cores * rounds, rows // WORTH_A_TASK + 1)


def packed(rows: pa.RecordBatch, buckets: np.ndarray | None = None) -> Iterator[pa.RecordBatch]:
    """Rows of SCHEMA, given each row's bucket."""
    buckets = np.zeros(len(rows), np.uint8) if buckets is None else buckets
    order = np.argsort(buckets.astype(np.min_scalar_type(buckets.max(initial=0))), kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(buckets[order])) + 1):
        for start in range(0, len(own), PACKET_ROWS):
            packet = _as_bytes(rows.take(own[start : start + PACKET_ROWS]))
            yield pa.record_batch([[int(buckets[own[0]])], [packet]], schema=SCHEMA)


def _as_bytes(rows: pa.RecordBatch) -> bytes:
    columns = [coded.compact(one) if pa.types.is_dictionary(one.type) else one for one in rows.columns]
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
        writer.write_batch(pa.record_batch(columns, schema=rows.schema))
    return bytes(sink.getvalue())


def from_rows(rows: DataFrame, pack: Step) -> DataFrame:
    """`pack` gets some of the rows at a time, coded."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        held, size = [], 0
        for batch in filter(len, batches):
            held.append(batch)
            if (size := size + batch.nbytes) >= GATHERED_BYTES:
                yield from pack(coded.encoded(pa.Table.from_batches(held)))
                held, size = [], 0
        if held:
            yield from pack(coded.encoded(pa.Table.from_batches(held)))

    return rows.mapInArrow(run, from_arrow_schema(SCHEMA))


def shuffled(packets: DataFrame, buckets: int) -> DataFrame:
    """Each bucket becomes a partition."""
    return packets.repartitionById(buckets, "bucket")


def apply(packets: DataFrame, step: Step, schema: pa.Schema) -> DataFrame:
    """`step` gets all the rows of a partition at once, unless there are none."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        streams = (pa.ipc.open_stream(packet.as_buffer()) for batch in batches for packet in batch["packet"])
        if held := [rows for stream in streams for rows in stream]:
            rows = coded.joined(held)
            held.clear()
            yield from step(rows)

    return packets.select("packet").mapInArrow(run, from_arrow_schema(schema))
