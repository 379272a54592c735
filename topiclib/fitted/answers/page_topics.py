"""Each page's topics, also of pages that the model has never seen."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from topiclib.corpus import catalogues, page_table
from topiclib.corpus.lookup import positions
from topiclib.corpus.text.reading import PageReader
from topiclib.engines import Engine, Table
from topiclib.fitted.answers import user_days
from topiclib.fitted.answers.user_names import UserNames
from topiclib.fitted.saved import Fitted
from topiclib.fitted.tables import BATCH_ROWS
from topiclib.inference.text.placing import memberships_of


def page_topics(fitted: Fitted, frame: Any, lookup: UserNames) -> Table:
    user_days.require_mixes(fitted)
    engine = fitted.table("users").engine
    names = fitted.page_names
    topics = fitted.factors().inference.topics
    memberships = memberships_of(topics, np.array(fitted.record.topic_shares))
    if frame is not None:
        catalogue = catalogues.from_frame(frame)
        listed = catalogue["page"].combine_chunks()
        page_ids = positions(pa.array(lookup.stored_pages(listed.to_pylist(), names), pa.string()), names)
        memberships = memberships[page_ids]
        memberships[page_ids < 0] = _of_unknown(fitted, topics, catalogue.filter(page_ids < 0), engine)
        typed = page_table.typed_names(listed, names.type)
        names = typed if len(typed) == len(listed) else listed

    ids = np.array(fitted.record.topic_ids, np.int32)
    schema = pa.schema({"page": names.type, "topic": pa.int32(), "weight": pa.float64()})
    task = partial(_rows, names, memberships[:, np.argsort(ids)], np.sort(ids), schema)
    return Table.of(pa.table({"row": np.arange(len(names))})).to_engine(engine).map(task, schema)


def _of_unknown(fitted: Fitted, topics: np.ndarray, catalogue: pa.Table, engine: Engine) -> np.ndarray:
    """Memberships from the text. A model that reads none can only give the topics' shares."""
    placer = fitted.placer(np.array(fitted.record.topic_shares))
    if not placer:
        return np.array(fitted.record.topic_shares)
    pages = page_table.update_values(page_table.from_names(catalogue["page"]), catalogue)
    return placer.memberships(
        fitted.pages(), topics, PageReader().with_vectors(placer.reading, pages, engine)
    )


def _rows(
    names: pa.Array, memberships: np.ndarray, ids: np.ndarray, schema: pa.Schema, batch: pa.RecordBatch
) -> Iterator[pa.RecordBatch]:
    step = max(BATCH_ROWS // len(ids), 1)
    for start in range(0, len(batch), step):
        rows = np.array(batch["row"][start : start + step])
        columns = [names.take(np.repeat(rows, len(ids))), np.tile(ids, len(rows)), memberships[rows].ravel()]
        yield pa.record_batch(columns, schema=schema)
