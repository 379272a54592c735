"""A catalogue: what a user says of pages, whether or not anybody has opened them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from topiclib.core.errors import InputError
from topiclib.core.settings import MAX_PAGES
from topiclib.corpus import side_tables
from topiclib.corpus.side_tables import SideColumns

DESCRIPTIONS = ("title", "text", "category")
COLUMNS = SideColumns("pages", ("page",), optional=DESCRIPTIONS)

_MARKUP = re.compile(r"</?[a-zA-Z][^<>]{0,500}>")


def from_frame(frame: Any) -> pa.Table:
    """The catalogue in a pandas or Spark frame."""
    rows = side_tables.from_frame(frame, COLUMNS).rows
    return tidy(rows.arrow())


def tidy(rows: pa.Table) -> pa.Table:
    """One row for each page, with the first of each of its values. All columns are text."""
    frame = rows.select(COLUMNS.schema.names).to_pandas()
    for name in DESCRIPTIONS:
        texts = frame[name].astype("string").str.replace(_MARKUP, " ", regex=True).str.strip()
        frame[name] = texts.mask(texts == "")
    frame = frame[frame["page"].fillna("") != ""].groupby("page", as_index=False).first()
    if len(frame) > MAX_PAGES:
        raise InputError(f"the catalogue has more than {MAX_PAGES:,} pages, which is the limit")
    return pa.Table.from_pandas(frame, COLUMNS.schema, preserve_index=False).replace_schema_metadata()


def with_names(catalogue: pa.Table, names: Sequence[str]) -> pa.Table:
    """The catalogue under other names for its pages. Rows that get the same name are merged."""
    return tidy(catalogue.set_column(0, "page", pa.array(names, pa.string())))
