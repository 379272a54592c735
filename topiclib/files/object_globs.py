"""Expands a key, a folder or a glob into the objects of a bucket. Globs may use *, **, ?, [ab] and {a,b}."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from topiclib.files.buckets import Bucket, as_prefix

if TYPE_CHECKING:
    from obstore import ObjectMeta


def expand(bucket: Bucket, key: str) -> list[ObjectMeta]:
    """A key is taken as a glob only if it names nothing as it stands."""
    objects = _objects_at(bucket, key)
    if objects or not re.search(r"[*?\[{]", key):
        return objects
    return [meta for glob in _expand_braces(key) for meta in _match(bucket, "", glob.split("/"))]


def _objects_at(bucket: Bucket, key: str) -> list[ObjectMeta]:
    """All objects below the key, or else the object of that name."""
    objects = bucket.objects(as_prefix(key))
    if key and not objects:
        with suppress(FileNotFoundError):
            return [bucket.head(key)]
    return objects


def _match(bucket: Bucket, prefix: str, parts: list[str]) -> Iterator[ObjectMeta]:
    """Matches the parts of a glob below a prefix, a level at a time, so as not to list a whole bucket."""
    if not parts:
        yield from bucket.objects(prefix)
    elif not any(map(_has_wildcard, parts)):
        yield from _objects_at(bucket, prefix + "/".join(parts))
    elif parts[0] == "**":
        for meta in bucket.objects(prefix):
            if _path_matches(meta["path"].removeprefix(prefix).split("/"), parts):
                yield meta
    elif not _has_wildcard(parts[0]):
        yield from _match(bucket, f"{prefix}{parts[0]}/", parts[1:])
    else:
        listing = bucket.listing(prefix)
        for meta in listing.objects:
            if _path_matches([meta["path"].removeprefix(prefix)], parts):
                yield meta
        for folder in listing.prefixes:
            if fnmatchcase(folder.removeprefix(prefix).removesuffix("/"), parts[0]):
                yield from _match(bucket, folder, parts[1:])


def _has_wildcard(part: str) -> bool:
    return bool(re.search(r"[*?\[]", part))


def _path_matches(names: list[str], parts: list[str]) -> bool:
    """Whether the path with these names, or a folder above it, matches the parts of a glob."""
    if not parts:
        return True
    if not names:
        return False
    if parts[0] == "**":
        return _path_matches(names, parts[1:]) or _path_matches(names[1:], parts)
    return fnmatchcase(names[0], parts[0]) and _path_matches(names[1:], parts[1:])


def _expand_braces(glob: str) -> list[str]:
    """A glob for each of the choices in {a,b}."""
    braces = re.search(r"\{([^{}]*)\}", glob)
    if not braces:
        return [glob]
    start = glob[: braces.start()]
    end = glob[braces.end() :]
    return [expanded for choice in braces[1].split(",") for expanded in _expand_braces(start + choice + end)]
