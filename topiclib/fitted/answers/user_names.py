"""From the name that a caller gives a user to the name in a model's tables."""

from __future__ import annotations

import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from topiclib.core.errors import AnswerWarning, InputError
from topiclib.corpus import side_tables
from topiclib.corpus.side_tables import SideColumns, SideRows
from topiclib.engines import Table
from topiclib.fitted.answers import spelling


class UserNames:
    """Takes names as they are given. A model that is opened from a workspace has a subclass instead.

    In every method, `users` is a table with the model's users in its column `user`.
    """

    def stored(self, names: Sequence[str], users: Table) -> list[str]:
        """The model's name for each of these users. A name that matches nobody stays as it is."""
        return list(names)

    def stored_pages(self, names: Sequence[str], pages: pa.Array) -> list[str]:
        """The name that each of these has among the model's `pages`. One that matches none stays as it is."""
        return list(names)

    def stored_rows(self, given: SideRows, users: Table) -> SideRows:
        """The rows, with the model's names in their column `user`."""
        return given

    def stored_column(self, names: pa.ChunkedArray, users: Table) -> pa.Array:
        """`stored`, for a column of text in which names repeat."""
        encoded = names.combine_chunks().dictionary_encode()
        stored = self.stored(encoded.dictionary.to_pylist(), users)
        return pa.array(stored, pa.string()).take(encoded.indices)

    def known(self, names: Sequence[str], users: Table) -> list[str]:
        """`stored`, but a name that matches nobody is an error."""
        stored = self.stored(names, users)
        is_known = side_tables.are_known_users(users, stored)
        if not is_known.all():
            raise InputError(self.unknown(stored[is_known.argmin()], users))
        return stored

    def unknown(self, name: str, users: Table) -> str:
        """The message about a name that matches nobody, with any near match."""
        return spelling.unknown_name_message("user", name, users)

    def read(self, table: Any, columns: SideColumns, headers: Mapping[str, str], users: Table) -> SideRows:
        """The rows of a frame or a `TableFile`, with the model's names for its users.

        `headers` says what the table calls those of the `columns` that the caller has named.
        """
        if isinstance(table, TableFile):
            return table.read(columns, headers, users)
        return self.stored_rows(side_tables.from_frame(table, columns, dict(headers)), users)


class TableFile(ABC):
    """A file about users, which a command passes to an answer that takes a frame."""

    @abstractmethod
    def read(self, columns: SideColumns, headers: Mapping[str, str], users: Table) -> SideRows:
        """As `UserNames.read`."""


def warn(message: str) -> None:
    """Issues an `AnswerWarning` at the line that called into topiclib."""
    modules = (frame.frame.f_globals.get("__name__", "") for frame in inspect.stack(context=0))
    depth = next((depth for depth, name in enumerate(modules) if not name.startswith("topiclib.")), 0)
    warnings.warn(message, AnswerWarning, stacklevel=depth + 1)


def as_name_list(name_or_names: Any, noun: str) -> list[str]:
    """Converts one name or several to a list of distinct strings."""
    values = name_or_names if pd.api.types.is_list_like(name_or_names) else [name_or_names]
    names = side_tables.as_text(pd.Series(list(values), dtype=object)).drop_null().unique()
    if not len(names):
        raise InputError(f"name at least one {noun}")
    return names.to_pylist()
