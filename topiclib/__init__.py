"""Dynamic topic models for web-access logs.

The names in `__all__` are the public API. Everything in the submodules may change.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from topiclib.errors import ConvergenceWarning, InputError, TopiclibError

if TYPE_CHECKING:
    from topiclib.corpus import Corpus
    from topiclib.models.classical.lsi import LSI
    from topiclib.models.classical.plsa import PLSA
    from topiclib.models.classical.spoc import SPOC
    from topiclib.models.classical.topic_score import TopicSCORE
    from topiclib.models.drift.estimator import DriftModel
    from topiclib.models.hypergraph.estimator import HypergraphModel
    from topiclib.models.lda.estimator import LDA
    from topiclib.storage.loading import load

__version__ = "0.1.0"
__all__ = [
    "LDA",
    "LSI",
    "PLSA",
    "SPOC",
    "ConvergenceWarning",
    "Corpus",
    "DriftModel",
    "HypergraphModel",
    "InputError",
    "TopicSCORE",
    "TopiclibError",
    "load",
]

# Imported on first use, so that the command line starts without pandas and numba.
_HOMES = {
    "Corpus": "topiclib.corpus",
    "DriftModel": "topiclib.models.drift.estimator",
    "LDA": "topiclib.models.lda.estimator",
    "HypergraphModel": "topiclib.models.hypergraph.estimator",
    "LSI": "topiclib.models.classical.lsi",
    "PLSA": "topiclib.models.classical.plsa",
    "SPOC": "topiclib.models.classical.spoc",
    "TopicSCORE": "topiclib.models.classical.topic_score",
    "load": "topiclib.storage.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'topiclib' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
