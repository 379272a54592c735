"""What the forecast learns from a bounded sample of a day's users, in a single task."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.core.numerics.blas import one_blas_thread
from topiclib.corpus.blocks import Block, Documents
from topiclib.corpus.sampling import document_hashes
from topiclib.fitted.updates.cohorts import Arrivals
from topiclib.inference.forecast import optimising
from topiclib.inference.forecast.backtest import Backtest
from topiclib.inference.forecast.neighbours import Neighbours
from topiclib.inference.forecast.site import SiteState
from topiclib.inference.forecast.weights import LearnedWeights, WeightSpace, horizon_of
from topiclib.inference.states import States, no_memory

SAMPLE_USERS = 2_000
SAMPLE_NON_ZEROS = 150_000  # of their histories and their day
MIN_VIEWS_FOR_GAIN = 30

Pick = tuple[Block, pa.RecordBatch] | None


def sampling_rate(arrivals: Arrivals) -> float:
    """The sampling rate that keeps the day's sample within both limits."""
    non_zeros = arrivals.history + arrivals.visits.sum()
    return float(min(SAMPLE_USERS / arrivals.documents, SAMPLE_NON_ZEROS / max(non_zeros, 1), 1))


def concatenate(picks: list[Pick]) -> tuple[Block, States] | None:
    """Joins the blocks' samples in an order independent of the partitioning. None if all are empty."""
    blocks, batches = zip(*filter(None, picks), strict=True)
    day = Block.concatenate(blocks)
    rows = pa.concat_batches(batches)
    if not len(rows):
        return None
    order = np.lexsort((np.array(rows["page_ids"].value_lengths()), document_hashes(day)))
    states = States.from_batch(rows.take(order).append_column("memory", no_memory(len(rows))))
    return day.take_users(order), states


class Lesson(NamedTuple):
    """What a day has taught the forecast."""

    learned: Sequence[LearnedWeights]
    neighbours: Neighbours
    weights_gain: float | None = None  # in log probability per view, of the weights over those of the fit


def update_weights(
    learned: Sequence[LearnedWeights], space: WeightSpace, site: SiteState, day: Block, before: States
) -> list[LearnedWeights]:
    """Takes a Newton step in the weights of the horizon at which the day was forecast."""
    with one_blas_thread():
        return _step(learned, space, _horizon(site, day), Backtest(site, before, day))


def learn(
    picks: list[Pick], site: SiteState, learned: Sequence[LearnedWeights], n_pages: int, fraction: float
) -> Lesson:
    """The day may have brought pages up to `n_pages`."""
    sample = concatenate(picks)
    if not sample:
        nobody = Documents.empty(0)
        return Lesson(learned, site.neighbours.update(nobody, nobody, n_pages, 1.0, 1.0))
    day, before = sample
    horizon = _horizon(site, day)
    weights, _, fitted = learned[horizon]
    gain = None
    with one_blas_thread():
        backtest = Backtest(site, before, day)
        if backtest.views >= MIN_VIEWS_FOR_GAIN:
            gain = (backtest.score(weights).total - backtest.score(fitted or weights).total) / backtest.views
        updated = _step(learned, WeightSpace.of(site.scales), horizon, backtest)
    return Lesson(updated, site.neighbours_after(day, before, n_pages, 1 / fraction), gain)


def _horizon(site: SiteState, day: Block) -> int:
    return int(horizon_of(day.days[0] - site.cut + 1))


def _step(
    learned: Sequence[LearnedWeights], space: WeightSpace, horizon: int, backtest: Backtest
) -> list[LearnedWeights]:
    updated = list(learned)
    updated[horizon] = optimising.newton_step(learned[horizon], space, backtest)
    return updated
