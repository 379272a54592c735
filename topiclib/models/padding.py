"""The array layout that kernels expect: topics last, and filled with zeros up to whole registers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

STEP = 8  # float32 values in a 256-bit register
_LINE = 64  # bytes of a cache line; a load across two of them costs double


def padded(values: np.ndarray) -> np.ndarray:
    """As float32."""
    n_topics = values.shape[-1]
    result = zeros((*values.shape[:-1], -(-n_topics // STEP) * STEP), np.float32)
    result[..., :n_topics] = values
    return result


def zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Starting on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _LINE)
