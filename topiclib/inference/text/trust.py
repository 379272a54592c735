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
MIN_COVISITS = 2_000  # with fewer, held-out days are too few to overrule a text that goes with the co-visits
HELD_OUT_EVERY = 5
HELD_OUT_PARTS = 10  # whose spread gives a standard error
MIX_PRIOR = 0.1
STARTS = 4
NEGLIGIBLE = 0.02  # of log probability per view
PAIRS = 5_000
PERMUTATIONS = 12
MIN_LIFT = 0.02  # in the cosine of two pages, from being opened together


def learn_strength(fit: JointFit, rng: np.random.Generator, share_in_company: float) -> float:
    """Only the views that have company, whose share is given, are predicted by other pages at all."""
    n_documents = len(fit.documents.lengths)
    if not fit.features.has_text.any():
        return 0.0
    if n_documents < MIN_DOCUMENTS or fit.n_topics < 2:
        return UNTESTED
    least_lift, most_lift = _lift_interval(fit, rng)
    if most_lift < MIN_LIFT:  # such a text costs little in prediction, but scatters the rarer pages at random
        return 0.0
    if least_lift > MIN_LIFT and len(fit.documents.pages) < MIN_COVISITS:
        return UNTESTED

    is_held_out = np.arange(n_documents) % HELD_OUT_EVERY == 0
    parts = take(fit.documents, np.flatnonzero(is_held_out)).split(HELD_OUT_PARTS)
    training = replace(fit, documents=take(fit.documents, np.flatnonzero(~is_held_out)))
    scores = {0.0: _scores(training, training.without_text(int(rng.integers(2**31))), parts)}
    memberships = training.consensus(training.starts(max(STRENGTHS), rng, STARTS), max(STRENGTHS))
    for strength in STRENGTHS:
        if strength < max(STRENGTHS):
            memberships = training.refine(memberships, strength, STEPS_OF_A_START)
        scores[strength] = _scores(training, memberships, parts)
    best = max(scores.values(), key=np.sum)

    excess = {
        strength: share_in_company * _loss(best - score) - NEGLIGIBLE
        for strength, score in sorted(scores.items())
    }
    allowed = max(strength for strength in excess if excess[strength] <= 0)
    if allowed in (0, max(STRENGTHS)):
        return allowed
    # Between two strengths that were tried, so that a slight change in the data cannot halve the result.
    larger = min(strength for strength in excess if strength > allowed)
    return round(float(np.interp(0, [excess[allowed], excess[larger]], [allowed, larger])), 1)


def _loss(parts: np.ndarray) -> float:
    """The sum of the parts' losses, less twice its standard error."""
    return float(parts.sum() - 2 * parts.std() * np.sqrt(len(parts)))


def _lift_interval(fit: JointFit, rng: np.random.Generator) -> tuple[float, float]:
    """How much more alike pages read when they are opened together, to two standard errors."""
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
        return -np.inf, np.inf
    left, right, stranger = (pages[is_usable] for pages in (left, right, stranger))

    def lift(texts: np.ndarray) -> float:
        """`texts` says whose text each page has."""
        together = fit.features.pair_cosines(texts[left], texts[right])
        return float(together.mean() - fit.features.pair_cosines(texts[left], texts[stranger]).mean())

    error = np.std([lift(rng.permutation(len(has_text))) for _ in range(PERMUTATIONS)])
    estimate = lift(np.arange(len(has_text)))
    return float(estimate - 2 * error), float(estimate + 2 * error)


def _scores(fit: JointFit, memberships: np.ndarray, parts: list[Documents]) -> np.ndarray:
    """Each part's share of the log probability per view, where a day's other pages predict each."""
    sums = [fit.expect(part, memberships, MIX_PRIOR) for part in parts]
    return np.array([part.log_probability for part in sums]) / sum(part.views for part in sums)
