"""Finds the name that was probably meant."""

import difflib
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.privacy import is_pseudonym
from topiclib.corpus.side_tables import are_known_users, other_spellings
from topiclib.engines import Table

MIN_RATIO = 0.8
MAX_COMPARED = 20_000  # in a batch

_NEAR = pa.schema({"name": pa.string(), "ratio": pa.float64()})


def unknown_name_message(noun: str, name: str, users: Table, pseudonym: Callable[[str], str] = str) -> str:
    """The message about an unknown name, with any near match in the column `user` of `users`.

    `pseudonym` is called on the driver alone. Among pseudonyms, only other spellings of the name are found.
    """
    message = f"the model does not know the {noun} {name!r}"
    matches = _known_spellings(name, users, pseudonym) or _closest_name(name, users)
    return f"{message} (did you mean {matches[0]!r}?)" if matches else message


def _known_spellings(name: str, users: Table, pseudonym: Callable[[str], str]) -> list[str]:
    spellings = other_spellings(name)
    is_known = are_known_users(users, [*spellings, *map(pseudonym, spellings)])
    return [spelling for spelling, matches in zip(spellings * 2, is_known, strict=True) if matches]


def _closest_name(name: str, users: Table) -> list[str]:
    closest = users.select(["user"]).map(partial(_closest_in_batch, name=name), _NEAR)
    return closest.largest("ratio", 1)["name"].to_pylist()


def _closest_in_batch(batch: pa.RecordBatch, name: str) -> Iterator[pa.RecordBatch]:
    """A typo leaves a name's first or last third as it was, so only such names are compared."""
    names = batch["user"].cast(pa.string())
    third = max(len(name) // 3, 1)
    names = names.filter(pc.or_(pc.starts_with(names, name[:third]), pc.ends_with(names, name[-third:])))
    candidates = names[:MAX_COMPARED].to_pylist()
    if not name.startswith("u-"):
        candidates = [candidate for candidate in candidates if not is_pseudonym(candidate)]
    for match in difflib.get_close_matches(name, candidates, 1, MIN_RATIO):
        yield pa.record_batch([[match], [difflib.SequenceMatcher(None, name, match).ratio()]], schema=_NEAR)
