"""Worker processes, for work in plain Python that should use another core."""

import atexit
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cached_property, partial
from multiprocessing.connection import Connection
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType
from typing import Any, TypeVar

from topiclib.core.errors import TopiclibError
from topiclib.core.tuning import tune_process

Result = TypeVar("Result")

_MAIN_MODULE_LOCK = threading.Lock()


def available_cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Processes that start with their first task, and end with `close` or with this process.

    A task is a module-level function of an importable module, which the main script is not. With no
    processes, tasks run in this one.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._futures = list[Future[Any]]()

    @property
    def have_started(self) -> bool:
        return "_pool" in vars(self)

    def map(self, task: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        with _report_killed_worker():
            return list(self._pool.map(task, items, chunksize=1 + len(items) // (16 * self.count)))

    def submit(self, task: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        """Starts a task in the background, and returns a function that waits for its result."""
        if not self.count:
            return partial(task, *arguments)
        with _report_killed_worker():
            future = self._pool.submit(task, *arguments)
        self._futures.append(future)

        def result() -> Result:
            with _report_killed_worker():
                return future.result()

        return result

    def close(self) -> None:
        """Ends the processes, without waiting for background tasks whose results nobody asked for."""
        if not all(map(Future.done, self._futures)):
            self._lifeline.close()
        if self.have_started:
            # Python 3.11's pool fails noisily if a process ends while a cancelled task is in its queue.
            self._pool.shutdown(cancel_futures=not self._futures)

    @cached_property
    def _pool(self) -> ProcessPoolExecutor:
        worker_end, self._lifeline = multiprocessing.Pipe(duplex=False)
        return ProcessPoolExecutor(self.count, _WorkerContext(), _initialize_worker, (worker_end,))


class _WorkerProcess(SpawnProcess):
    """A spawned process that does not import the main module.

    By default it would, and so run a script that lacks `if __name__ == "__main__"` a second time.
    multiprocessing has no option for this, so it is shown an empty main module while the process starts.
    """

    def start(self) -> None:
        with _MAIN_MODULE_LOCK:
            main_module = sys.modules["__main__"]
            sys.modules["__main__"] = ModuleType("__main__")
            try:
                super().start()
            finally:
                sys.modules["__main__"] = main_module


class _WorkerContext(SpawnContext):
    Process = _WorkerProcess


@contextmanager
def _report_killed_worker() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        raise TopiclibError("a worker process was killed, perhaps for lack of memory") from None


def _initialize_worker(lifeline: Connection) -> None:
    """Sets a worker up. It exits as soon as the parent's end of the `lifeline` pipe closes."""

    def end_with_lifeline() -> None:
        """A killed command must leave nobody who still writes to the workspace."""
        lifeline.poll(None)
        os._exit(0)

    tune_process()
    atexit.register(os._exit, 0)  # runs last, and spares the parent the wait while modules are torn down
    threading.Thread(target=end_with_lifeline, daemon=True).start()
