"""Shows on standard error what a command is doing, and times its stages."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

LOG_INTERVAL_SECONDS = 15  # between lines of progress, where standard error is a file

Show = Callable[[str], None]  # prints a part of a command's result


class Stages:
    """A command's progress. `seconds` adds up the time of its stages, by their names."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.started = time.time()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def say(self, message: str) -> None:
        self._console.print(message)

    @contextmanager
    def stage(self, name: str, title: str, animated: bool = True) -> Iterator[Callable[[str], None]]:
        """Yields a function that takes a few words on how far the stage has come.

        A stage that may have others within it is not `animated`.
        """
        columns = [SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()]
        live = animated and self._console.is_terminal
        start = time.monotonic()
        last_line = start
        with Progress(*columns, console=self._console, transient=True, disable=not live) as progress:
            task = progress.add_task(title)

            def update(detail: str) -> None:
                nonlocal last_line
                progress.update(task, description=f"{title}: {detail}")
                if not live and time.monotonic() - last_line > LOG_INTERVAL_SECONDS:
                    last_line = time.monotonic()
                    self.say(f"  {detail}")

            if not live:
                self.say(f"{title} ...")
            yield update
        self.seconds[name] = self.seconds.get(name, 0) + time.monotonic() - start
        if live:
            self.say(f"{title}: {time.monotonic() - start:.1f} s")
