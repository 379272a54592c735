"""What a kind of model says of its fit, in commands' output and in the report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from topiclib.core.kinds import estimator_class
from topiclib.core.nouns import Nouns
from topiclib.core.settings.windows import Window
from topiclib.fitted.saved import Fitted

Finding = list[str | int]  # a sentence in pieces. A number is a topic's id, and is shown as its label


class DriftVerdict(Protocol):
    """The result of a test of whether users' interests drift."""

    @property
    def shows_drift(self) -> bool: ...

    def __str__(self) -> str:
        """The result as a sentence."""


class TopicWindows(NamedTuple):
    """The periods within which a model's time-varying topics are constant."""

    period: Window
    starts: np.ndarray  # (windows,) first days, as datetime64[D]


class TopicEffects(NamedTuple):
    """How each topic goes with an outcome."""

    rows: pa.Table  # topic, effect, low, high
    caption: str


@dataclass(frozen=True)
class Summary:
    """The parts of a summary that depend on the kind of model. All are empty until a kind overrides them.

    A summary reads the record and small tables, and never the matrices.
    """

    fitted: Fitted

    @property
    def learned(self) -> dict[str, Any]:
        """As `Factors.learned` gave it."""
        return self.fitted.record.learned

    def input_lines(self) -> list[str]:
        """What the fit learned from, beside the counts. `fit` prints it after the size of the corpus."""
        return []

    def fit_lines(self, nouns: Nouns) -> list[str]:
        """What the fit found. `fit` prints it before the topics."""
        return []

    def update_lines(self) -> list[str]:
        """What `update` prints after its table of days."""
        return []

    def findings(self, nouns: Nouns) -> list[Finding]:
        """Sentences that the report adds to its first answer."""
        return []

    @property
    def drift(self) -> DriftVerdict | None:
        """Whether users' interests drift, if the fit tested that."""
        return None

    @property
    def why_no_mobility(self) -> str | None:
        """A sentence on why the columns of mobility are empty, if they are."""
        return None

    @property
    def windows(self) -> TopicWindows | None:
        """The windows of the tables `topics` and `changes`, if its topics move."""
        return None

    @property
    def has_repetition(self) -> bool:
        """Whether the table `topics` has the columns `occurrence` and `repetition`."""
        return False

    @property
    def effects(self) -> TopicEffects | None:
        """Each topic's effect, if the fit had outcomes."""
        return None


def summary_of(fitted: Fitted) -> Summary:
    """What the model's kind says of it. No matrix is read."""
    return estimator_class(fitted.record.kind)._summary(fitted)  # noqa: SLF001
