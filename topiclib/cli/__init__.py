"""The command line: flags, help and exit codes. `pipeline` does the work.

    modelling     run, ingest, fit, update, evaluate, compare, simulate
    outputs       report, show, export, publish, status
    asking        recommend and the other answers
    maintenance   label, remove, forget, log
    options       the flags that commands share
    running       opens the workspace, and writes rows

Each command imports its part of the library as it runs, so that --help and usage errors are quick.
"""

import atexit
import gc
import io
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from topiclib.cli import answers
from topiclib.cli.maintenance import forget, label, log, remove
from topiclib.cli.modelling import compare, evaluate, fit, ingest, run, simulate, update
from topiclib.cli.outputs import export, publish, report, show, status
from topiclib.core.errors import InputError, TopiclibError
from topiclib.core.tuning import tune_process
from topiclib.core.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: list[Callable[..., None]] = [
    *(run, ingest, fit, update, evaluate, compare),
    *(report, show, export, publish, status),
    *answers.COMMANDS,
    *(label, remove, forget, log, simulate),
]
for _command in _COMMANDS:
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"topiclib {__version__}")
        raise typer.Exit


@app.callback()
def topiclib(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Finds what a site's visitors are interested in, and how that moves day by day."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs a command. If it fails, this exits: with 2 for bad usage, settings or input, and otherwise 1."""
    tune_process()
    atexit.register(gc.freeze)  # or Python spends seconds on a last collection
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a page's name may not fit the locale's encoding
    try:
        app(arguments, prog_name="topiclib")
    except SystemExit as end:
        if end.code:  # a notebook's task takes any exit for a failure
            raise
    except TopiclibError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
