"""What the forecast learns from a bounded sample of a day's users, in a single task."""

from collections.abc import Sequence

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

Pick = tuple[Block, pa.RecordBatch] | None


def fraction(arrivals: Arrivals) -> float:
    non_zeros = arrivals.history + arrivals.visits.sum()
    return float(min(SAMPLE_USERS / arrivals.documents, SAMPLE_NON_ZEROS / max(non_zeros, 1), 1))


def joined(picks: list[Pick]) -> tuple[Block, States] | None:
    """Joins the picks in one order, however the users were dealt out."""
    blocks, batches = zip(*filter(None, picks), strict=True)
    day = Block.concatenate(blocks)
    rows = pa.concat_batches(batches)
    if not len(rows):
        return None
    order = np.lexsort((np.array(rows["page_ids"].value_lengths()), document_hashes(day)))
    return day.take_users(order), States.from_batch(
        rows.take(order).append_column("memory", no_memory(len(rows)))
    )


def reweighed(
    learned: Sequence[LearnedWeights], space: WeightSpace, site: SiteState, day: Block, before: States
) -> list[LearnedWeights]:
    """The weights for the horizon at which the day was forecast take a step."""
    result = list(learned)
    horizon = int(horizon_of(day.days[0] - site.cut + 1))
    with one_blas_thread():
        result[horizon] = optimising.stepped(learned[horizon], space, Backtest(site, before, day))
    return result


def learn(
    picks: list[Pick], site: SiteState, learned: Sequence[LearnedWeights], n_pages: int, fraction: float
) -> tuple[Sequence[LearnedWeights], Neighbours]:
    """The weights and the neighbours after the day, which may have brought pages up to `n_pages`."""
    if not (sample := joined(picks)):
        nobody = Documents.empty(0)
        return learned, site.neighbours.update(nobody, nobody, n_pages, 1.0, 1.0)
    return reweighed(learned, WeightSpace.of(site.scales), site, *sample), site.neighbours_after(
        *sample, n_pages, 1 / fraction
    )
