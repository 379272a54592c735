"""Hands executors the files that only Spark's JVM can open."""

from __future__ import annotations

import re
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.sql import functions as F

from topiclib.engines.spark.datasets import Cluster, Dataset
from topiclib.engines.spark.parquet import strict_reader
from topiclib.files.folder import Folder, escape_glob
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.splits import Split

_SUFFIXES = {None: "", "gzip": ".gz", "bz2": ".bz2", "zstd": ".zst"}
_CODECS = (".gz", ".gzip", ".bz2", ".zst", ".zstd", ".lz4", ".snappy", ".deflate", ".lzo", ".passthrough")


def splits_of(
    cluster: Cluster, scratch: Folder, source: int, file: InputFile, whole: bool, binary: bool
) -> Dataset[Split]:
    path = escape_glob(_readable(file, scratch))
    split = Split(source, file, 0, file.size)
    reader = strict_reader(cluster.spark)
    if binary:
        contents = reader.format("binaryFile").load(path).select("content")
        return cluster.batches(contents).map(partial(_with_content, split))
    start, length, size = (
        F.col(f"_metadata.file_{name}") for name in ("block_start", "block_length", "size")
    )
    lines = reader.text(path, lineSep=file.newline)
    reaches_end = (start + length >= size).alias("reaches_end")
    lines = lines.select(start.alias("start"), reaches_end, F.col("value").cast("binary").alias("line"))
    return cluster.batches(lines.coalesce(1) if whole else lines).map_partitions(partial(_with_blocks, split))


def _readable(file: InputFile, scratch: Folder) -> str:
    """The file itself or a renamed copy, since Spark skips some names and unpacks by a name's ending."""
    name = file.path.pure.name
    suffix = file.path.pure.suffix
    is_honest = suffix == _SUFFIXES[file.compression] if file.compression else suffix.lower() not in _CODECS
    if file.path.needs_jvm and is_honest and not re.search(r"^[_.]|:|\._COPYING_$", name):
        return file.path.place.spark_path()
    return scratch.spark_path(copied(file, scratch))


def copied(file: InputFile, scratch: Folder) -> str:
    """Copies the file, and returns the copy's name."""
    name = f"input-{secrets.token_hex(8)}{_SUFFIXES[file.compression]}"
    with file.path.open() as source, scratch.create(name) as target:
        shutil.copyfileobj(source, target)
    return name


def _with_blocks(split: Split, batches: Iterator[pa.RecordBatch]) -> Iterator[Split]:
    def joined(batch: pa.RecordBatch) -> bytes:
        return b"\n".join(batch["line"].to_numpy(zero_copy_only=False))

    def blocks(batch: pa.RecordBatch) -> Iterator[bytes]:
        """Spark takes the newlines off, so only the fingerprint knows whether the last line had one."""
        for following in rest:
            yield joined(batch) + b"\n"
            batch = following
        is_last = batch["reaches_end"][-1].as_py()
        yield joined(batch) + (b"" if is_last and split.file.unfinished_line else b"\n")

    rest = filter(len, batches)
    for first in rest:
        yield split._replace(start=first["start"][0].as_py(), given=blocks(first))


def _with_content(split: Split, batch: pa.RecordBatch) -> Split:
    path = replace(split.file.path, content=batch["content"][0].as_py())
    return split._replace(file=replace(split.file, path=path))
