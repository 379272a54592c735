"""Finds the name that was probably meant."""

import difflib
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.corpus.side_tables import are_among, other_spellings
from topiclib.engines import Table
from topiclib.text.privacy import is_pseudonym

LEAST_RATIO = 0.8
MOST_COMPARED = 20_000  # in a batch

_NEAR = pa.schema({"name": pa.string(), "ratio": pa.float64()})


def unknown(noun: str, name: str, known: Table) -> str:
    """`known` has the names in its column `user`."""
    return f"the model does not know the {noun} {name!r}{suggestion(name, known)}"


def suggestion(name: str, known: Table, stored_as: Callable[[str], str] = str) -> str:
    """The end of a message. A pseudonym hides all but other spellings of the same name."""
    others = other_spellings(name)
    near = [
        other
        for other, found in zip(others, are_among(known, list(map(stored_as, others))), strict=True)
        if found
    ]
    if not near:
        near = (
            known.select(["user"])
            .map(partial(_closest, name=name), _NEAR)
            .largest("ratio", 1)["name"]
            .to_pylist()
        )
    return f" (did you mean {near[0]!r}?)" if near else ""


def _closest(batch: pa.RecordBatch, name: str) -> Iterator[pa.RecordBatch]:
    """A slip leaves a name's start or its end as it was."""
    names, third = batch["user"].cast(pa.string()), max(len(name) // 3, 1)
    names = names.filter(pc.or_(pc.starts_with(names, name[:third]), pc.ends_with(names, name[-third:])))
    candidates = [
        one for one in names[:MOST_COMPARED].to_pylist() if name.startswith("u-") or not is_pseudonym(one)
    ]
    for found in difflib.get_close_matches(name, candidates, 1, LEAST_RATIO):
        yield pa.record_batch([[found], [difflib.SequenceMatcher(None, name, found).ratio()]], schema=_NEAR)
