"""Keeps a result from depending on the number of cores."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401 (loads SciPy's own BLAS, for the controller to find)
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # finding the libraries takes as long as a small pass


def one_blas_thread() -> AbstractContextManager[object]:
    """A context in which BLAS uses one thread. It rounds differently with each number of threads."""
    return _controller().limit(limits=1)
