"""Hands the input files to Spark, which skips some names and chooses a codec by a name's ending."""

from __future__ import annotations

import re
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pyspark.sql import functions as F

from topiclib.files import Folder, LocalFolder, escape_glob
from topiclib.ingest.inputs import SUFFIXES, InputFile
from topiclib.ingest.layouts import Layout, merged
from topiclib.ingest.locations import LocalFile
from topiclib.ingest.plan import Entry
from topiclib.ingest.remote import RemoteFile
from topiclib.ingest.rows import Files

_LINKS = "inputs"
_CODECS = (".gz", ".gzip", ".bz2", ".zst", ".zstd", ".lz4", ".snappy", ".deflate", ".lzo", ".passthrough")


def grouped(entries: Sequence[Entry], scratch: Folder) -> list[tuple[Files, Layout]]:
    """Files of one layout are read together. Their numbers are their positions in `entries`."""
    groups: dict[tuple[Layout | None, bool], list[int]] = defaultdict(list)
    for number, (_, file, layout) in enumerate(entries):
        groups[layout, _is_read_in_place(file)].append(number)
    found = []
    for position, ((_, in_place), numbers) in enumerate(groups.items()):
        members = {number: entries[number].file for number in numbers}
        files = _in_place(members) if in_place else _renamed(members, scratch / f"{_LINKS}/{position}")
        found.append((files, merged([layout for number in numbers if (layout := entries[number].layout)])))
    return found


def failed_file(entries: Sequence[Entry], message: str) -> InputFile | None:
    """The file that an error of Spark's says it could not read."""
    if not (failed := re.search(r"FAILED_READ.*", message)):
        return None
    if link := re.search(rf"/{_LINKS}/\d+/(\d+)", failed[0]):
        return entries[int(link[1])].file
    files = (file for _, file, _ in entries)
    return next(
        (f for f in files if isinstance(f.path, RemoteFile) and f"{f.path.encoded}. " in failed[0]), None
    )


def _is_read_in_place(file: InputFile) -> bool:
    name, suffix = file.path.pure.name, file.path.pure.suffix
    honest = suffix == SUFFIXES[file.compression] if file.compression else suffix.lower() not in _CODECS
    return isinstance(file.path, RemoteFile) and honest and not re.search(r"^[_.]|:|\._COPYING_$", name)


def _in_place(members: Mapping[int, InputFile]) -> Files:
    remote = {number: file.path for number, file in members.items() if isinstance(file.path, RemoteFile)}
    numbers = F.map_from_arrays(F.lit([file.encoded for file in remote.values()]), F.lit(list(remote)))
    paths = [escape_glob(file.path) for file in remote.values()]
    return Files(paths, numbers[F.col("_metadata.file_path")], members, mounted=False)


def _renamed(members: Mapping[int, InputFile], folder: Folder) -> Files:
    """Links on a local disk, and otherwise copies, under names that Spark cannot mistake."""
    for number, file in members.items():
        name = f"{number}{SUFFIXES[file.compression]}"
        if isinstance(file.path, LocalFile) and isinstance(folder, LocalFolder):
            folder.path.mkdir(parents=True, exist_ok=True)
            (folder.path / name).symlink_to(file.path.path)
        else:
            with file.path.open() as source, folder.create(name) as copy:
                shutil.copyfileobj(source, copy)
    local = all(isinstance(file.path, LocalFile) for file in members.values())
    numbers = F.substring_index("_metadata.file_name", ".", 1).cast("int")
    return Files(
        [escape_glob(folder.spark_path())], numbers, members, local and isinstance(folder, LocalFolder)
    )
