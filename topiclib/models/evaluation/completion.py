"""Scores topics alone: half of a later document's pages give its mix, which must predict the other half.

It needs no user to return, so it serves dated text as well as logs.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from topiclib.corpus.blocks import Block, Documents, regroup, take
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import Draws, document_hashes
from topiclib.inference.forecast.ranking import Scores
from topiclib.inference.interface import Inference
from topiclib.models.evaluation.heldout import TOP, ranking_scores

MAX_DOCUMENTS = 20_000


class CompletionSums(NamedTuple):
    documents: int
    views: float
    log_probability: np.ndarray  # (inferences,) NaN for one that has no probabilities
    recall: np.ndarray  # (inferences,) summed over documents


def count(corpus: CorpusData, cut: int) -> int:
    """The documents that could be scored."""
    return corpus.blocks().sum(partial(_count, cut=cut))


def score(
    corpus: CorpusData, cut: int, topics: Sequence[np.ndarray], ranking: Inference | None = None
) -> CompletionSums:
    """Scores each of the `topics` by LDA's inference, and last a kind that can only give a `ranking`."""
    inferences = [*map(Inference, topics), *filter(None, [ranking])]
    fraction = MAX_DOCUMENTS / max(count(corpus, cut), 1)
    task = partial(
        _score, cut=cut, draws=corpus.draws(0), fraction=fraction, inferences=inferences, n_scored=len(topics)
    )
    return corpus.blocks().sum(task)


def halves(block: Block, chosen: np.ndarray) -> tuple[Documents, Documents]:
    """The shown and the hidden pages of some documents. A page takes all its reloads with it."""
    documents = take(block.documents, chosen)
    n_documents = len(chosen)
    rows = documents.rows
    keys = pd.util.hash_array(document_hashes(block)[chosen][rows] + documents.pages.astype(np.uint64))
    hidden = np.empty(len(rows), bool)
    hidden[np.lexsort((keys, rows))] = (np.arange(len(rows)) - documents.starts[rows]) % 2
    first, second = (
        regroup(documents._replace(counts=documents.counts * side), np.arange(n_documents), n_documents)
        for side in (~hidden, hidden)
    )
    return first, second


def _eligible(block: Block, cut: int) -> np.ndarray:
    return (block.days >= cut) & (block.documents.lengths > 1)


def _count(block: Block, cut: int) -> int:
    return int(_eligible(block, cut).sum())


def _score(
    block: Block, cut: int, draws: Draws, fraction: float, inferences: Sequence[Inference], n_scored: int
) -> CompletionSums:
    chosen = np.flatnonzero(_eligible(block, cut) & (draws.for_documents(block) < fraction))
    log_probability, recall = np.zeros((2, len(inferences)))
    if not len(chosen):
        return CompletionSums(0, 0.0, log_probability, recall)
    shown, hidden = halves(block, chosen)
    numbers = np.arange(len(chosen))
    shown_block = Block(pa.array(numbers), np.arange(len(chosen) + 1), block.days[chosen], shown)
    for i, inference in enumerate(inferences):
        outlook = inference.mix_forecast(shown_block)
        topics = inference.topics
        top, _ = Scores.by_topics(shown, outlook.now, topics).best(TOP, seen=False)
        recall[i], _ = ranking_scores(top, hidden)
        if i < n_scored:
            shown_probabilities = _entry_probabilities(shown, outlook.now, topics)
            hidden_probabilities = _entry_probabilities(hidden, outlook.now, topics)
            # A hidden page is never a shown one, so renormalise over the pages that were not shown.
            shown_mass = np.bincount(shown.rows, shown_probabilities)[hidden.rows]
            remaining_mass = np.maximum(1 - shown_mass, hidden_probabilities)
            log_probability[i] = (hidden.counts * np.log(hidden_probabilities / remaining_mass)).sum()
        else:
            log_probability[i] = np.nan
    return CompletionSums(len(chosen), hidden.totals.sum(), log_probability, recall)


def _entry_probabilities(documents: Documents, mixes: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """(non-zeros,) the probability of each entry's page under its document's mix."""
    return np.einsum("nk,nk->n", mixes[documents.rows], topics[documents.pages])
