"""Reads and writes a table as the Parquet files of one folder, without a JVM."""

import datetime as dt
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from topiclib.errors import InputError
from topiclib.fs.folder import Folder

BATCH_VALUES = 500_000


def parts(folder: Folder) -> list[str]:
    """The data files, without the markers and checksums that Spark leaves beside them."""
    names = [name for name in folder.list() if name.startswith("part-") and name.endswith(".parquet")]
    if not names:
        raise InputError(f"the table in {folder} is missing: restore it from a backup")
    return names


def batches(folder: Folder) -> Iterator[pa.RecordBatch]:
    for name in parts(folder):
        with folder.open(name) as stream:
            try:
                file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
                header = [pa.RecordBatch.from_pylist([], file.schema_arrow)]  # of a table with no rows
                for batch in file.iter_batches(_rows(file.metadata)) if file.metadata.num_rows else header:
                    yield batch.replace_schema_metadata()
            except (pa.ArrowInvalid, OSError) as error:
                raise InputError(f"{folder}/{name} is damaged: {error}") from None


def day_batches(folder: Folder, day: dt.date) -> Iterator[pa.RecordBatch]:
    """The batches of one day of a daily table, whose files leave the day to their folder's name."""
    return (batch.add_column(0, "day", pa.repeat(pa.scalar(day), len(batch))) for batch in batches(folder))


def _rows(metadata: pq.FileMetaData) -> int:
    """How many rows to read at a time. A row can hold long lists, such as all the pages of a user."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    values = sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
    return int(BATCH_VALUES * metadata.num_rows // values + 1)


def read(folder: Folder) -> pa.Table:
    return pa.Table.from_batches(batches(folder))


def write(folder: Folder, rows: Iterable[pa.RecordBatch], schema: pa.Schema, part: int = 0) -> None:
    with folder.create(f"part-{part}.parquet") as stream, pq.ParquetWriter(stream, schema) as writer:
        for batch in rows:
            writer.write_batch(batch)
