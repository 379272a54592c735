"""Workarounds for older releases of MLflow 3. Each is harmless on the later ones."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

TRACKING_VARIABLE = "MLFLOW_TRACKING_URI"
REGISTRY_VARIABLE = "MLFLOW_REGISTRY_URI"


@contextmanager
def no_info_logging() -> Iterator[None]:
    """Silences INFO. An older MLflow resets logging when it opens a database, and logs each migration."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.INFO)
    try:
        yield
    finally:
        logging.disable(previous_level)


@contextmanager
def no_stray_mlruns() -> Iterator[None]:
    """Deletes the empty `mlruns` that an older MLflow's client makes in the working directory."""
    folder = Path("mlruns")
    existed = folder.exists()
    yield
    if not existed:
        with suppress(OSError):
            folder.rmdir()


def default_tracking_uri(uri: str) -> AbstractContextManager[None]:
    """Sets the default store. An older MLflow sends artifacts there, and not to the client's store."""
    return _environment_variable(TRACKING_VARIABLE, uri)


def default_registry_uri(uri: str) -> AbstractContextManager[None]:
    """Sets the default registry, from which `download_artifacts` resolves a `models:/` URI."""
    return _environment_variable(REGISTRY_VARIABLE, uri)


@contextmanager
def _environment_variable(name: str, value: str) -> Iterator[None]:
    previous = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        os.environ.pop(name, None)
        if previous is not None:
            os.environ[name] = previous
