"""Input files in an object store. Any process can open them, so the workers read them where they lie."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from xxhash import xxh3_64_intdigest

from topiclib.errors import InputError
from topiclib.fs.objects import ObjectFolder
from topiclib.ingest.sources.locations import Location, Stamp


@dataclass(frozen=True)
class ObjectFile(Location):
    place: ObjectFolder
    listed: Stamp = field(compare=False)

    @classmethod
    def of(cls, bucket: ObjectFolder, about: Any) -> "ObjectFile":
        """A store's times are in whole seconds, so the tag of the content stands for the time of change."""
        place, tag = bucket / about["path"], xxh3_64_intdigest(str(about["e_tag"]).encode()) % 2**63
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
    bucket = ObjectFolder.at(given.bucket)
    try:
        found = _below(given)
        if not found and re.search(r"[*?\[{]", given.key):
            found = [one for glob in _without_braces(given.key) for one in _matches(bucket, glob.split("/"))]
    except OSError as error:
        raise InputError(str(error)) from None
    # Folders' markers are empty objects, and an empty file has nothing to count.
    if files := sorted((ObjectFile.of(bucket, about) for about in found if about["size"]), key=str):
        return files
    raise InputError(f"{uri} holds no input file" if found else f"no file matches {uri}")


def _below(place: ObjectFolder) -> Sequence[Any]:
    if not (found := place.objects()) and place.key:
        with suppress(FileNotFoundError):
            return [place.about()]
    return found


def _matches(folder: ObjectFolder, parts: list[str]) -> Iterator[Any]:
    """It goes down a level at a time, so that a large bucket is not listed whole."""
    if not parts:
        yield from _below(folder)
    elif parts[0] == "**":
        yield from (one for one in folder.objects() if _ends_like(one["path"], parts[1:]))
    else:
        is_glob = re.search(r"[*?\[]", parts[0])
        for name in fnmatch.filter(folder.children(), parts[0]) if is_glob else parts[:1]:
            yield from _matches(folder / name, parts[1:])


def _ends_like(key: str, parts: list[str]) -> bool:
    return all(map(fnmatch.fnmatchcase, reversed(key.split("/")), reversed(parts)))


def _without_braces(glob: str) -> list[str]:
    """A glob for each of the choices in {a,b}."""
    if not (choice := re.search(r"\{([^{}]*)\}", glob)):
        return [glob]
    before, after = glob[: choice.start()], glob[choice.end() :]
    return [one for text in choice[1].split(",") for one in _without_braces(before + text + after)]
