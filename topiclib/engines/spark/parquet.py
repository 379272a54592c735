"""Stored tables as Spark frames. Where Spark has no connector, the executors read and write with Python."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from topiclib.engines.spark import frames
from topiclib.files import parquet
from topiclib.files.folder import Folder, escape_glob

LISTINGS_AT_ONCE = 16
TASKS_PER_CORE = 2

_WRITTEN = pa.schema({"part": pa.int32()})


class _File(NamedTuple):
    folder: Folder
    name: str
    day: dt.date | None


def read(spark: SparkSession, cores: int, *folders: Folder) -> DataFrame:
    if folders[0].has_connector:
        return strict_reader(spark).parquet(*(escape_glob(folder.spark_path()) for folder in folders))
    return _read_with_python(spark, cores, [(None, folder) for folder in folders], parquet.schema(folders[0]))


def read_days(
    spark: SparkSession, cores: int, table: Folder, days: Mapping[dt.date, Folder], schema: pa.Schema
) -> DataFrame:
    """See `Engine.read_days`."""
    if not table.has_connector:
        return _read_with_python(spark, cores, list(days.items()), schema)
    columns = from_arrow_schema(schema.remove(0)).add("write", "string").add("day", "date")
    reader = strict_reader(spark).schema(columns).option("basePath", table.spark_path())
    return reader.parquet(*(escape_glob(folder.spark_path()) for folder in days.values())).drop("write")


def write(rows: DataFrame, folder: Folder) -> None:
    if folder.has_connector:
        rows.write.parquet(folder.spark_path())
    elif not frames.map_batches(rows, partial(_write_part, folder), _WRITTEN).collect():
        parquet.write(folder, [], frames.schema_of(rows))


def strict_reader(spark: SparkSession) -> DataFrameReader:
    """Whatever the session allows, a damaged or missing file must fail the job."""
    return spark.read.options(ignoreCorruptFiles=False, ignoreMissingFiles=False)


def _read_with_python(
    spark: SparkSession, cores: int, folders: Sequence[tuple[dt.date | None, Folder]], schema: pa.Schema
) -> DataFrame:
    with ThreadPoolExecutor(LISTINGS_AT_ONCE) as pool:
        listed = pool.map(parquet.parts, (folder for _, folder in folders))
    files = []
    for (day, folder), names in zip(folders, listed, strict=True):
        files += [_File(folder, name, day) for name in names]
    tasks = min(len(files), TASKS_PER_CORE * cores)
    return frames.generate_frame(spark, tasks, partial(_read_share, files, tasks, schema), schema)


# The rest runs on the executors.


def _read_share(files: list[_File], tasks: int, schema: pa.Schema, number: int) -> Iterator[pa.RecordBatch]:
    for folder, name, day in frames.share_of(files, number, tasks):
        for batch in parquet.file_batches(folder, name):
            yield parquet.conform_to_schema(parquet.with_day(batch, day) if day else batch, schema)


def _write_part(folder: Folder, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    context = TaskContext.get()
    rest = filter(len, batches)
    assert context
    for first in rest:
        with suppress(FileExistsError):  # another attempt of this task wrote the same
            parquet.write(folder, chain([first], rest), first.schema, context.partitionId())
        yield pa.record_batch([[context.partitionId()]], schema=_WRITTEN)
