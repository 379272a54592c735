"""The likeliest next pages of visits in progress."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.errors import InputError
from topiclib.corpus import side_tables
from topiclib.corpus.blocks import Documents, take
from topiclib.corpus.data import find_columns, plain_name
from topiclib.corpus.local import parse_ids
from topiclib.corpus.lookup import positions
from topiclib.corpus.side_tables import SideRows
from topiclib.engines import Blocks, Table
from topiclib.fitted import next_page, serving
from topiclib.fitted.answers import user_days, user_names
from topiclib.fitted.answers.user_names import UserNames
from topiclib.fitted.saved import Fitted
from topiclib.fitted.serving import ForecastModel
from topiclib.inference.next_page.scoring import MAX_OPENED, NO_PAGE, NextPageModel
from topiclib.inference.next_page.steps import as_entries

BATCH_CANDIDATES = 20_000  # visits × pages to rank
NOBODY = "\0"  # starts the name of a visit's user, if it has none

_PASTS = pa.schema({"user": pa.string(), "page_ids": pa.list_(pa.int32()), "views": pa.list_(pa.float32())})
_MISSING = "each row of the visits needs a visit and a page"


def next_pages(fitted: Fitted, frame: Any, n: int, navigation: bool, names: UserNames) -> Table:
    serving.validate_length(n)
    forecast = ForecastModel.of(fitted)
    if not hasattr(frame, "columns"):
        raise InputError(
            f"the visits must be a frame with the columns visit and page, not {type(frame).__name__}"
        )
    has_users = "user" in map(plain_name, frame.columns)
    columns = find_columns(frame.columns, ["visit", "page", "user"][: 2 + has_users])
    if isinstance(frame, pd.DataFrame):
        visits = _from_pandas(frame, columns, forecast.names, names)
    else:
        visits = _from_spark(frame, columns)
    if has_users:
        visits = _with_stored_users(visits, fitted, names)
    visits = visits.map(_name_nobody, visits.schema)

    model = next_page.read(fitted, forecast)
    allowed = serving.recommendable(fitted, navigation)
    keys = {"visit": visits.schema.field("visit").type, "rank": pa.int32(), "page": forecast.names.type}
    schema = pa.schema(keys | {"score": pa.float64(), "position": pa.int64()})
    task = _Ranking(model, forecast.names, n, allowed, model.leading_pages(allowed), schema)
    pasts = fitted.table("states").select(_PASTS.names)
    if not has_users:
        pasts = Table.of(_PASTS.empty_table()).to_engine(pasts.engine)
    elif pasts.schema.field("user").type != pa.string():
        pasts = pasts.cast(_PASTS)
    n_blocks = user_days.block_count(pasts if visits.engine.is_local else visits, 0)
    rows = Blocks.by_user(visits, pasts, _pair, n_blocks).table(task, schema)
    return rows.ordered([("position", False), ("rank", False)]).select(schema.names[:-1])


def _from_pandas(
    frame: pd.DataFrame, columns: dict[str, Any], page_names: pa.Array, names: UserNames
) -> Table:
    """A row for each visit: visit, position, user and pages."""
    rows = frame[list(columns.values())].set_axis(list(columns), axis="columns").dropna(how="all")
    if rows[["visit", "page"]].isna().any(axis=None):
        raise InputError(_MISSING)
    pages = side_tables.as_text(rows["page"]).fill_null("").dictionary_encode()
    stored = pa.array(names.stored_pages(pages.dictionary.to_pylist(), page_names), pa.string())
    unknown = stored.filter(positions(stored, page_names) < 0)
    if len(unknown):
        others = f" and {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        user_names.warn(
            f"the model does not know the page {unknown[0].as_py()!r}{others}, and goes by the rest"
        )
    views = {
        "visit": parse_ids(rows["visit"].infer_objects()),
        "position": np.arange(len(rows)),
        "user": side_tables.as_text(rows["user"]) if "user" in rows else pa.nulls(len(rows), pa.string()),
        "pages": stored.take(pages.indices),
    }
    aggregates = [("position", "min"), ("user", "max"), ("pages", "list")]
    visits = pa.table(views).group_by("visit", use_threads=False).aggregate(aggregates)
    return Table.of(visits.rename_columns([name.partition("_")[0] for name in visits.column_names]))


def _from_spark(frame: Any, columns: dict[str, Any]) -> Table:
    from topiclib.corpus.spark import visits_in_progress

    return visits_in_progress(frame, columns, _MISSING)


def _with_stored_users(visits: Table, fitted: Fitted, names: UserNames) -> Table:
    named = visits.select(["user"]).map(_drop_nulls, pa.schema({"user": pa.string()}))
    examples = named.largest("user", side_tables.MAX_EXAMPLES)["user"].to_pylist()
    users = fitted.table("users")
    if len(set(examples)) == 1:  # among many, an unknown one is no surprise
        (name,) = names.stored(examples[:1], users)
        if not side_tables.are_known_users(users, [name]).all():
            user_names.warn(f"{names.unknown(name, users)}, so the pages alone decide")
    return names.stored_rows(SideRows(visits, examples), users).rows


# The rest runs on the workers.


def _drop_nulls(rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    yield rows.drop_null()


def _name_nobody(visits: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Visits without a user get different names, so that they spread over the blocks."""
    nobody = pc.binary_join_element_wise(NOBODY, visits["position"].cast(pa.string()), "")
    users = pc.coalesce(visits["user"], nobody)
    yield visits.set_column(visits.schema.get_field_index("user"), "user", users)


def _pair(visits: pa.Table, pasts: pa.Table) -> tuple[pa.Table, pa.Table]:
    return visits, pasts


@dataclass(frozen=True)
class _Ranking:
    model: NextPageModel
    page_names: pa.Array
    n: int
    allowed: np.ndarray
    leading: np.ndarray
    schema: pa.Schema

    def __call__(self, block: tuple[pa.Table, pa.Table]) -> Iterator[pa.RecordBatch]:
        visits, pasts = block
        page_ids, views = (pasts[name].combine_chunks() for name in ("page_ids", "views"))
        starts = np.cumsum([0, *page_ids.value_lengths().to_pylist(), 0])  # the last row is an unknown user's
        by_user = Documents(starts, np.array(page_ids.flatten()), np.array(views.flatten()))
        users = positions(visits["user"], pasts["user"]) % (len(pasts) + 1)
        opened = self._opened(visits["pages"].combine_chunks())
        size = max(BATCH_CANDIDATES // (self.n + 20), 1)
        for start in range(0, len(visits), size):
            part = slice(start, start + size)
            past = as_entries(take(by_user, users[part]))
            best, ranks = self.model.top(opened[part], past, self.n, self.allowed, self.leading)
            visit, position = (
                visits[name].take(start + best.visits).combine_chunks() for name in ("visit", "position")
            )
            columns = [visit, ranks + 1, self.page_names.take(best.pages), best.values, position]
            yield pa.record_batch(columns, schema=self.schema)

    def _opened(self, lists: pa.Array) -> np.ndarray:
        """(visits, MAX_OPENED) the latest pages first, without reloads."""
        visit = np.asarray(pc.list_parent_indices(lists))
        page = positions(lists.flatten(), self.page_names)
        is_step = (np.diff(visit, prepend=-1) != 0) | (np.diff(page, prepend=NO_PAGE) != 0)
        visit = visit[is_step]
        page = page[is_step]
        age = np.searchsorted(visit, visit, side="right") - 1 - np.arange(len(visit))
        is_read = age < MAX_OPENED
        opened = np.full((len(lists), MAX_OPENED), NO_PAGE)
        opened[visit[is_read], age[is_read]] = page[is_read]
        return opened
