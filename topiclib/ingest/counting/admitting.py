"""Keeps out the new requests that the workspace must not hold, and gives documents their stored names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from topiclib import settings
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, each
from topiclib.ingest.reasons import Reason, settle
from topiclib.ingest.rules.users import KnownBy, UserRules
from topiclib.text.privacy import pseudonym

NEVER = -(2**31)


@dataclass(frozen=True)
class RequestFilter:
    """Marks the requests to keep out. It travels inside a function, so no key shows in Spark's logs."""

    users: settings.Users
    key: bytes
    prefixes: Mapping[int, Sequence[str]]  # of each source's documents, now and before its file grew
    removed: Mapping[int, Sequence[int]]  # each source's days
    first_day: int  # that retention keeps
    forgotten: Mapping[str, int]  # marks, and until which day
    marking_key: bytes

    def __call__(self, rows: Batch) -> list[Batch]:
        """Filters rows of one source. One that is kept out gets that reason, and stays only to be counted."""
        source, day, users = (
            rows["source"][0].as_py(),
            np.asarray(rows["day"]),
            UserRules(self.users, self.key),
        )
        names = each(lambda user: [user], rows["user"])
        if prefixes := self.prefixes.get(source):
            names = names.then(
                lambda own: [users.stored(f"{start}-{own[0]}", KnownBy.TABLE) for start in prefixes]
            )
        refused = np.zeros(len(rows), np.int8)
        if self.forgotten:
            settle(refused, day <= names.then(self._forgotten_until).numbers(np.int64), Reason.FORGOTTEN)
        settle(refused, np.isin(day, self.removed.get(source, ())), Reason.REMOVED)
        settle(refused, day < self.first_day, Reason.TOO_OLD)
        reason = np.where(refused > 0, refused, rows["reason"])
        return [columns.changed(rows, user=names.then(lambda own: own[0]).text(), reason=reason)]

    def _forgotten_until(self, names: list[str]) -> int:
        return max(self.forgotten.get(pseudonym(self.marking_key, name), NEVER) for name in names)
