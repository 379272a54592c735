"""Input files in an object store. Any process can open them, so the workers read them where they lie."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, BinaryIO

from xxhash import xxh3_64_intdigest

from topiclib.core.errors import InputError
from topiclib.files.buckets import Bucket, as_prefix
from topiclib.files.objects import ObjectFolder
from topiclib.ingest.sources.locations import Location, Stamp

if TYPE_CHECKING:
    from obstore import ObjectMeta


@dataclass(frozen=True)
class ObjectFile(Location):
    place: ObjectFolder
    listed: Stamp = field(compare=False)

    @classmethod
    def of(cls, bucket: Bucket, about: ObjectMeta) -> ObjectFile:
        """A store's times are in whole seconds, so the tag of the content stands for the time of change."""
        place = ObjectFolder(bucket, about["path"])
        tag = xxh3_64_intdigest(str(about["e_tag"]).encode()) % 2**63
        return cls(
            str(place), place, Stamp(about["size"], int(about["last_modified"].timestamp()) * 10**9, 0, tag)
        )

    def stamp(self) -> Stamp:
        return self.listed

    def open(self) -> BinaryIO:
        return self.place.stream("", self.listed.size)


def find(uri: str) -> list[ObjectFile]:
    """The files that an object, a folder or a glob names."""
    given = ObjectFolder.at(uri)
    bucket = given.bucket
    # "//" may be part of the keys. If it is not, it means "/", as on a disk.
    as_typed = uri.partition("://")[2].partition("/")[2].rstrip("/")
    try:
        is_exact = as_typed != given.key and bucket.can_address(as_typed)
        found = (is_exact and _named(bucket, as_typed)) or _named(bucket, given.key)
    except OSError as error:
        raise InputError(str(error)) from None
    # Folders' markers are empty objects, and an empty file has nothing to count.
    if files := sorted((ObjectFile.of(bucket, listed) for listed in found if listed["size"]), key=str):
        return files
    raise InputError(f"{uri} holds no input file" if found else f"no file matches {uri}")


def _named(bucket: Bucket, key: str) -> list[ObjectMeta]:
    """A key is taken as a glob only if it names nothing as it stands."""
    found = _below(bucket, key)
    if found or not re.search(r"[*?\[{]", key):
        return found
    return [listed for glob in _without_braces(key) for listed in _matches(bucket, "", glob.split("/"))]


def _below(bucket: Bucket, key: str) -> list[ObjectMeta]:
    if not (found := bucket.objects(as_prefix(key))) and key:
        with suppress(FileNotFoundError):
            return [bucket.head(key)]
    return found


def _matches(bucket: Bucket, prefix: str, parts: list[str]) -> Iterator[ObjectMeta]:
    """It goes down a level at a time, so that a large bucket is not listed whole."""
    if not re.search(r"[*?\[]", "".join(parts)):
        key = prefix + "/".join(parts)
        yield from _below(bucket, key) if parts else bucket.objects(prefix)
    elif parts[0] == "**":
        for listed in bucket.objects(prefix):
            if _is_within(listed["path"].removeprefix(prefix).split("/"), parts):
                yield listed
    elif not re.search(r"[*?\[]", parts[0]):
        yield from _matches(bucket, f"{prefix}{parts[0]}/", parts[1:])
    else:
        listing = bucket.listing(prefix)
        for listed in listing.objects:
            if _is_within([listed["path"].removeprefix(prefix)], parts):
                yield listed
        for folder in listing.prefixes:
            if fnmatchcase(folder.removeprefix(prefix).removesuffix("/"), parts[0]):
                yield from _matches(bucket, folder, parts[1:])


def _is_within(names: list[str], parts: list[str]) -> bool:
    """Whether a path, or a folder above it, matches the parts of a glob."""
    if not parts or not names:
        return not parts
    if parts[0] == "**":
        return _is_within(names, parts[1:]) or _is_within(names[1:], parts)
    return fnmatchcase(names[0], parts[0]) and _is_within(names[1:], parts[1:])


def _without_braces(glob: str) -> list[str]:
    """A glob for each of the choices in {a,b}."""
    if not (choice := re.search(r"\{([^{}]*)\}", glob)):
        return [glob]
    before = glob[: choice.start()]
    after = glob[choice.end() :]
    return [one for text in choice[1].split(",") for one in _without_braces(before + text + after)]
