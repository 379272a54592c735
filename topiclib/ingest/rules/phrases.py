"""Pairs of words that belong together, such as "interest rates", and how they are joined in a text."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

MIN_DOCUMENTS = 200  # different ones, for any phrase to be found
MIN_USES = 10  # in different documents
MIN_NPMI = 0.45  # normalised pointwise mutual information
MIN_ORDER_RATIO = 5  # of a phrase's uses to those of the same words the other way round
MIN_REVERSED_SHARE = 0.01  # of all pairs. Less means that the words were sorted, and lost their order
MAX_PHRASES = 2_000

Run = Sequence[str]  # words with only a space or a hyphen between them


def learn(documents: Iterable[Sequence[Run]]) -> list[str]:
    """Finds the collocations of a sample by normalised pointwise mutual information, highest first."""
    word_counts = Counter[str]()
    pair_counts = Counter[tuple[str, str]]()
    n_documents = 0
    for runs in {tuple(map(tuple, runs)) for runs in documents}:
        word_counts.update({word for run in runs for word in run})
        pair_counts.update({pair for run in runs for pair in pairwise(run) if pair[0] != pair[1]})
        n_documents += 1
    reversed_uses = sum(uses for pair, uses in pair_counts.items() if pair[::-1] in pair_counts)
    if n_documents < MIN_DOCUMENTS or reversed_uses < MIN_REVERSED_SHARE * pair_counts.total():
        return []
    total = word_counts.total()
    npmi = {
        " ".join(pair): math.log(uses * total / (word_counts[pair[0]] * word_counts[pair[1]]))
        / math.log(total / uses)
        for pair, uses in pair_counts.items()
        if uses >= max(MIN_USES, MIN_ORDER_RATIO * pair_counts[pair[::-1]])
    }
    candidates = [phrase for phrase, value in npmi.items() if value >= MIN_NPMI]
    commonest = sorted(candidates, key=lambda phrase: (-pair_counts[phrase.partition(" ")[::2]], phrase))[
        :MAX_PHRASES
    ]
    return sorted(commonest, key=lambda phrase: (-npmi[phrase], phrase))


def join_phrases(run: Run, ranks: Mapping[str, int]) -> list[str]:
    """Makes one token of each phrase in a run. Of two that share a word, the one with the lower rank wins."""
    tokens: list[str | None] = list(run)
    bigrams = enumerate(map(" ".join, pairwise(run)))
    occurrences = sorted((ranks[bigram], start, bigram) for start, bigram in bigrams if bigram in ranks)
    for _, start, phrase in occurrences:
        if tokens[start] == run[start] and tokens[start + 1] == run[start + 1]:
            tokens[start] = phrase
            tokens[start + 1] = None
    return [token for token in tokens if token]
