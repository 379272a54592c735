"""Tables about users, such as outcomes or links: from a frame to text, and from text to a corpus's users."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.errors import InputError
from topiclib.core.formatting import counted
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData, SideTable, find_columns
from topiclib.corpus.local import checked_ids
from topiclib.engines import Table

EXAMINED = 500  # names, for a likely cause of a mismatch
MOST_VALUES = 100_000
MOST_ZEROS = 6  # that a spreadsheet may have taken from the front of an id

OTHER_NAMES = {"day": ["date", "outcome_day", "outcome_date"], "source": ["from"], "target": ["to"]}

_USERS = pa.schema({"user": pa.string()})


class SideColumns(NamedTuple):
    noun: str  # such as "outcomes"
    users: tuple[str, ...]  # the columns that name users
    values: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()

    @property
    def required(self) -> tuple[str, ...]:
        return self.users + self.values

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(dict.fromkeys(self.required + self.optional, pa.string()))


class GivenRows(NamedTuple):
    """All columns are text, and an empty cell is null."""

    rows: Table
    examples: list[str]  # the first names, as they were given
    stored_as: Callable[[str], str] = str  # from such a name to the one in `rows`
    given_as: Callable[[str], str] = str  # and back, for a message


def from_frame(frame: Any, columns: SideColumns, own_names: dict[str, str] | None = None) -> GivenRows:
    if not hasattr(frame, "columns"):
        listed = " and ".join(columns.required)
        raise InputError(
            f"the {columns.noun} must be a frame with the columns {listed}, not {type(frame).__name__}"
        )
    present = {str(name).strip().lower() for name in frame.columns}
    wanted = {
        name: next((one for one in (name, *OTHER_NAMES.get(name, ())) if one in present), name)
        for name in columns.schema.names
    } | {name: own.strip().lower() for name, own in (own_names or {}).items()}
    wanted = {name: own for name, own in wanted.items() if name in columns.required or own in present}
    found = find_columns(frame.columns, wanted.values())
    names = {name: found[own] for name, own in wanted.items()}
    rows: Table
    if isinstance(frame, pd.DataFrame):
        cells = (
            as_text(frame[names[name]]) if name in names else [None] * len(frame)
            for name in columns.schema.names
        )
        rows = Table.of(pa.table(list(cells), schema=columns.schema))
    else:
        from topiclib.corpus.spark import as_text_table

        rows = as_text_table(frame, {name: names.get(name) for name in columns.schema.names})
    first = rows.select(columns.users).largest(columns.users[0], EXAMINED)
    return GivenRows(rows, [name for column in first.columns for name in column.drop_null().to_pylist()])


def as_given(texts: pa.ChunkedArray, frame: Any, column: str) -> pa.Array:
    """Undoes `from_frame` for a column with few different values, so that numbers are numbers again."""
    (name,) = find_columns(frame.columns, [column.strip().lower()]).values()
    if isinstance(frame, pd.DataFrame):
        values = frame[name].dropna().drop_duplicates()
    else:
        from topiclib.engines.spark.frames import to_arrow

        own = frame.select(frame[f"`{name}`"].alias("own")).dropna().distinct().limit(MOST_VALUES)
        values = to_arrow(own)["own"].to_pandas()
    spellings = [pc.utf8_lower(one.cast(pa.string())) for one in (texts.combine_chunks(), as_text(values))]
    places = pc.index_in(*spellings)
    if values.dtype.kind not in "biuf" or places.null_count:
        return texts.combine_chunks()
    return pa.array(values.to_numpy()).take(places)


def as_text(values: pd.Series) -> pa.Array:
    """Whole numbers have no point, as in a corpus. A missing or empty value is null."""
    present = (values.notna() & (values.astype(str) != "")).to_numpy()
    texts = checked_ids(values[present].infer_objects()).cast(pa.string())
    return texts.take(pa.array(np.cumsum(present) - 1, mask=~present))


def matched(corpus: CorpusData, given: GivenRows, columns: SideColumns) -> tuple[CorpusData, str | None]:
    """The corpus with its side table, and a warning if some rows name nobody in it."""
    found, warning = among(users_of(corpus), given, columns, corpus.partitions)
    return replace(corpus, build=corpus.blocks, side_table=found), warning


def users_of(corpus: CorpusData) -> Table:
    return corpus.blocks().table(_names, _USERS)


def among(
    users: Table, given: GivenRows, columns: SideColumns, n_blocks: int
) -> tuple[SideTable, str | None]:
    """The rows that name some of the `users`, and a warning if there are others."""
    users = users.select(["user"]).map(_as_text, _USERS)
    rows = given.rows
    counts = {"rows": 0, "incomplete": 0, "unmatched": 0}
    pieces = rows.pieces()
    totals = pieces.sum(partial(_completeness, columns=columns))
    pieces.release()
    if totals is not None:
        counts |= zip(("rows", "incomplete", *columns.optional), totals.tolist(), strict=True)
    left = counts["rows"] - counts["incomplete"]
    if not left:
        raise InputError(f"the {columns.noun} have no row without an empty cell")
    for column in columns.users:
        keyed = rows.map(partial(_keyed, column=column, required=columns.required), _with_key(columns.schema))
        blocks = keyed.by_user(users, _known, n_blocks)
        rows = blocks.table(_unkeyed, columns.schema)
        found = blocks.sum(len) or 0
        if not found:
            break
    counts["unmatched"] = left - found
    warning = None
    if counts["unmatched"]:
        warning = f"{counts['unmatched']:,} of {left:,} {columns.noun} name a user who has no views"
        warning += likely_cause(users, given)
    if not found:
        raise InputError(str(warning))
    return SideTable(rows, counts, given.given_as), warning


def are_among(users: Table, names: Sequence[str]) -> np.ndarray:
    wanted = pa.array(names, pa.string())
    found = users.select(["user"]).of_users(pc.unique(wanted))["user"].cast(pa.string())
    return np.array(pc.is_in(wanted, found.combine_chunks()), bool)


def other_spellings(name: str) -> list[str]:
    """What the same id may have become on its way through a spreadsheet or a data frame."""
    plain = name.strip().removesuffix(".0")
    padded = ["0" * zeros + plain for zeros in range(1, MOST_ZEROS + 1) if plain.isdigit()]
    found = [plain, f"{plain}.0", plain.lower(), plain.upper(), plain.title(), plain.lstrip("0"), *padded]
    return [one for one in dict.fromkeys(found) if one and one != name]


def likely_cause(users: Table, given: GivenRows) -> str:
    known = are_among(users, list(map(given.stored_as, given.examples)))
    strangers = [name for name, is_known in zip(given.examples, known, strict=True) if not is_known]
    pairs = [(name, other) for name in strangers for other in other_spellings(name)]
    if (near := are_among(users, [given.stored_as(other) for _, other in pairs])).any():
        name, other = pairs[near.argmax()]
        return f". They have {name!r} where the counts have {other!r}: spell users the same way in both"
    return f", such as {strangers[0]!r}" if strangers else ""


def _with_key(schema: pa.Schema) -> pa.Schema:
    """`by_user` joins on a column `user`, which the table may have already."""
    return pa.schema({"user": pa.string()} | {f"own_{name}": pa.string() for name in schema.names})


# The rest runs on the blocks.


def _names(block: Block) -> Iterator[pa.RecordBatch]:
    yield pa.record_batch({"user": block.users.cast(pa.string())})


def _as_text(users: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    yield users.cast(_USERS)


def _completeness(rows: pa.Table, columns: SideColumns) -> np.ndarray:
    """How many rows there are, how many are incomplete, and how many have each optional column."""
    filled = (len(rows[name].drop_null()) for name in columns.optional)
    return np.array([len(rows), len(rows) - len(rows.select(columns.required).drop_null()), *filled])


def _keyed(rows: pa.RecordBatch, column: str, required: Sequence[str]) -> Iterator[pa.RecordBatch]:
    rows = rows.filter(np.all([np.array(rows[name].is_valid()) for name in required], axis=0))
    yield pa.record_batch([rows[column], *rows.columns], schema=_with_key(rows.schema))


def _known(rows: pa.Table, users: pa.Table) -> pa.Table:
    rows = rows.filter(pc.is_in(rows["user"], users["user"].combine_chunks())).drop_columns("user")
    return rows.rename_columns([name.removeprefix("own_") for name in rows.column_names])


def _unkeyed(rows: pa.Table) -> Iterator[pa.RecordBatch]:
    yield from rows.to_batches()


def described(counts: dict[str, int], columns: SideColumns) -> str:
    """A sentence on the rows that were left out, from `SideTable.counts`."""
    return (
        f"Of {counted(counts['rows'], 'row')} of {columns.noun}, {counts['unmatched']:,} match no user, "
        f"and {counts['incomplete']:,} have an empty cell."
    )
