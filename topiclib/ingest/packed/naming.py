"""Gives views the users and sources under which the workspace holds them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.ingest.packed import coded
from topiclib.ingest.users import BY_NAME
from topiclib.storage.pseudonyms import pseudonym


class Naming(NamedTuple):
    """It reaches the workers inside their function, so no key shows in Spark's plans or event logs."""

    ids: list[str]  # by source
    prefixes: list[str | None]  # likewise
    first_day: int
    key: bytes  # of the pseudonyms, or empty
    hides_names: bool
    forgotten: dict[str, int]  # marks, and until which day
    marking_key: bytes

    def stored(self, views: pa.RecordBatch) -> pa.RecordBatch:
        """A file that has grown is read again whole, with the lines of users who were forgotten since."""
        source, day = views["source"], np.asarray(views["day"])
        prefix = pa.array(self.prefixes, pa.string()).dictionary_encode().take(source)
        hidden = (~coded.equals(views["known_by"], BY_NAME) | self.hides_names) & bool(self.key)
        people = coded.Groups(coded.codes(prefix), coded.codes(views["user"]), hidden)
        rows, person = people.rows(), people.numbers()

        before, own = (
            column.take(rows).dictionary_decode().to_pylist() for column in (prefix, views["user"])
        )
        names = [f"{start}-{name}" if start else name for start, name in zip(before, own, strict=True)]
        names = [
            pseudonym(self.key, name) if hide else name
            for name, hide in zip(names, hidden[rows], strict=True)
        ]
        kept = day >= self.first_day
        if self.forgotten:
            until = [self.forgotten.get(pseudonym(self.marking_key, name), -np.inf) for name in names]
            kept &= day > np.array(until)[person]
        return coded.changed(
            views,
            source=pa.array(self.ids).dictionary_encode().take(source),
            user=pa.array(names).dictionary_encode().take(person),
        ).filter(kept)
