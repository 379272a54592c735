"""The command line. Imports wait until a command needs them, so that --help is quick."""

from __future__ import annotations

import datetime as dt
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from topiclib import __version__
from topiclib.errors import InputError, TopiclibError

if TYPE_CHECKING:
    import pyarrow as pa

    from topiclib.pipeline.context import Context
    from topiclib.settings import Settings

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Log files, tables, folders, globs or URIs.")
]
Workspace = Annotated[
    str,
    typer.Option("--workspace", "-w", metavar="DIR", help="Where everything is stored: a folder or a URI."),
]
Config = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE.yaml", help="A file of settings.")
]
Pairs = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, which wins over the file."),
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="PATH", help="A .csv or .parquet file to write.")
]
Until = Annotated[
    str | None,
    typer.Option("--day", metavar="YYYY-MM-DD", help="The last day to take. By default, the newest."),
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
    """Ingest, fit and evaluate, in one Spark application."""
    _execute("fit", workspace, _settings(config, pairs), inputs=inputs)


@app.command()
def ingest(
    inputs: Inputs,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how a sample would be read, and write nothing.")
    ] = False,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Add logs, event tables or dated text to the workspace's counts."""
    from topiclib.pipeline import ingesting

    with _opened(workspace, _settings(config, pairs), keeps_log=not dry_run) as context:
        _show((ingesting.preview if dry_run else ingesting.ingest)(context, inputs))


@app.command()
def fit(
    day: Until = None,
    unless_past: Annotated[
        bool, typer.Option("--unless-past", help="Do nothing if the model is past --day already.")
    ] = False,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Fit a model, make it the current one, and log it to MLflow."""
    _execute("fit", workspace, _settings(config, pairs), until=_day(day), unless_past=unless_past)


@app.command()
def update(
    day: Until = None,
    or_fit: Annotated[bool, typer.Option("--or-fit", help="Fit a model, if there is none yet.")] = False,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Advance the current model over the days ingested since."""
    _execute("update", workspace, _settings(config, pairs), until=_day(day), or_fit=or_fit)


@app.command()
def evaluate(workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None) -> None:
    """Score the model on the last days beside baselines, and against any labels."""
    _execute("evaluate", workspace, _settings(config, pairs))


@app.command()
def compare(
    kinds: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KIND...]",
            help="Any of drift, hypergraph, lda, plsa, lsi, topic-score and spoc. By default, all.",
        ),
    ] = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Evaluate several kinds of model on the same views, as children of one MLflow run."""
    from topiclib.settings import Kind

    names = " ".join(kinds or ()).replace(",", " ").lower().split() or get_args(Kind)
    if unknown := [name for name in names if name not in get_args(Kind)]:
        raise InputError(f"there is no kind {unknown[0]!r}; the kinds are {', '.join(get_args(Kind))}")
    _execute("evaluate", workspace, _settings(config, pairs), kinds=list(dict.fromkeys(names)))


@app.command()
def recommend(
    top: Annotated[int, typer.Option("--top", "-n", min=1, help="Pages for each user.")] = 10,
    seen: Annotated[
        bool, typer.Option("--seen/--unseen", help="With or without pages already opened.")
    ] = True,
    day: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="By default, the day after the fit.")
    ] = None,
    users: Annotated[
        list[str] | None, typer.Option("--user", metavar="USER", help="Only this user. Repeatable.")
    ] = None,
    output: Output = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """List the likeliest next pages for each user."""
    from topiclib.pipeline.recommending import Request, recommendations

    request = Request(top, seen, day, users or ())
    with _opened(workspace, _settings(config, pairs)) as context:
        _write(recommendations(context, request), output)


@app.command()
def export(
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE",
            help="counts, hyperedges, ingest, rejects, document_labels, "
            "topics, labels, trends, changes, updates, mixes, users or evaluation.",
        ),
    ],
    output: Output = None,
    by: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="For trends: day, week, month or year.")
    ] = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Print a table as CSV, or write it to a file."""
    from topiclib.storage.export import table_batches
    from topiclib.storage.workspace import Snapshot

    with _opened(workspace, _settings(config, pairs), keeps_log=False) as context:
        _write(table_batches(Snapshot(context.folder), table.lower(), by and by.lower()), output)


@app.command()
def status(workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None) -> None:
    """Show the days held, their gaps, the current model and its run."""
    from topiclib.pipeline import upkeep

    with _opened(workspace, _settings(config, pairs), keeps_log=False) as context:
        _show(upkeep.status(context))


@app.command()
def label(
    topic: Annotated[int, typer.Argument(metavar="ID", help="The topic's id.")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help='Its name, or "" to take a name away.')],
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Give a topic a name, which it keeps through updates and refits."""
    from topiclib.pipeline import upkeep

    with _opened(workspace, _settings(config, pairs)) as context:
        _show(upkeep.label(context, topic, text))


@app.command()
def forget(
    users: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[USER...]", help="As in the tables, or the address or id behind a pseudonym."
        ),
    ] = None,
    file: Annotated[
        typer.FileText | None,
        typer.Option(
            metavar="PATH", encoding="utf-8-sig", errors="replace", help="More users, one on each line."
        ),
    ] = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Remove users from every table and model, and list the MLflow runs that hold them."""
    from topiclib.pipeline import upkeep

    names = [*filter(None, users or ()), *filter(None, map(str.strip, file or ()))]
    with _opened(workspace, _settings(config, pairs), keeps_log=False) as context:
        upkeep.forget(context, names, _show)


@app.command()
def log(workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None) -> None:
    """Log the runs that MLflow missed while it was down."""
    _execute("log", workspace, _settings(config, pairs))


@app.command()
def simulate(
    folder: Annotated[
        str | None, typer.Argument(metavar="[FOLDER]", help="By default, simulated/ in the workspace.")
    ] = None,
    users: Annotated[int, typer.Option(min=10, max=1_000_000, help="How many people visit.")] = 1000,
    days: Annotated[int, typer.Option(min=1, max=1000, help="One log file for each.")] = 14,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    form: Annotated[
        str | None, typer.Option(help="own-taste, shared or bursty. By default, model.form.")
    ] = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Write a made-up site's logs, and the truth behind them."""
    import shlex

    from topiclib.evaluation import site
    from topiclib.files import local_path
    from topiclib.progress import Stages

    form = _settings(config, [*(pairs or ()), *[f"model.form={form}"] * bool(form)]).model.form
    path = local_path(folder or f"{workspace}/simulated")
    with Stages().stage("simulate", "Simulating") as update:
        lines = site.write_site(path, users, days, seed, form, lambda day: update(f"day {day} of {days}"))
    print(
        f"Wrote {lines:,} log lines to {path / 'logs'}, and the truth to {path / 'truth'}. To find it again:"
    )
    command = [
        "topiclib",
        "run",
        str(path / "logs"),
        *["--set", f"model.form={form}"] * (form != "own-taste"),
    ]
    print(f"  {shlex.join(command + ['-w', workspace] * (workspace != WORKSPACE))}")


def _settings(config: Path | None, pairs: list[str] | None) -> Settings:
    from topiclib.configure import configure

    return configure(config, pairs or ())


def _opened(workspace: str, settings: Settings, keeps_log: bool = True) -> AbstractContextManager[Context]:
    from topiclib.pipeline.context import opened

    return opened(workspace, settings, keeps_log)


def _execute(command: str, workspace: str, settings: Settings, **arguments: Any) -> None:
    from topiclib.pipeline import commands

    with _opened(workspace, settings) as context:
        getattr(commands, command)(context, _show, **arguments)


def _show(text: str) -> None:
    print(text, flush=True)


def _day(text: str | None) -> dt.date | None:
    try:
        return None if text is None else dt.date.fromisoformat(re.split("[T ]", text.strip())[0])
    except ValueError:
        raise InputError(f"--day takes a date such as 2025-03-01, not {text!r}") from None


def _write(batches: Iterator[pa.RecordBatch], output: Path | None) -> None:
    from topiclib.progress import Stages
    from topiclib.storage.export import to_csv, to_path, writer_for
    from topiclib.summaries import counted

    if output is None:
        to_csv(batches, sys.stdout.buffer)
        return
    writer_for(output)
    first = [next(batches)]  # any start-up reports its own progress
    with Stages().stage("write", f"Writing {output}"):
        rows = to_path(chain(first, batches), output)
    print(f"Wrote {counted(rows, 'row')} to {output}.")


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
