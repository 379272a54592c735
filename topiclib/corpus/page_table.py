"""The table of pages: the column `page`, and each of `catalogue.PAGE_COLUMNS`. Row i is the page with id i.

A value that is not known is null. Renumbering is Arrow's `take`.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from topiclib.core.catalogue import PAGE_COLUMNS
from topiclib.corpus.lookup import positions


def from_names(names: pa.Array | pa.ChunkedArray) -> pa.Table:
    """The table of these pages, with nothing else known of them."""
    return select_columns(pa.table({"page": names}), list(PAGE_COLUMNS))


def select_columns(rows: pa.Table, columns: Sequence[str]) -> pa.Table:
    """Selects `page` and the named columns. A column that the rows lack is filled with nulls."""
    pages = rows.select(["page"])
    for name in columns:
        values = rows[name] if name in rows.column_names else pa.nulls(len(rows), PAGE_COLUMNS[name].type)
        pages = pages.append_column(name, values)
    return pages


def names(pages: pa.Table) -> pa.Array:
    return pages["page"].combine_chunks()


def append_pages(pages: pa.Table, names: pa.Array) -> pa.Table:
    """The table with rows for new pages at its end."""
    return pa.concat_tables([pages, from_names(names).cast(pages.schema)])


def update_values(pages: pa.Table, rows: pa.Table) -> pa.Table:
    """The same pages, with the values that `rows` has for them in place of their own.

    Args:
        pages: A table of pages.
        rows: `page` and some of the other columns, with at most one row for a page. A null changes nothing,
            and nor does the row of an unknown page.
    """
    matches = positions(pages["page"], rows["page"])
    for name in rows.drop_columns("page").column_names:
        old = pages[name]
        new = rows[name].cast(old.type)
        has_value = np.append(np.array(new.is_valid(), bool), False)[matches]  # the last is for −1
        if has_value.any():
            sources = np.where(has_value, len(old) + matches, np.arange(len(old)))
            values = pa.chunked_array([*old.chunks, *new.chunks]).take(sources)
            pages = pages.set_column(pages.schema.get_field_index(name), name, values)
    return pages


def clear_values(batch: pa.RecordBatch, is_cleared: np.ndarray) -> pa.RecordBatch:
    """Rows of any table, with nulls in the columns of pages wherever the mask is true."""
    indices = pa.array(np.arange(len(batch)), mask=is_cleared)
    columns = [
        batch[name].take(indices) if name in PAGE_COLUMNS else batch[name] for name in batch.schema.names
    ]
    return pa.record_batch(columns, schema=batch.schema)
