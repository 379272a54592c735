"""Two descents on one objective. Each yields a point for every iteration, and the loss never rises."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np

from topiclib.core.numerics.convergence import Monitor
from topiclib.core.numerics.jit import kernel
from topiclib.models.hypergraph.newton import newton_step
from topiclib.models.hypergraph.objective import MatrixPrior, Objective, Point, TopicStacks, for_both

SolverName = Literal["multiplicative", "gradient"]
Pace = dict[str, Any]  # what a solver carries from step to step, kept where a checkpoint can reach it
Solver = Callable[[Objective, Point, Pace], Iterator[Point]]

MOMENTUM = 0.9
MOST_FACTOR = 5.0  # by which one multiplicative step changes an entry
TRIES = 7  # of ever shorter steps in an iteration


def solve(
    objective: Objective,
    topics: TopicStacks,
    solver: Solver,
    monitor: Monitor,
    views: float,
    noise: float = 0,
) -> Point:
    """Descends until it converges with the windows' topics aligned. `noise` is as in `Monitor.done`."""
    pace = monitor.resume()
    point = objective.at(TopicStacks(*(pace.pop(name) for name in TopicStacks._fields)) if pace else topics)
    while True:
        for point in solver(objective, point, pace):  # noqa: B020
            if monitor.done(-point.loss / views, span=3, noise=noise):
                break
            monitor.keep(**point.topics._asdict(), **pace)
        if (aligned := objective.aligned(point.topics)) is None:
            return point
        better = objective.at(aligned)
        untied = not any(f.penalty.time_weight for f in objective.factors)
        if not untied and better.loss >= point.loss:
            return point
        if untied or monitor.iterations >= monitor.max_iterations:
            return better
        point = better
        pace = {}


def multiplicative(objective: Objective, point: Point, pace: Pace) -> Iterator[Point]:
    """EM's step, bent by the penalties' curvature, with momentum. A step that fails is tried without it."""
    last = TopicStacks(pace["last_p"], pace["last_a"]) if pace else point.topics
    run = int(pace.get("run", 0))
    while True:
        steps = for_both(
            _step, objective.factors, point.topics, point.curvatures, point.ties, point.gradients
        )
        momentum = min(run / (run + 3), MOMENTUM)
        length = 1.0
        for _ in range(TRIES):
            move = partial(_moved, length=length, momentum=momentum)
            trial = objective.at(TopicStacks(*for_both(move, objective.factors, point.topics, last, steps)))
            if trial.loss <= point.loss:
                last = point.topics
                point = trial
                run = run + 1
                pace.update(last_p=last.occurrence, last_a=last.repetition, run=run)
                break
            length = length if momentum else length / 4
            momentum = 0
            run = 0
        else:
            while True:
                yield point
        yield point


def _step(
    factor: MatrixPrior, stack: np.ndarray, curvature: np.ndarray, tie: np.ndarray, slope: np.ndarray
) -> np.ndarray:
    return newton_step(curvature, tie, slope, keep_sums=bool(factor.total))


def _moved(
    factor: MatrixPrior, now: np.ndarray, old: np.ndarray, step: np.ndarray, length: float, momentum: float
) -> np.ndarray:
    return factor.feasible(
        _bounded(now.ravel(), old.ravel(), step.ravel(), length, momentum).reshape(now.shape)
    )


@kernel
def _bounded(
    now: np.ndarray, old: np.ndarray, step: np.ndarray, length: float, momentum: float
) -> np.ndarray:
    new = np.empty(len(now))
    for i in range(len(now)):
        wanted = now[i] + length * step[i] + momentum * (now[i] - old[i])
        new[i] = min(max(wanted, now[i] / MOST_FACTOR), now[i] * MOST_FACTOR)
    return new


def gradient(objective: Objective, point: Point, pace: Pace) -> Iterator[Point]:
    """Projected gradient descent, in the metric of the diagonal curvature.

    The step halves until Armijo's condition holds, and grows after each success.
    """
    length = float(pace.get("length", 1))
    while True:
        metrics = [curvature + tie for curvature, tie in zip(point.curvatures, point.ties, strict=True)]
        for _ in range(3 * TRIES):
            parts = list(zip(objective.factors, point.topics, point.gradients, metrics, strict=True))
            stacks = TopicStacks(
                *(project(f, now - length * slope / metric, metric, now) for f, now, slope, metric in parts)
            )
            promised = sum(
                ((new - now) * slope).sum() for new, (_, now, slope, _) in zip(stacks, parts, strict=True)
            )
            trial = objective.at(stacks)
            if trial.loss <= point.loss + 1e-4 * min(promised, 0):
                point = trial
                length = 1.3 * length
                pace.update(length=length)
                break
            length /= 2
        else:
            while True:
                yield point
        yield point


def project(factor: MatrixPrior, stack: np.ndarray, metric: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The feasible stack that minimises Σ metric × distance², with no entry far below its last value."""
    floor = np.maximum(last / MOST_FACTOR, np.minimum(factor.floor, last))
    if not factor.total:
        return np.clip(stack, floor, factor.ceiling)
    free = np.ones(stack.shape, bool)
    while True:  # Michelot's method: an entry that falls to its floor stays there
        excess = np.where(free, stack, floor).sum(axis=1, keepdims=True) - factor.total
        moved = stack - excess / (free / metric).sum(axis=1, keepdims=True) / metric
        if not (fallen := free & (moved < floor)).any():
            return np.where(free, moved, floor)
        free &= ~fallen


SOLVERS: dict[SolverName, Solver] = {
    "multiplicative": multiplicative,
    "gradient": gradient,
}
