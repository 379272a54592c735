"""Says in words how a forecast did against the baselines."""

import numpy as np

from topiclib.fitted.scores import BASELINES, FORECAST, STILL, TOPICS
from topiclib.models.evaluation import heldout

LEAST_USERS = 30
SHOWN = 0.001  # the least difference in recall that the figures show


def verdict(names: list[str], sums: heldout.ForecastSums) -> list[str]:
    """A difference counts when it is over two standard errors."""
    ours = names.index(FORECAST)
    rival = _best_baseline(names, sums.per_view)

    def compared(other: int) -> tuple[int, str]:
        gain = sums.per_view[ours] - sums.per_view[other]
        clear = abs(gain) > max(2 * sums.standard_error(ours, other), 1e-3)
        return int(
            np.sign(gain)
        ) * clear, f"perplexity is {abs(np.expm1(-gain)):.1%} {'lower' if gain > 0 else 'higher'}"

    sign, change = compared(rival)
    if sums.users < LEAST_USERS:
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
        finder = _best_baseline(names, hits)
        if hits[finder] > hits[ours] + lists * SHOWN:
            theirs, own = hits[[finder, ours]] / lists
            lines.append(f"On {score}, {names[finder]} is ahead: {theirs:.3f} against {own:.3f}.")
    if STILL in names:
        sign, change = compared(names.index(STILL))
        effect = {1: "helps", 0: "makes no clear difference", -1: "hurts"}[sign]
        lines.append(f"Drift itself {effect}: {change} than with mixes held still.")
    return lines


def _best_baseline(names: list[str], scores: np.ndarray) -> int:
    return max(map(names.index, BASELINES), key=lambda place: scores[place])


def by_recall(names: list[str], sums: heldout.ForecastSums) -> str:
    """The verdict on a model that only ranks pages."""
    rival = _best_baseline(names, sums.recall)
    ours, theirs = sums.recall[[names.index(TOPICS), rival]] / max(sums.lists, 1)
    outcome = "ahead of" if ours > theirs else "behind" if ours < theirs else "level with"
    figures = f"{ours:.3f} against {theirs:.3f}"
    return f"On recall at 10, the topics are {outcome} the best baseline, {names[rival]}: {figures}."
