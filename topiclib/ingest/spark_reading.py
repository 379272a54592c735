"""Hands executors the input files that their own Python cannot open."""

from __future__ import annotations

import re
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.sql import functions as F

from topiclib.engines import Dataset
from topiclib.engines.spark.datasets import SparkEngine
from topiclib.engines.spark.parquet import strict_reader
from topiclib.files.folder import Folder, LocalFolder, escape_glob
from topiclib.files.objects import ObjectFolder
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.locations import Location
from topiclib.ingest.sources.splits import Split

# By a file's packing, where Spark can unpack it.
_SUFFIXES = {(): "", ("gzip",): ".gz", ("bz2",): ".bz2", ("zstd",): ".zst"}
_CODECS = (".gz", ".gzip", ".bz2", ".zst", ".zstd", ".lz4", ".snappy", ".deflate", ".lzo", ".passthrough")


class SparkReader:
    """`scratch` is a folder of the workspace, which the executors reach."""

    def __init__(self, engine: SparkEngine, scratch: Folder) -> None:
        self._engine = engine
        self._scratch = scratch

    def executors_can_open(self, path: Location) -> bool:
        """Executors that find the workspace on a disk are taken to find any other path too."""
        if isinstance(path.place, LocalFolder):
            return self._engine.is_this_machine or isinstance(self._scratch, LocalFolder)
        return not path.needs_jvm

    def copy_to_object_store(self, file: InputFile) -> InputFile | None:
        """Copies a file from the driver's disk to the workspace, if that is in an object store."""
        if not (isinstance(file.path.place, LocalFolder) and isinstance(self._scratch, ObjectFolder)):
            return None
        copy = self._scratch / _copy(file, self._scratch)
        packing = file.packing if file.packing in _SUFFIXES else ()
        return replace(file, path=Location(file.path.name, copy, copy.stamp()), packing=packing)

    def splits(self, source: int, file: InputFile, is_whole: bool, is_binary: bool) -> Dataset[Split]:
        """Has the JVM read a file, and hands its content to Python."""
        path = escape_glob(_path_for_spark(file, self._scratch))
        split = Split(source, file, 0, file.size)
        reader = strict_reader(self._engine.spark)
        if is_binary:
            contents = reader.format("binaryFile").load(path).select("content")
            return self._engine.from_frame(contents).map(partial(_with_content, split))
        start = F.col("_metadata.file_block_start")
        reaches_end = start + F.col("_metadata.file_block_length") >= F.col("_metadata.file_size")
        lines = reader.text(path, lineSep=file.newline).select(
            start.alias("start"),
            reaches_end.alias("reaches_end"),
            F.col("value").cast("binary").alias("line"),
        )
        if is_whole:
            lines = lines.coalesce(1)
        return self._engine.from_frame(lines).map_partitions(partial(_with_blocks, split))


def _path_for_spark(file: InputFile, scratch: Folder) -> str:
    """The file itself or a renamed copy, since Spark skips some names and unpacks by a name's ending."""
    name = file.path.pure_path.name
    suffix = file.path.pure_path.suffix
    if file.packing:
        suffix_fits = suffix == _SUFFIXES.get(file.packing)
    else:
        suffix_fits = suffix.lower() not in _CODECS
    is_skipped = re.search(r"^[_.]|:|\._COPYING_$", name)
    if file.path.needs_jvm and suffix_fits and not is_skipped:
        return file.path.place.spark_path()
    return scratch.spark_path(_copy(file, scratch))


def _copy(file: InputFile, scratch: Folder) -> str:
    """Copies the file, and returns the copy's name. What Spark cannot unpack is copied unpacked."""
    name = f"input-{secrets.token_hex(8)}{_SUFFIXES.get(file.packing, '')}"
    if file.packing in _SUFFIXES:
        with file.path.open() as source, scratch.create(name) as target:
            shutil.copyfileobj(source, target)
    else:
        with scratch.create(name) as target, file.path.unpack() as content:
            shutil.copyfileobj(content.stream, target)
    return name


# The rest runs on the executors.


def _with_blocks(split: Split, batches: Iterator[pa.RecordBatch]) -> Iterator[Split]:
    """The split of a partition's lines, if it has any."""
    remaining = filter(len, batches)

    def text_of(batch: pa.RecordBatch) -> bytes:
        return b"\n".join(batch["line"].to_numpy(zero_copy_only=False))

    def blocks(batch: pa.RecordBatch) -> Iterator[bytes]:
        """Spark takes the newlines off, so only the fingerprint knows whether the last line had one."""
        for following in remaining:
            yield text_of(batch) + b"\n"
            batch = following
        is_last = batch["reaches_end"][-1].as_py()
        yield text_of(batch) + (b"" if is_last and split.file.unfinished_line else b"\n")

    for first in remaining:
        yield split._replace(start=first["start"][0].as_py(), spark_blocks=blocks(first))


def _with_content(split: Split, batch: pa.RecordBatch) -> Split:
    path = replace(split.file.path, content=batch["content"][0].as_py())
    return split._replace(file=replace(split.file, path=path))
