"""Passes each stored log field through its rule, and puts the results in the requests."""

import pkgutil
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from topiclib.core import log_fields
from topiclib.core.placeholders import is_missing
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, keep_where, map_distinct
from topiclib.ingest.formats.records import Records
from topiclib.ingest.rules.options import Options


def with_stored_fields(
    rows: Batch, positions: np.ndarray, records: Records, reasons: np.ndarray, options: Options
) -> Batch:
    """Fills in each view's stored log fields from its record.

    Args:
        rows: Requests, of `requests.SCHEMA`.
        positions: The position of each row's record, or -1 if it has none.
        records: The records that the rows were made of.
        reasons: The code of each record's reason, which is 0 for a view.
        options: Passed to the fields' rules.
    """
    for field in log_fields.stored_fields():
        if field.name in records.fields:
            rule = pkgutil.resolve_name(str(field.rule))
            results = map_distinct(
                partial(_apply_rule, rule, options), keep_where(records[field.name], reasons == 0)
            )
            values = pa.array(results.values, field.stored_as)
            if field.stored_as == pa.string():
                values = values.dictionary_encode()
            indices = pa.array(results.indices[positions], mask=positions < 0)
            rows = columns.with_columns(rows, **{field.name: values.take(indices)})
    return rows


def _apply_rule(rule: Callable[[str, Options], object], options: Options, text: str | None) -> object:
    return None if text is None or is_missing(text) else rule(text, options)
