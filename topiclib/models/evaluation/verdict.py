"""Says in words how a forecast did against the baselines."""

import numpy as np

from topiclib.fitted.scores import BASELINES, FORECAST, STILL, TOPICS
from topiclib.inference.forecast.optimising import SETTLED
from topiclib.models.evaluation import heldout

MIN_USERS = 30
MIN_RECALL_DIFFERENCE = 0.001  # the smallest that the printed figures show


def verdict(names: list[str], sums: heldout.ForecastSums) -> list[str]:
    """Sentences on the forecast against the baselines.

    A difference must exceed two standard errors, and the tolerance to which each blend's weights are learned.
    """
    ours = names.index(FORECAST)
    rival = _best_baseline(names, sums.per_view)

    def compare(baseline: int) -> tuple[int, str]:
        gain = sums.per_view[ours] - sums.per_view[baseline]
        is_significant = abs(gain) > max(2 * sums.standard_error(ours, baseline), SETTLED)
        sign = int(np.sign(gain)) if is_significant else 0
        direction = "lower" if gain > 0 else "higher"
        return sign, f"perplexity is {abs(np.expm1(-gain)):.1%} {direction}"

    sign, change = compare(rival)
    if sums.users < MIN_USERS:
        return [
            f"Too few users return to tell ({sums.users}). Against {names[rival]}, the forecast's {change}."
        ]
    lines = [
        {
            1: f"The forecast beats the best baseline, {names[rival]}: its {change}.",
            0: f"The forecast cannot be told apart from the best baseline, {names[rival]}: its {change}.",
            -1: f"A baseline wins: against {names[rival]}, the forecast's {change}.",
        }[sign]
    ]
    for score, hits, lists in (
        ("recall at 10", sums.recall, sums.lists),
        ("recall of new pages", sums.new_recall, sums.new_lists),
    ):
        leader = _best_baseline(names, hits)
        if hits[leader] > hits[ours] + lists * MIN_RECALL_DIFFERENCE:
            their_score, our_score = hits[[leader, ours]] / lists
            lines.append(f"On {score}, {names[leader]} is ahead: {their_score:.3f} against {our_score:.3f}.")
    if STILL in names:
        sign, change = compare(names.index(STILL))
        effect = {1: "helps", 0: "makes no clear difference", -1: "hurts"}[sign]
        lines.append(f"Drift itself {effect}: {change} than with mixes held still.")
    return lines


def _best_baseline(names: list[str], scores: np.ndarray) -> int:
    return max(map(names.index, BASELINES), key=lambda i: scores[i])


def recall_verdict(names: list[str], sums: heldout.ForecastSums) -> str:
    """The verdict on a model that only ranks pages."""
    rival = _best_baseline(names, sums.recall)
    ours, theirs = sums.recall[[names.index(TOPICS), rival]] / max(sums.lists, 1)
    if ours > theirs:
        outcome = "ahead of"
    elif ours < theirs:
        outcome = "behind"
    else:
        outcome = "level with"
    figures = f"{ours:.3f} against {theirs:.3f}"
    return f"On recall at 10, the topics are {outcome} the best baseline, {names[rival]}: {figures}."
