"""The table of pages: the column `page`, and each of `catalogue.PAGE_COLUMNS`. Row i is the page with id i.

A value that is not known is null. Renumbering is Arrow's `take`.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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


def vectors(pages: pa.Table) -> np.ndarray:
    """(pages, width) the column `embedding`, with zeros for a page that has none. The width may be 0."""
    column = pages["embedding"].combine_chunks()
    has_vector = np.array(column.is_valid(), bool)
    values = np.array(column.flatten(), np.int8)
    matrix = np.zeros((len(pages), len(values) // max(has_vector.sum(), 1)), np.int8)
    matrix[has_vector] = values.reshape(has_vector.sum(), matrix.shape[1])
    return matrix


def with_vectors(pages: pa.Table, rows: Sequence[np.ndarray | None]) -> pa.Table:
    """The pages, with these values in their column `embedding`."""
    column = pa.array(rows, PAGE_COLUMNS["embedding"].type)
    return pages.set_column(pages.schema.get_field_index("embedding"), "embedding", column)


def clear_values(
    batch: pa.RecordBatch, is_cleared: np.ndarray, columns: Collection[str] = PAGE_COLUMNS
) -> pa.RecordBatch:
    """Rows of any table, with nulls in some columns of pages, or in all, wherever the mask is true."""
    indices = pa.array(np.arange(len(batch)), mask=is_cleared)
    values = [batch[name].take(indices) if name in columns else batch[name] for name in batch.schema.names]
    return pa.record_batch(values, schema=batch.schema)


def typed_names(names: pa.Array, page_type: pa.DataType) -> pa.Array:
    """The names in the type that a corpus has for its pages, without any that cannot have it."""
    if not pa.types.is_integer(page_type):
        return names.cast(page_type)
    is_whole_number = pc.match_substring_regex(names, r"^(0|-?[1-9]\d{0,17})$")
    return names.filter(is_whole_number).cast(page_type)
