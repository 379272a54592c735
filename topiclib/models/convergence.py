"""When a fit loop stops."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from topiclib.errors import TopiclibError

Callback = Callable[[int, float], None]


@dataclass
class Monitor:
    """Records the objective, a log probability per view, after each iteration."""

    max_iterations: int
    tolerance: float
    callback: Callback | None = None
    objectives: list[float] = field(default_factory=list)
    converged: bool = False

    @property
    def iterations(self) -> int:
        return len(self.objectives)

    def done(self, objective: float, span: int = 2) -> bool:
        """True at the cap, or once the last `span` steps moved the objective by under the tolerance each."""
        if not math.isfinite(objective):
            raise TopiclibError(f"the objective became {objective} at iteration {self.iterations + 1}")
        self.objectives.append(objective)
        if self.callback:
            self.callback(self.iterations, objective)
        recent = self.objectives[-span - 1 :]
        self.converged = len(recent) > span and max(recent) - min(recent) < span * self.tolerance
        return self.converged or self.iterations >= self.max_iterations
