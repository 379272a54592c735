"""How kernels are compiled, and the array layout that they expect."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

LANES = 8  # float32 values in a 256-bit register


def kernel(function: Function) -> Function:
    """Compiles on first use, without the interpreter lock, and caches the machine code where it can."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except (RuntimeError, OSError):  # no writable cache folder, as on some executors
        return cast(Function, numba.njit(**options)(function))


def padded(values: np.ndarray) -> np.ndarray:
    """As float32, with the last axis (topics) filled with zeros up to a whole number of registers."""
    n_topics = values.shape[-1]
    result = np.zeros((*values.shape[:-1], -(-n_topics // LANES) * LANES), np.float32)
    result[..., :n_topics] = values
    return result
