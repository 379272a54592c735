"""Learns how many co-visits a page's text is worth, down to none.

Prediction alone would choose too little, since topics that are a little worse at it can be far easier to name
and steadier. So the text gets the largest strength that costs next to nothing on held-out days.
"""

from dataclasses import replace

import numpy as np

from topiclib.corpus.blocks import Documents, take
from topiclib.inference.text.joint import STEPS_OF_A_START, JointFit

STRENGTHS = (8.0, 4.0, 2.0)
UNTESTED = max(STRENGTHS)  # where too few days have two pages for any test
MIN_DOCUMENTS = 50
HELD_OUT_EVERY = 5
HELD_OUT_PARTS = 10  # whose spread gives a standard error
MIX_PRIOR = 0.1
STARTS = 4
NEGLIGIBLE = 0.02  # of log probability per view
PAIRS = 5_000
PERMUTATIONS = 12
MIN_LIFT = 0.02  # in the cosine of two pages, from being opened together


def learn_strength(fit: JointFit, rng: np.random.Generator) -> float:
    n_documents = len(fit.documents.lengths)
    if not fit.features.has_text.any():
        return 0.0
    if n_documents < MIN_DOCUMENTS or fit.n_topics < 2:
        return UNTESTED
    if is_unrelated(fit, rng):
        return 0.0

    is_held_out = np.arange(n_documents) % HELD_OUT_EVERY == 0
    parts = take(fit.documents, np.flatnonzero(is_held_out)).split(HELD_OUT_PARTS)
    training = replace(fit, documents=take(fit.documents, np.flatnonzero(~is_held_out)))
    scores = {0.0: _scores(training, training.without_text(int(rng.integers(2**31))), parts)}
    memberships = training.consensus(training.starts(max(STRENGTHS), rng, STARTS), max(STRENGTHS), rng)
    for strength in STRENGTHS:
        if strength < max(STRENGTHS):
            memberships = training.refine(memberships, strength, STEPS_OF_A_START)
        scores[strength] = _scores(training, memberships, parts)
    best = max(scores.values(), key=np.sum)

    excess = {strength: _loss(best - score) - NEGLIGIBLE for strength, score in sorted(scores.items())}
    allowed = max(strength for strength in excess if excess[strength] <= 0)
    if allowed in (0, max(STRENGTHS)):
        return allowed
    # Between two strengths that were tried, so that a slight change in the data cannot halve the result.
    larger = min(strength for strength in excess if strength > allowed)
    return round(float(np.interp(0, [excess[allowed], excess[larger]], [allowed, larger])), 1)


def _loss(parts: np.ndarray) -> float:
    """The sum of the parts' losses, less twice its standard error."""
    return float(parts.sum() - 2 * parts.std() * np.sqrt(len(parts)))


def is_unrelated(fit: JointFit, rng: np.random.Generator) -> bool:
    """Whether the data show that pages which are opened together read hardly more alike than any others.

    Such a text costs little in prediction, but it would scatter the rarer pages at random.
    """
    documents = fit.documents
    rows = rng.integers(len(documents.lengths), size=PAIRS)
    lengths = documents.lengths[rows]
    first = rng.integers(lengths)
    second = (first + rng.integers(1, lengths)) % lengths
    left = documents.pages[documents.starts[rows] + first]
    right = documents.pages[documents.starts[rows] + second]
    has_text = fit.features.has_text
    stranger = np.roll(right, 1)
    is_usable = has_text[left] & has_text[right] & has_text[stranger] & (left != stranger)
    if not is_usable.any():
        return False
    left, right, stranger = (pages[is_usable] for pages in (left, right, stranger))

    def lift(texts: np.ndarray) -> float:
        """`texts` says whose text each page has."""
        together = fit.features.pair_cosines(texts[left], texts[right])
        return float(together.mean() - fit.features.pair_cosines(texts[left], texts[stranger]).mean())

    error = np.std([lift(rng.permutation(len(has_text))) for _ in range(PERMUTATIONS)])
    return bool(lift(np.arange(len(has_text))) + 2 * error < MIN_LIFT)


def _scores(fit: JointFit, memberships: np.ndarray, parts: list[Documents]) -> np.ndarray:
    """Each part's share of the log probability per view, where a day's other pages predict each."""
    sums = [fit.expect(part, memberships, MIX_PRIOR) for part in parts]
    return np.array([part.log_probability for part in sums]) / sum(part.views for part in sums)
