"""How a command's own processes use memory and threads. A program that imports the library keeps its own."""

import gc
import os

# Python's default is 700. Importing and drawing make so many objects that collecting would take a fifth of
# their time.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000

_ENVIRONMENT = {
    # Each batch of lines needs as much memory as the last one freed. Giving that back to the system, only to
    # fault it in again, would take a fifth of an ingest's time. So Arrow and NumPy share one allocator, which
    # keeps some. glibc reads its two settings as a process starts, so they hold for the workers alone.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "OPENBLAS_THREAD_TIMEOUT": "16",  # idle threads spin for 2¹⁶ cycles, and not for a tenth of a second
}


def tune_process() -> None:
    """Must come before NumPy and Arrow are imported. What the environment has set already stays."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
