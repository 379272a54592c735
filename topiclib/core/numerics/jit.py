"""How kernels are compiled, and how their machine code is cached."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiles on first use, without the interpreter lock, and caches the machine code where it can."""
    # numba notices a change to a kernel's own file, but not to what it calls. The name is its cache key.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except (RuntimeError, OSError):  # no writable cache folder, as on some executors
        return cast(Function, numba.njit(**options)(function))


@cache
def _digest(name: str) -> str:
    """A digest of a module's source. If it has kernels, it covers what it imports from its package too."""
    module = sys.modules[name]
    package = name.partition(".")[0]
    source = inspect.getsource(module)
    imported = set()
    if re.search(r"(?m)^@kernel", source):
        imported = set(re.findall(rf"(?m)^from ({package}\.\S+) import", source))
        imported |= {value.__name__ for value in vars(module).values() if inspect.ismodule(value)}
    digests = [_digest(dependency) for dependency in sorted(imported) if dependency.startswith(f"{package}.")]
    return hashlib.sha256("".join([source, *digests]).encode()).hexdigest()[:12]
