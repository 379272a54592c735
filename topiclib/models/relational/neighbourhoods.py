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
from topiclib.fitted.serving import checked_length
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
    """Only those users' rows are fetched. An unknown user has the population's mix."""
    found = _of_all(fitted).of_users(pc.unique(pa.concat_arrays([sources, targets])).drop_null())
    known = as_matrix(found["mix"], len(model.affinities))
    mixes = np.vstack([known, fitted.record.newcomer])
    users = found["user"].combine_chunks()
    return model.scores(*(mixes[positions(names, users)] for names in (sources, targets)))


def suggestions(fitted: Fitted, model: LinkModel, n: int) -> Table:
    """source, rank, target and score."""
    n = checked_length(n)
    everybody = _of_all(fitted)
    user_type = everybody.schema.field("user").type
    result = pa.schema({"source": user_type, "rank": pa.int32(), "target": user_type, "score": pa.float64()})
    groups = nearest.in_groups(everybody, len(model.affinities))
    return groups.table(partial(_suggested, model=model, n=n, result=result), result)


def _of_all(fitted: Fitted) -> Table:
    """A user whom an update has brought has the mix of their own views."""
    linked = fitted.table(NEIGHBOURHOODS.name)
    states = fitted.table("states").select(["user", "taste"])
    if fitted.record.last_day == fitted.record.origin.last_day:
        return linked
    own = schema(states.schema.field("user").type)
    return states.adopt(linked).upsert_into(states.map(partial(_alone, own=own), own))


def _alone(states: pa.RecordBatch, own: pa.Schema) -> Iterator[pa.RecordBatch]:
    nobody = pa.array([[]] * len(states), own.field("linked").type)
    yield pa.record_batch([states["user"], states["taste"].cast(own.field("mix").type), nobody], schema=own)


def _suggested(group: pa.Table, model: LinkModel, n: int, result: pa.Schema) -> Iterator[pa.RecordBatch]:
    users = group["user"].combine_chunks()
    linked = group["linked"].combine_chunks()
    roots = np.sqrt(as_matrix(group["mix"], len(model.affinities)))
    sources = np.append(pc.list_parent_indices(linked), np.arange(len(users)))
    targets = np.append(positions(linked.flatten(), users), np.arange(len(users)))
    order = np.argsort(sources)
    barred = sources[order], targets[order]
    for source, rank, target, score in nearest.best_others(roots * model.affinities, roots, n, barred):
        yield pa.record_batch(
            [users.take(source), rank, users.take(target), np.exp(score + model.base)], schema=result
        )
