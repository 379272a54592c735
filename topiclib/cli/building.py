"""The commands that make data, counts and models."""

from typing import Annotated

import typer

from topiclib.cli.shared import (
    WORKSPACE,
    Config,
    Inputs,
    Pairs,
    Until,
    Workspace,
    day_of,
    execute,
    opened,
    say,
    settings_of,
)
from topiclib.core.errors import InputError
from topiclib.core.kinds import HOMES


def run(inputs: Inputs, workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None) -> None:
    """Ingest, fit, evaluate and report, all at once."""
    execute("fit", workspace, settings_of(config, pairs), inputs=inputs)


def ingest(
    inputs: Inputs,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how a sample would be read, and write nothing.")
    ] = False,
    again: Annotated[
        bool,
        typer.Option("--again", help="Read known files anew, with any days that were removed or dropped."),
    ] = False,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Add logs, event tables or dated text to the workspace's counts."""
    from topiclib.pipeline import ingesting

    with opened(workspace, settings_of(config, pairs), keeps_log=not dry_run) as context:
        say(ingesting.preview(context, inputs) if dry_run else ingesting.ingest(context, inputs, again))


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
    execute("fit", workspace, settings_of(config, pairs), until=day_of(day), unless_past=unless_past)


def update(
    day: Until = None,
    or_fit: Annotated[bool, typer.Option("--or-fit", help="Fit a model, if there is none yet.")] = False,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Advance the current model over the days ingested since."""
    execute("update", workspace, settings_of(config, pairs), until=day_of(day), or_fit=or_fit)


def evaluate(workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None) -> None:
    """Score the model beside baselines, and against any labels."""
    execute("evaluate", workspace, settings_of(config, pairs))


def compare(
    kinds: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KIND...]",
            help=f"Any of {', '.join(HOMES)}. By default, all that have the tables they need.",
        ),
    ] = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Evaluate several kinds of model on the same views."""
    names = " ".join(kinds or ()).replace(",", " ").lower().split()
    if unknown := [name for name in names if name not in HOMES]:
        raise InputError(f"there is no kind {unknown[0]!r}; the kinds are {', '.join(HOMES)}")
    execute("evaluate", workspace, settings_of(config, pairs), kinds=list(dict.fromkeys(names)))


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

    from topiclib.files.folder import local_path
    from topiclib.pipeline.progress import Stages
    from topiclib.simulation import site

    form = settings_of(config, [*(pairs or ()), f"model.form={form}"] if form else pairs).model.form
    path = local_path(folder or f"{workspace}/simulated")
    with Stages().stage("simulate", "Simulating") as update:
        lines = site.write_site(path, users, days, seed, form, lambda day: update(f"day {day} of {days}"))
    print(
        f"Wrote {lines:,} log lines to {path / 'logs'}, and the truth to {path / 'truth'}. To find it again:"
    )
    command = ["topiclib", "run", str(path / "logs")]
    if form != "own-taste":
        command += ["--set", f"model.form={form}"]
    if workspace != WORKSPACE:
        command += ["-w", workspace]
    print(f"  {shlex.join(command)}")
