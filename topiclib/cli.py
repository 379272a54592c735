"""The command line. Imports wait until a command needs them, so that --help is quick."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from topiclib import __version__
from topiclib.errors import InputError, TopiclibError

if TYPE_CHECKING:
    import pyarrow as pa

    from topiclib.settings import Settings
    from topiclib.storage.workspace import Snapshot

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
    str, typer.Option("--workspace", "-w", metavar="DIR", help="Where everything is stored.")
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
    settings = _settings(config, pairs)
    _execute(workspace, settings, inputs, fit=True, evaluate=settings.evaluate.in_run)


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
    settings = _settings(config, pairs)
    if dry_run:
        from topiclib.ingest.preview import preview

        print(preview(inputs, _snapshot(workspace), settings))
    else:
        _execute(workspace, settings, inputs)


@app.command()
def fit(workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None) -> None:
    """Fit a model, make it the current one, and log it to MLflow."""
    _execute(workspace, _settings(config, pairs), fit=True)


@app.command()
def evaluate(workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None) -> None:
    """Score the model on the last days beside baselines, and against any labels."""
    _execute(workspace, _settings(config, pairs), evaluate=True)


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
    _execute(workspace, _settings(config, pairs), compare=list(dict.fromkeys(names)))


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
    from topiclib.recommending import Request, recommendations

    request = Request(top, seen, day, users or ())
    _write(recommendations(_snapshot(workspace), _settings(config, pairs), request), output)


@app.command()
def export(
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE",
            help="counts, hyperedges, ingest, rejects, document_labels, "
            "topics, labels, trends, changes, mixes, users or evaluation.",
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

    _settings(config, pairs)
    _write(table_batches(_snapshot(workspace), table.lower(), by and by.lower()), output)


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


def _snapshot(workspace: str) -> Snapshot:
    from topiclib.files import open_folder
    from topiclib.storage.workspace import Snapshot

    return Snapshot(open_folder(workspace))


def _execute(workspace: str, settings: Settings, inputs: Sequence[str] = (), **steps: Any) -> None:
    from topiclib.files import open_folder
    from topiclib.pipeline import execute

    execute(open_folder(workspace), settings, lambda text: print(text, flush=True), inputs=inputs, **steps)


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
