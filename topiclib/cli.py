"""The command line. Imports wait until a command needs them, so that --help is quick."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from topiclib import __version__
from topiclib.errors import InputError, TopiclibError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help="Log files, tables, folders or globs.")]
Workspace = Annotated[
    str, typer.Option("--workspace", "-w", metavar="DIR", help="Where everything is stored.")
]
Config = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE.yaml", help="A file of settings.")
]
Pairs = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, which wins over the file."),
]
WORKSPACE = "workspace"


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


@app.command()
def run(inputs: Inputs, workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None) -> None:
    """Ingest and then fit, in one Spark application."""
    _execute(workspace, config, pairs, inputs, fit=True)


@app.command()
def ingest(
    inputs: Inputs, workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None
) -> None:
    """Add logs or event tables to the workspace's counts."""
    _execute(workspace, config, pairs, inputs, fit=False)


@app.command()
def fit(workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None) -> None:
    """Fit a model, make it the current one, and log it to MLflow."""
    _execute(workspace, config, pairs, [], fit=True)


@app.command()
def export(
    table: Annotated[
        str, typer.Argument(metavar="TABLE", help="counts, hyperedges, ingest, topics, mixes or users.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PATH", help="A .csv or .parquet file to write.")
    ] = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Print a table as CSV, or write it to a file."""
    from topiclib.configure import configure
    from topiclib.files import open_folder
    from topiclib.progress import Stages
    from topiclib.storage import export
    from topiclib.storage.workspace import Snapshot
    from topiclib.summaries import counted

    configure(config, pairs or ())
    batches = export.table_batches(Snapshot(open_folder(workspace)), table.lower())
    if output is None:
        export.to_csv(batches, sys.stdout.buffer)
    else:
        with Stages().stage("export", f"Exporting {table}"):
            rows = export.to_path(batches, output)
        print(f"Wrote {counted(rows, 'row')} to {output}.")


@app.command()
def simulate(
    folder: Annotated[
        str | None, typer.Argument(metavar="[FOLDER]", help="By default, simulated/ in the workspace.")
    ] = None,
    users: Annotated[int, typer.Option(min=10, max=1_000_000, help="How many people visit.")] = 1000,
    days: Annotated[int, typer.Option(min=1, max=1000, help="One log file for each.")] = 14,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Write a made-up site's logs, and the truth behind them."""
    import shlex

    from topiclib.configure import configure
    from topiclib.evaluation import site
    from topiclib.files import local_path
    from topiclib.progress import Stages

    configure(config, pairs or ())
    path = local_path(folder or f"{workspace}/simulated")
    with Stages().stage("simulate", "Simulating") as update:
        lines = site.write_site(path, users, days, seed, lambda day: update(f"day {day} of {days}"))
    print(
        f"Wrote {lines:,} log lines to {path / 'logs'}, and the truth to {path / 'truth'}. To find it again:"
    )
    command = ["topiclib", "run", str(path / "logs"), "--set", f"model.topics={len(site.SECTIONS)}"]
    print(f"  {shlex.join(command + ['-w', workspace] * (workspace != WORKSPACE))}")


def _execute(
    workspace: str, config: Path | None, pairs: list[str] | None, inputs: list[str], fit: bool
) -> None:
    from topiclib.configure import configure
    from topiclib.files import open_folder

    settings = configure(config, pairs or ())
    from topiclib.pipeline import execute

    execute(open_folder(workspace), settings, inputs, fit, show=lambda text: print(text, flush=True))


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs a command and exits: with 0 when done, 2 for bad usage, settings or input, and otherwise 1."""
    try:
        app(arguments, prog_name="topiclib")
    except TopiclibError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
