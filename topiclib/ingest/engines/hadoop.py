"""Hands executors the files that only Spark's JVM can open."""

from __future__ import annotations

import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import RDD
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from topiclib.fs.folder import Folder, escape_glob
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.remote import RemoteFile
from topiclib.ingest.sources.splits import Split

_SUFFIXES = {None: "", "gzip": ".gz", "bz2": ".bz2", "zstd": ".zst"}
_CODECS = (".gz", ".gzip", ".bz2", ".zst", ".zstd", ".lz4", ".snappy", ".deflate", ".lzo", ".passthrough")


def splits_of(
    spark: SparkSession, scratch: Folder, source: int, file: InputFile, whole: bool, binary: bool
) -> RDD[Split]:
    path, split = escape_glob(_readable(file, scratch)), Split(source, file, 0, file.size)
    if binary:
        contents = spark.read.format("binaryFile").load(path).select("content")
        return contents.rdd.map(partial(_with_content, split))
    start, length, size = (
        F.col(f"_metadata.file_{name}") for name in ("block_start", "block_length", "size")
    )
    lines = spark.read.text(path, lineSep=file.newline)
    reaches_end = (start + length >= size).alias("reaches_end")
    lines = lines.select(start.alias("start"), reaches_end, F.col("value").cast("binary").alias("line"))
    lines = lines.coalesce(1) if whole else lines
    blocks = lines.mapInArrow(_joined, "start long, reaches_end boolean, block binary")
    return blocks.rdd.mapPartitions(partial(_with_blocks, split))


def _readable(file: InputFile, scratch: Folder) -> str:
    """The file itself or a renamed copy, since Spark skips some names and unpacks by a name's ending."""
    name, suffix = file.path.pure.name, file.path.pure.suffix
    is_honest = suffix == _SUFFIXES[file.compression] if file.compression else suffix.lower() not in _CODECS
    if isinstance(file.path, RemoteFile) and is_honest and not re.search(r"^[_.]|:|\._COPYING_$", name):
        return file.path.path
    copy = f"input-{secrets.token_hex(8)}{_SUFFIXES[file.compression]}"
    with file.path.open() as source, scratch.create(copy) as target:
        shutil.copyfileobj(source, target)
    return scratch.spark_path(copy)


def _joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        starts, reaches_end, lines = batch.columns
        block = pa.array([b"\n".join(lines.to_numpy(zero_copy_only=False))], pa.binary())
        yield pa.record_batch({"start": starts[:1], "reaches_end": reaches_end[-1:], "block": block})


def _with_blocks(split: Split, rows: Iterator[Any]) -> Iterator[Split]:
    def blocks(row: Any) -> Iterator[bytes]:
        """Spark takes the newlines off, so only the fingerprint knows whether the last line had one."""
        for following in rows:
            yield bytes(row.block) + b"\n"
            row = following
        yield bytes(row.block) + (b"" if row.reaches_end and split.file.unfinished_line else b"\n")

    for first in rows:
        yield split._replace(start=first.start, given=blocks(first))


def _with_content(split: Split, row: Any) -> Split:
    path = RemoteFile(str(split.file.path), "", split.file.size, 0, None, bytes(row.content))
    return split._replace(file=replace(split.file, path=path))
