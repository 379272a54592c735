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

MOST_DOCUMENTS = 20_000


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
    fraction = MOST_DOCUMENTS / max(count(corpus, cut), 1)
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
    return (block.days >= cut) & (np.diff(block.documents.starts) > 1)


def _count(block: Block, cut: int) -> int:
    return int(_eligible(block, cut).sum())


def _score(
    block: Block, cut: int, draws: Draws, fraction: float, inferences: Sequence[Inference], n_scored: int
) -> CompletionSums:
    chosen = np.flatnonzero(_eligible(block, cut) & (draws.of_documents(block) < fraction))
    log_probability, recall = np.zeros((2, len(inferences)))
    if not len(chosen):
        return CompletionSums(0, 0.0, log_probability, recall)
    (shown, hidden) = halves(block, chosen)
    numbers = np.arange(len(chosen))
    alone = Block(pa.array(numbers), np.arange(len(chosen) + 1), block.days[chosen], shown)
    for place, inference in enumerate(inferences):
        outlook = inference.outlook(alone)
        topics = inference.topics
        top, _ = Scores.by_topics(shown, outlook.now, topics).best(TOP, seen=False)
        recall[place], _ = ranking_scores(top, hidden)
        if place < n_scored:
            taken, found = (
                np.einsum("nk,nk->n", outlook.now[d.rows], topics[d.pages]) for d in (shown, hidden)
            )
            left = np.maximum(1 - np.bincount(shown.rows, taken)[hidden.rows], found)
            log_probability[place] = (hidden.counts * np.log(found / left)).sum()
        else:
            log_probability[place] = np.nan
    return CompletionSums(len(chosen), hidden.totals.sum(), log_probability, recall)
