"""The table `neighbourhoods`: each user's mix with their links taken in, and whom they are linked to."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.catalogue import NEIGHBOURHOODS
from topiclib.corpus.lookup import positions
from topiclib.engines import Table
from topiclib.fitted.saved import Fitted
from topiclib.fitted.serving import validate_length
from topiclib.inference import nearest
from topiclib.inference.states import as_lists, as_matrix
from topiclib.models.relational.graph import GraphBlock
from topiclib.models.relational.links import LinkModel


def schema(user_type: pa.DataType) -> pa.Schema:
    return pa.schema({"user": user_type, "mix": pa.list_(pa.float64()), "linked": pa.list_(user_type)})


def rows(graph: GraphBlock, mixes: np.ndarray, user_type: pa.DataType) -> pa.RecordBatch:
    linked = pa.ListArray.from_arrays(
        graph.links.indptr, graph.targets.take(graph.links.indices).cast(user_type)
    )
    columns = [graph.block.users.cast(user_type), as_lists(mixes), linked]
    return pa.record_batch(columns, schema=schema(user_type))


def scores(fitted: Fitted, model: LinkModel, sources: pa.Array, targets: pa.Array) -> np.ndarray:
    """Scores pairs, and fetches only their users' rows. An unknown user has the population's mix."""
    user_rows = _all_users(fitted).of_users(pc.unique(pa.concat_arrays([sources, targets])).drop_null())
    known_mixes = as_matrix(user_rows["mix"], len(model.affinities))
    mixes = np.vstack([known_mixes, fitted.record.newcomer_mix])
    users = user_rows["user"].combine_chunks()
    return model.scores(*(mixes[positions(names, users)] for names in (sources, targets)))


def suggestions(fitted: Fitted, model: LinkModel, n: int) -> Table:
    """The table of source, rank, target and score, with each user's n likeliest new links."""
    n = validate_length(n)
    everybody = _all_users(fitted)
    user_type = everybody.schema.field("user").type
    result_schema = pa.schema(
        {"source": user_type, "rank": pa.int32(), "target": user_type, "score": pa.float64()}
    )
    groups = nearest.group_by_main_topic(everybody, len(model.affinities))
    return groups.table(partial(_suggest, model=model, n=n, result_schema=result_schema), result_schema)


def _all_users(fitted: Fitted) -> Table:
    """Every user's row. A user who joined in an update has the mix of their own views, and no links."""
    linked = fitted.table(NEIGHBOURHOODS.name)
    states = fitted.table("states").select(["user", "taste"])
    if fitted.record.last_day == fitted.record.origin.last_day:
        return linked
    row_schema = schema(states.schema.field("user").type)
    return linked.to_engine(states.engine).upsert_into(
        states.map(partial(_unlinked_rows, row_schema=row_schema), row_schema)
    )


def _unlinked_rows(states: pa.RecordBatch, row_schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    nobody = pa.array([[]] * len(states), row_schema.field("linked").type)
    yield pa.record_batch(
        [states["user"], states["taste"].cast(row_schema.field("mix").type), nobody], schema=row_schema
    )


def _suggest(group: pa.Table, model: LinkModel, n: int, result_schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Suggestions within one group of users, leaving out each user themselves and their links."""
    users = group["user"].combine_chunks()
    linked = group["linked"].combine_chunks()
    roots = np.sqrt(as_matrix(group["mix"], len(model.affinities)))
    sources = np.append(pc.list_parent_indices(linked), np.arange(len(users)))
    targets = np.append(positions(linked.flatten(), users), np.arange(len(users)))
    order = np.argsort(sources)
    excluded = (sources[order], targets[order])
    for source, rank, target, score in nearest.nearest_rows(roots * model.affinities, roots, n, excluded):
        yield pa.record_batch(
            [users.take(source), rank, users.take(target), np.exp(score + model.base)], schema=result_schema
        )
