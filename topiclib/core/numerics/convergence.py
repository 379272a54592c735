"""When a fit loop stops, and where it goes on after a crash."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from topiclib.core.errors import TopiclibError

Callback = Callable[[int, float], None]

NOISE_WEIGHT = 100


def noise_of(page_views: np.ndarray, n_topics: int) -> float:
    """The topics' free parameters per view: about twice what fitting chance alone adds to the objective."""
    return float(np.minimum(page_views, n_topics).sum() / page_views.sum())


class Checkpoint(Protocol):
    """Keeps the arrays of one fit to one corpus."""

    def load(self) -> dict[str, np.ndarray]:
        """The last that were saved, or none."""

    def offer(self, arrays: dict[str, Any]) -> None:
        """Saves them if it is time to."""


@dataclass
class Monitor:
    """Records the objective, a log probability per view, after each iteration."""

    max_iterations: int
    tolerance: float
    callback: Callback | None = None
    checkpoint: Checkpoint | None = None
    objectives: list[float] = field(default_factory=list)
    converged: bool = False

    @property
    def iterations(self) -> int:
        return len(self.objectives)

    def resume(self) -> dict[str, np.ndarray]:
        """What an earlier try gave to `keep`, or nothing. From it, the loop goes on exactly."""
        arrays = self.checkpoint.load() if self.checkpoint else {}
        self.objectives = list(map(float, arrays.pop("objectives", ())))
        return arrays

    def keep(self, **arrays: Any) -> None:
        if self.checkpoint:
            self.checkpoint.offer({"objectives": self.objectives, **arrays})

    def done(self, objective: float, span: int = 2, noise: float = 0) -> bool:
        """True at the cap, or once the last `span` steps each moved the objective by under a threshold.

        That is tolerance × (1 + 100 × noise), since steps far below the noise do nothing for unseen views.
        """
        if not math.isfinite(objective):
            raise TopiclibError(f"the objective became {objective} at iteration {self.iterations + 1}")
        self.objectives.append(float(objective))
        if self.callback:
            self.callback(self.iterations, objective)
        recent = self.objectives[-span - 1 :]
        threshold = self.tolerance * (1 + NOISE_WEIGHT * noise)
        self.converged = len(recent) > span and bool(max(recent) - min(recent) < span * threshold)
        return self.converged or self.iterations >= self.max_iterations
