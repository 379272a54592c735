"""Scores the next page of visits by users whom the model does not know."""

from functools import partial
from typing import NamedTuple

import numpy as np

from topiclib.engines import Table
from topiclib.fitted import next_page
from topiclib.fitted.saved import Fitted
from topiclib.fitted.serving import ForecastModel
from topiclib.inference.next_page import learning
from topiclib.inference.next_page.scoring import EXPERTS, Entries, NextPageModel
from topiclib.inference.next_page.steps import Steps

TOP = 20
MAX_STEPS = 2_000
MIN_STEPS = 20
# The baselines are the same experts under fixed weights.
SEQUENTIAL_RULES = {
    "after the last": 1,
    "a few steps after the last": 0.3,
    "after the one before": 0.15,
    "popularity": 0.02,
}
POPULARITY = {"popularity": 1.0}


class ReciprocalRanks(NamedTuple):
    """Means over some steps, in a top 20. A page that the model lacks is a miss."""

    steps: int
    model: float
    sequential_rules: float
    popularity: float


def score(fitted: Fitted, all_events: Table, cut: int) -> ReciprocalRanks | None:
    """For a model of the days before the cut. None if too few newcomers open a second page."""
    task = partial(_run, next_page.read(fitted, ForecastModel.of(fitted)), cut)
    return learning.on_sample(all_events, fitted.page_names, fitted.record.corpus["views"], task)


def _run(model: NextPageModel, cut: int, steps: Steps, _: float) -> ReciprocalRanks | None:
    is_new = ~np.isin(steps.user, steps.user[steps.day < cut])
    views = steps.draw(is_new, MAX_STEPS, learning.MAX_STEPS_OF_A_USER)
    if len(views) < MIN_STEPS:
        return None
    allowed = np.ones(len(model.topics), bool)
    leading = model.leading_pages(allowed)
    no_past = Entries(*np.empty((3, 0), np.int64))
    opened = steps.opened_before(views)
    opinions = model.opinions(opened, no_past)
    means = []
    for gates in (model.gates, _fixed_gates(SEQUENTIAL_RULES), _fixed_gates(POPULARITY)):
        best, ranks = model.rank(opinions, gates, opened[:, 0], TOP, allowed, leading)
        means.append(float(((best.pages == steps.page[views][best.visits]) / (ranks + 1)).sum() / len(views)))
    return ReciprocalRanks(len(views), *means)


def _fixed_gates(weights: dict[str, float]) -> np.ndarray:
    gates = np.zeros_like(learning.FIRST_GATES)
    gates[0] = np.log([weights.get(expert, 1e-20) for expert in EXPERTS])
    return gates
