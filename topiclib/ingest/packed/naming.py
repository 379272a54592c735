"""Gives views the users and sources under which the workspace holds them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.dates import day_number
from topiclib.ingest.packed import coded
from topiclib.ingest.users import BY_NAME
from topiclib.privacy import is_personal
from topiclib.storage.manifest import Source
from topiclib.storage.pseudonyms import pseudonym


class Naming(NamedTuple):
    """It reaches the workers inside their function, so no key shows in Spark's plans or event logs."""

    sources: list[Source]
    logs: list[int]  # the positions of those that are logs
    former_prefixes: dict[str, list[str]]  # that documents' ids had before their file grew
    first_day: int
    key: bytes  # of the pseudonyms, or empty
    pseudonymize: str
    forgotten: dict[str, int]  # marks, and until which day
    marking_key: bytes

    def stored(self, views: pa.RecordBatch) -> pa.RecordBatch:
        """A file that has grown is read again whole, with the lines of users who were forgotten since."""
        source, day = np.asarray(views["source"]), np.asarray(views["day"])
        prefixes = pa.array([one.id_prefix for one in self.sources], pa.string())
        prefix = prefixes.dictionary_encode().take(source)
        hidden = ~coded.equals(views["known_by"], BY_NAME)
        if self.pseudonymize == "personal":
            hidden |= np.isin(source, self.logs)
        people = coded.Groups(coded.codes(prefix), coded.codes(views["user"]), hidden)
        rows, person = people.rows(), people.numbers()

        starts, own = (
            column.take(rows).dictionary_decode().to_pylist() for column in (prefix, views["user"])
        )
        names = list(map(self._name, starts, own, hidden[rows]))
        kept = day >= self.first_day
        if self.forgotten:
            kept &= day > np.array(list(map(self._forgotten_until, starts, own, hidden[rows])))[person]
        for number, one in enumerate(self.sources):
            if one.removed:
                kept &= (source != number) | ~np.isin(day, list(map(day_number, one.removed)))
        return coded.changed(
            views,
            source=pa.array([one.id for one in self.sources]).dictionary_encode().take(source),
            user=pa.array(names).dictionary_encode().take(person),
        ).filter(kept)

    def _name(self, prefix: str | None, user: str, hidden: bool) -> str:
        name = f"{prefix}-{user}" if prefix else user
        hidden = (
            hidden or self.pseudonymize == "all" or (self.pseudonymize == "personal" and is_personal(user))
        )
        return pseudonym(self.key, name) if hidden and self.key else name

    def _forgotten_until(self, prefix: str | None, user: str, hidden: bool) -> float:
        names = (
            self._name(one, user, hidden) for one in (prefix, *self.former_prefixes.get(prefix or "", ()))
        )
        return max(self.forgotten.get(pseudonym(self.marking_key, name), -np.inf) for name in names)
