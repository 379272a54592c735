"""Arrow batches as single values of bytes. Spark moves those far faster than it does their rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa


def pack(batch: pa.RecordBatch, compression: str | None = None) -> bytes:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def unpack(packed: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(packed).read_next_batch()


def pack_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield pa.record_batch({"batch": pa.array([pack(batch)], pa.binary())})


def unpack_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for packed in batch.column(0):
            yield unpack(packed.as_py())


def compactly(value: Any) -> Any:
    """What to pickle in place of the value. A slice of a batch would otherwise carry the whole batch."""
    return _PackedBatch(value) if isinstance(value, pa.RecordBatch) else value


class _PackedBatch:
    """Is unpickled as the batch itself. Compressing it costs less than piping it all through the JVM."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._batch = batch

    def __reduce__(self) -> tuple[Any, ...]:
        return unpack, (pack(self._batch, "lz4"),)
