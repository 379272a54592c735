"""Keeps out the new requests that the workspace must not hold, and gives documents their stored names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np

from topiclib.core import settings
from topiclib.core.privacy import pseudonym
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, map_distinct
from topiclib.ingest.reasons import Reason, assign_reasons
from topiclib.ingest.rules.users import KnownBy, UserRules

NOT_FORGOTTEN = -(2**31)  # a day before all others


@dataclass(frozen=True)
class RequestFilter:
    """Marks the requests of forgotten users and of expired days.

    It travels to the workers inside a function, so no key shows in Spark's logs.
    """

    users: settings.Users
    key: bytes  # of the pseudonyms
    prefixes: Mapping[int, Sequence[str]]  # of each source's documents, now and before its file grew
    first_day: int  # the first day that retention keeps
    forgotten: Mapping[str, int]  # for the hash of each forgotten name, the last day to leave out
    marking_key: bytes  # of those hashes

    def __call__(self, rows: Batch) -> list[Batch]:
        """Takes rows of one source. A row that is kept out gets that reason, and stays to be counted."""
        source = rows["source"][0].as_py()
        day = np.asarray(rows["day"])
        refused = np.zeros(len(rows), np.int8)
        prefixes = self.prefixes.get(source, ())
        if prefixes or self.forgotten:
            names = map_distinct(
                partial(_stored_names, UserRules(self.users, self.key), prefixes), rows["user"]
            )
            rows = columns.with_columns(rows, user=names.apply(itemgetter(0)).text())
            if self.forgotten:
                assign_reasons(
                    refused, day <= names.apply(self._forgotten_until).numbers(np.int64), Reason.FORGOTTEN
                )
        if self.forgotten and self.users.with_agent:  # an address is then any number of users
            addresses = map_distinct(lambda address: [address or ""], rows["address"])
            assign_reasons(
                refused, day <= addresses.apply(self._forgotten_until).numbers(np.int64), Reason.FORGOTTEN
            )
        assign_reasons(refused, day < self.first_day, Reason.TOO_OLD)
        reason = np.where(refused > 0, refused, rows["reason"])
        return [columns.with_columns(rows, reason=reason)]

    def _forgotten_until(self, names: list[str]) -> int:
        return max(self.forgotten.get(pseudonym(self.marking_key, name), NOT_FORGOTTEN) for name in names)


def _stored_names(users: UserRules, prefixes: Sequence[str], user: str) -> list[str]:
    """A user's name, or all the names that a document has had, the present one first."""
    return [users.stored_name(f"{prefix}-{user}", KnownBy.TABLE) for prefix in prefixes] or [user]
