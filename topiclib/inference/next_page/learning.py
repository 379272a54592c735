"""Learns the transitions and the experts' gates from a bounded sample of users, in one task."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from scipy.optimize import minimize

from topiclib.core.catalogue import GATES
from topiclib.core.numerics.blas import one_blas_thread
from topiclib.core.time_units import DAY
from topiclib.corpus import events
from topiclib.corpus.visits import Visits
from topiclib.engines import Table
from topiclib.inference.next_page import transitions
from topiclib.inference.next_page.scoring import EXPERTS, N_FEATURES, NextPageModel, Transitions
from topiclib.inference.next_page.steps import Steps
from topiclib.inference.next_page.transitions import NO_TRANSITIONS

SAMPLE_VIEWS = 2_000_000
HELD_OUT = 0.2  # of the steps, the latest, on which the gates are learned
MAX_HELD_OUT_STEPS = 10_000
MAX_STEPS_OF_A_USER = 30
PRECISION = 1.0  # of the Gaussian prior on the gates
MAX_ITERATIONS = 60

FIRST_GATES = np.vstack([list(EXPERTS.values()), np.zeros((N_FEATURES - 1, len(EXPERTS)))])

Result = TypeVar("Result")


class Learned(NamedTuple):
    transitions: Transitions
    gates: np.ndarray


def on_sample(
    all_events: Table, page_names: pa.Array, n_views: int, task: Callable[[Steps, float], Result]
) -> Result:
    """Gives the task some users' steps, and how many users each stands for.

    Visits are cut at midnight, so that days can be learned one at a time.
    """
    fraction = min(SAMPLE_VIEWS / max(n_views, 1), 1)
    return events.on_sample(all_events, fraction, partial(_run, task, page_names, 1 / fraction))


def fit(steps: Steps, weight: float, topics: np.ndarray, shares: np.ndarray, last_day: int) -> Learned:
    counts = transitions.add(NO_TRANSITIONS, steps, last_day, 0, weight)
    times = steps.visit_times
    if not steps.depth.any():
        return Learned(counts, FIRST_GATES)
    cut = np.quantile(times[steps.depth > 0], 1 - HELD_OUT, method="higher")
    earlier = steps.where(times < cut)
    model = NextPageModel(
        transitions.add(NO_TRANSITIONS, earlier, int(cut // DAY), 0, weight), topics, shares, FIRST_GATES
    )
    views = steps.draw((times >= cut) & (steps.page >= 0), MAX_HELD_OUT_STEPS, MAX_STEPS_OF_A_USER)
    opinions = model.opinions(steps.opened_before(views), earlier.pasts(steps.user[views]))
    probabilities = model.probabilities(opinions, steps.page[views])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = opinions.weights(FIRST_GATES + point.reshape(FIRST_GATES.shape))
        explained = weights * probabilities
        totals = explained.sum(axis=1, keepdims=True)
        gradient = opinions.features.T @ (weights - explained / totals)
        return PRECISION * point @ point / 2 - np.log(totals).sum(), gradient.ravel() + PRECISION * point

    options = {"maxiter": MAX_ITERATIONS}
    optimum = minimize(loss, np.zeros(FIRST_GATES.size), jac=True, method="L-BFGS-B", options=options)
    return Learned(counts, FIRST_GATES + optimum.x.reshape(FIRST_GATES.shape))


def update(
    steps: Steps, weight: float, old: Transitions, last_day: int, n_pages: Mapping[int, int]
) -> Transitions:
    """The transitions after some more days, for each of which `n_pages` has the model's number of pages."""
    for day, known in n_pages.items():
        today = steps.where(steps.day == day)
        today = today._replace(page=np.where(today.page < known, today.page, -1))
        old = transitions.add(old, today, day, day - last_day, weight)
        last_day = day
    return old


def gates_table(gates: np.ndarray) -> pa.Table:
    """The table `gates`, with a row for each feature."""
    return pa.table([list(gates)], schema=GATES.schema)


def _run(
    task: Callable[[Steps, float], Result], page_names: pa.Array, weight: float, rows: pa.Table
) -> Result:
    with one_blas_thread():
        return task(Steps.of(Visits.of(rows, page_names, within_days=True)), weight)
