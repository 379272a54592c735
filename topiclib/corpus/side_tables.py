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
from topiclib.core.formatting import pluralize
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData, SideTable, find_columns, plain_name
from topiclib.corpus.local import parse_ids
from topiclib.engines import Blocks, Table

MAX_EXAMPLES = 500  # names that are examined for the likely cause of a mismatch
MAX_VALUES = 100_000
MAX_LEADING_ZEROS = 6  # that a spreadsheet may have taken from the front of an id

COLUMN_ALIASES = {"day": ["date", "outcome_day", "outcome_date"], "source": ["from"], "target": ["to"]}

_USERS = pa.schema({"user": pa.string()})


class SideColumns(NamedTuple):
    """The columns that a side table has."""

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


class SideRows(NamedTuple):
    """A side table as the user gave it. All columns are text, and an empty cell is null."""

    rows: Table
    examples: list[str]  # the first names, as they were given
    stored_as: Callable[[str], str] = str  # maps a given name to its form in `rows`, such as a pseudonym
    given_as: Callable[[str], str] = str  # the inverse, for messages


def from_frame(frame: Any, columns: SideColumns, own_names: dict[str, str] | None = None) -> SideRows:
    """Reads a pandas or Spark frame. `own_names` has the frame's names for any columns that differ."""
    if not hasattr(frame, "columns"):
        listed = " and ".join(columns.required)
        raise InputError(
            f"the {columns.noun} must be a frame with the columns {listed}, not {type(frame).__name__}"
        )
    names = _frame_names(frame, columns, own_names or {})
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
    first = rows.select(columns.users).largest(columns.users[0], MAX_EXAMPLES)
    return SideRows(rows, [name for column in first.columns for name in column.drop_null().to_pylist()])


def _frame_names(frame: Any, columns: SideColumns, headers: dict[str, str]) -> dict[str, Any]:
    """The frame's name for each required column, and for each optional one that it has."""
    present = set(map(plain_name, frame.columns))
    plain_names = {}
    for name in columns.schema.names:
        if name in headers:
            header = plain_name(headers[name])
        else:
            aliases = (name, *COLUMN_ALIASES.get(name, ()))
            header = next((alias for alias in aliases if alias in present), name)
        if name in columns.required or header in present:
            plain_names[name] = header
    frame_names = find_columns(frame.columns, plain_names.values())
    return {name: frame_names[header] for name, header in plain_names.items()}


def restore_type(texts: pa.ChunkedArray, frame: Any, column: str) -> pa.Array:
    """Undoes `from_frame` for a column with few different values, so that numbers are numbers again."""
    (name,) = find_columns(frame.columns, [plain_name(column)]).values()
    if isinstance(frame, pd.DataFrame):
        values = frame[name].dropna().drop_duplicates()
    else:
        from topiclib.engines.spark.frames import to_arrow

        distinct = frame.select(frame[f"`{name}`"].alias("value")).dropna().distinct().limit(MAX_VALUES)
        values = to_arrow(distinct)["value"].to_pandas()
    spellings = [
        pc.utf8_lower(array.cast(pa.string())) for array in (texts.combine_chunks(), as_text(values))
    ]
    matches = pc.index_in(*spellings)
    if values.dtype.kind not in "biuf" or matches.null_count:
        return texts.combine_chunks()
    return pa.array(values.to_numpy()).take(matches)


def as_text(values: pd.Series) -> pa.Array:
    """Converts values to text: whole numbers without a decimal point, and missing or empty ones to null."""
    present = (values.notna() & (values.astype(str) != "")).to_numpy()
    texts = parse_ids(values[present].infer_objects()).cast(pa.string())
    return texts.take(pa.array(np.cumsum(present) - 1, mask=~present))


def attach_to_corpus(
    corpus: CorpusData, side_rows: SideRows, columns: SideColumns
) -> tuple[CorpusData, str | None]:
    """The corpus with its side table, and a warning if some rows name nobody in it."""
    side_table, warning = match_users(users_of(corpus), side_rows, columns, corpus.partitions)
    return replace(corpus, build=corpus.blocks, side_table=side_table), warning


def users_of(corpus: CorpusData) -> Table:
    return corpus.blocks().table(_user_names, _USERS)


def match_users(
    users: Table, side_rows: SideRows, columns: SideColumns, n_blocks: int
) -> tuple[SideTable, str | None]:
    """Keeps the rows whose users are all in `users`. Also returns a warning if any row was unmatched."""
    users = users.select(["user"]).map(_cast_users, _USERS)
    rows = side_rows.rows
    counts = {"rows": 0, "incomplete": 0, "unmatched": 0}
    pieces = Blocks.of_table(rows)
    totals = pieces.sum(partial(_count_cells, columns=columns))
    pieces.release()
    if totals is not None:
        counts |= zip(("rows", "incomplete", *columns.optional), totals.tolist(), strict=True)
    n_complete = counts["rows"] - counts["incomplete"]
    if not n_complete:
        raise InputError(f"the {columns.noun} have no row without an empty cell")
    for column in columns.users:
        keyed = rows.map(
            partial(_add_key, column=column, required=columns.required), _keyed_schema(columns.schema)
        )
        blocks = Blocks.by_user(keyed, users, _keep_known_users, n_blocks)
        rows = blocks.rows(columns.schema)
        n_matched = blocks.sum(len) or 0
        if not n_matched:
            break
    counts["unmatched"] = n_complete - n_matched
    warning = None
    if counts["unmatched"]:
        warning = f"{counts['unmatched']:,} of {n_complete:,} {columns.noun} name a user who has no views"
        warning += likely_cause(users, side_rows)
    if not n_matched:
        raise InputError(str(warning))
    return SideTable(rows, counts, side_rows.given_as), warning


def are_known_users(users: Table, names: Sequence[str]) -> np.ndarray:
    """A mask of the names that are in the column `user` of `users`."""
    queries = pa.array(names, pa.string())
    matches = users.select(["user"]).of_users(pc.unique(queries))["user"].cast(pa.string())
    return np.array(pc.is_in(queries, matches.combine_chunks()), bool)


def other_spellings(name: str) -> list[str]:
    """What the same id may have become on its way through a spreadsheet or a data frame."""
    plain = name.strip().removesuffix(".0")
    padded = ["0" * zeros + plain for zeros in range(1, MAX_LEADING_ZEROS + 1) if plain.isdigit()]
    spellings = [plain, f"{plain}.0", plain.lower(), plain.upper(), plain.title(), plain.lstrip("0"), *padded]
    return [spelling for spelling in dict.fromkeys(spellings) if spelling and spelling != name]


def likely_cause(users: Table, side_rows: SideRows) -> str:
    """The end of a warning about unmatched users: an example, with any other spelling that would match."""
    are_known = are_known_users(users, list(map(side_rows.stored_as, side_rows.examples)))
    unknown = [name for name, is_known in zip(side_rows.examples, are_known, strict=True) if not is_known]
    pairs = [(name, spelling) for name in unknown for spelling in other_spellings(name)]
    is_match = are_known_users(users, [side_rows.stored_as(spelling) for _, spelling in pairs])
    if is_match.any():
        name, spelling = pairs[is_match.argmax()]
        return f". They have {name!r} where the counts have {spelling!r}: spell users the same way in both"
    return f", such as {unknown[0]!r}" if unknown else ""


def _keyed_schema(schema: pa.Schema) -> pa.Schema:
    """The schema with a join key `user`. The other columns get a prefix, as one may be `user` too."""
    return pa.schema({"user": pa.string()} | {f"own_{name}": pa.string() for name in schema.names})


# The functions below run on the workers.


def _user_names(block: Block) -> Iterator[pa.RecordBatch]:
    yield pa.record_batch({"user": block.users.cast(pa.string())})


def _cast_users(users: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    yield users.cast(_USERS)


def _count_cells(rows: pa.Table, columns: SideColumns) -> np.ndarray:
    """How many rows there are, how many are incomplete, and how many have each optional column."""
    optional_counts = (len(rows[name].drop_null()) for name in columns.optional)
    return np.array([len(rows), len(rows) - len(rows.select(columns.required).drop_null()), *optional_counts])


def _add_key(rows: pa.RecordBatch, column: str, required: Sequence[str]) -> Iterator[pa.RecordBatch]:
    rows = rows.filter(np.all([np.array(rows[name].is_valid()) for name in required], axis=0))
    yield pa.record_batch([rows[column], *rows.columns], schema=_keyed_schema(rows.schema))


def _keep_known_users(rows: pa.Table, users: pa.Table) -> pa.Table:
    rows = rows.filter(pc.is_in(rows["user"], users["user"].combine_chunks())).drop_columns("user")
    return rows.rename_columns([name.removeprefix("own_") for name in rows.column_names])


def describe_dropped_rows(counts: dict[str, int], columns: SideColumns) -> str:
    """A sentence on the rows that were left out, from `SideTable.counts`."""
    return (
        f"Of {pluralize(counts['rows'], 'row')} of {columns.noun}, {counts['unmatched']:,} match no user, "
        f"and {counts['incomplete']:,} have an empty cell."
    )
