"""The commands that make counts and models, and simulated logs to try them on."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from topiclib.cli.options import (
    DEFAULT_WORKSPACE,
    Config,
    Inputs,
    Overrides,
    Until,
    Workspace,
    load_settings,
    parse_optional_date,
)
from topiclib.cli.running import run_in_workspace, say
from topiclib.core.errors import InputError
from topiclib.core.kinds import ESTIMATORS

if TYPE_CHECKING:
    from topiclib.pipeline.context import Context


def run(
    inputs: Inputs,
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose", "-v", help="Also print every line's fate, the topics' pages and the scores."
        ),
    ] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Ingest, fit, evaluate and report, all at once."""

    def work(context: "Context") -> None:
        from topiclib.pipeline import model_commands

        model_commands.fit(context, say, inputs=inputs, verbose=verbose)

    run_in_workspace(work, workspace, config, overrides, logs_to_mlflow=True)


def ingest(
    inputs: Inputs,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how a sample would be read, and write nothing.")
    ] = False,
    again: Annotated[
        bool,
        typer.Option("--again", help="Read known files anew, with any days that were removed or dropped."),
    ] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Add logs, event tables or dated text to the workspace's counts."""
    from topiclib.pipeline import ingesting

    def work(context: "Context") -> None:
        say(ingesting.preview(context, inputs) if dry_run else ingesting.ingest(context, inputs, again))

    run_in_workspace(work, workspace, config, overrides, keeps_log=not dry_run)


def fit(
    day: Until = None,
    unless_past: Annotated[
        bool, typer.Option("--unless-past", help="Do nothing if the model is past --day already.")
    ] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Fit a model, make it the current one, and log it to MLflow."""
    until = parse_optional_date(day)

    def work(context: "Context") -> None:
        from topiclib.pipeline import model_commands

        model_commands.fit(context, say, until, unless_past=unless_past)

    run_in_workspace(work, workspace, config, overrides, logs_to_mlflow=True)


def update(
    day: Until = None,
    or_fit: Annotated[bool, typer.Option("--or-fit", help="Fit a model, if there is none yet.")] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Advance the current model over the days ingested since."""
    until = parse_optional_date(day)

    def work(context: "Context") -> None:
        from topiclib.pipeline import model_commands

        model_commands.update(context, say, until, or_fit)

    run_in_workspace(work, workspace, config, overrides, logs_to_mlflow=True)


def evaluate(
    workspace: Workspace = DEFAULT_WORKSPACE, config: Config = None, overrides: Overrides = None
) -> None:
    """Score the model beside baselines, and against any labels."""

    def work(context: "Context") -> None:
        from topiclib.pipeline import model_commands

        model_commands.evaluate(context, say)

    run_in_workspace(work, workspace, config, overrides, logs_to_mlflow=True)


def compare(
    kinds: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KIND...]",
            help=f"Any of {', '.join(ESTIMATORS)}. By default, all that have the tables they need.",
        ),
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Evaluate several kinds of model on the same views."""
    names = " ".join(kinds or ()).replace(",", " ").lower().split()
    if unknown := [name for name in names if name not in ESTIMATORS]:
        raise InputError(f"there is no kind {unknown[0]!r}; the kinds are {', '.join(ESTIMATORS)}")

    def work(context: "Context") -> None:
        from topiclib.pipeline import model_commands

        model_commands.compare(context, say, list(dict.fromkeys(names)))

    run_in_workspace(work, workspace, config, overrides, logs_to_mlflow=True)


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
    disguises: Annotated[
        bool, typer.Option("--disguises", help="Add robots that pose as browsers, and readers behind caches.")
    ] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Write a made-up site's logs, and the truth behind them."""
    from topiclib.files.folder import local_path
    from topiclib.pipeline.progress import Stages
    from topiclib.simulation import site

    if form:
        overrides = [*(overrides or ()), f"model.form={form}"]
    form = load_settings(config, overrides).model.form
    path = local_path(folder or f"{workspace}/simulated")
    with Stages().stage("simulate", "Simulating") as update:
        lines = site.write_site(
            path, users, days, seed, form, disguises, lambda day: update(f"day {day} of {days}")
        )
    print(
        f"Wrote {lines:,} log lines to {path / 'logs'}, and the truth to {path / 'truth'}. To find it again:"
    )
    command = ["topiclib", "run", str(path / "logs")]
    if form != "own-taste":
        command += ["--set", f"model.form={form}"]
    if workspace != DEFAULT_WORKSPACE:
        command += ["-w", workspace]
    print(f"  {shlex.join(command)}")
