"""Counts which pages follow which. The table grows with pages, and not with users."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from topiclib.core.catalogue import TRANSITIONS
from topiclib.inference.next_page.scoring import ID_BITS, Entries, Transitions, transition_keys
from topiclib.inference.next_page.steps import Steps

MAX_DISTANCE = 5
HALF_LIFE = 7  # of the recent steps, in days
MAX_FOLLOWERS = 150  # of one page, or of two
MAX_ROWS = 3_000_000

NO_TRANSITIONS = Transitions(np.empty(0, np.int64), *np.empty((3, 0), np.float32))


def add(old: Transitions, steps: Steps, last_day: int, days_passed: int, weight: float) -> Transitions:
    """The counts on `last_day`, with steps that each stand for `weight` of them."""
    keys = [old.keys]
    columns = [np.column_stack([old.steps, old.recent * 0.5 ** (days_passed / HALF_LIFE), old.later])]
    user_days = steps.user.astype(np.int64) * 2**24 + steps.day

    def count(views: np.ndarray, previous: np.ndarray | int, distance: int) -> None:
        new_keys = transition_keys(previous, steps.page[views - distance], steps.page[views])
        is_first = ~pd.DataFrame({"key": new_keys, "user_day": user_days[views]}).duplicated().to_numpy()
        values = np.zeros((is_first.sum(), 3))
        if distance == 1:
            values[:, 0] = weight
            values[:, 1] = weight * 0.5 ** ((last_day - steps.day[views[is_first]]) / HALF_LIFE)
        else:
            values[:, 2] = weight / distance**2
        keys.append(new_keys[is_first])
        columns.append(values)

    for distance in range(1, MAX_DISTANCE + 1):
        views = np.flatnonzero((steps.depth >= distance) & (steps.page >= 0))
        origins = steps.page[views - distance]
        views = views[(origins >= 0) & (origins != steps.page[views])]
        count(views, -1, distance)
        if distance == 1:
            views = views[(steps.depth[views] > 1) & (steps.page[np.maximum(views - 2, 0)] >= 0)]
            count(views, steps.page[views - 2], 1)
    distinct, index = np.unique(np.concatenate(keys), return_inverse=True)
    sums = (np.bincount(index, column, len(distinct)).astype(np.float32) for column in np.vstack(columns).T)
    return _pruned(Transitions(distinct, *sums))


def of_similarity(similarity: csr_array) -> Transitions:
    """For a model that knows no order, the pages that are read together stand in for the later steps."""
    pairs = similarity.tocoo()
    keys = transition_keys(-1, pairs.row, pairs.col)
    order = np.argsort(keys)
    zeros = np.zeros(len(keys), np.float32)
    return Transitions(keys[order], zeros, zeros, pairs.data[order].astype(np.float32))


def to_table(transitions: Transitions) -> pa.Table:
    return pa.table([*transitions.pages(), *transitions[1:]], schema=TRANSITIONS.schema)


def from_table(table: pa.Table) -> Transitions:
    previous, page, following, *counts = (np.array(table[name]) for name in TRANSITIONS.schema.names)
    return Transitions(transition_keys(previous.astype(np.int64), page, following), *counts)


def _pruned(transitions: Transitions) -> Transitions:
    worth = transitions.steps + transitions.recent + transitions.later
    contexts = transitions.keys >> ID_BITS
    ends = np.searchsorted(contexts, contexts, side="right")
    crowded = np.flatnonzero(ends - np.searchsorted(contexts, contexts) > MAX_FOLLOWERS)
    is_kept = np.ones(len(worth), bool)
    is_kept[crowded] = False
    is_kept[Entries(contexts[crowded], crowded, worth[crowded]).best(MAX_FOLLOWERS)[0].pages] = True
    kept = np.flatnonzero(is_kept)
    if len(kept) > MAX_ROWS:
        kept = np.sort(kept[np.argsort(-worth[kept], kind="stable")[:MAX_ROWS]])
    return Transitions(*(values[kept] for values in transitions))
