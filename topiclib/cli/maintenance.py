"""The commands that look after a workspace."""

from typing import TYPE_CHECKING, Annotated

import typer

from topiclib.cli.options import (
    DEFAULT_WORKSPACE,
    Config,
    Overrides,
    Workspace,
    parse_date,
)
from topiclib.cli.running import run_in_workspace, say

if TYPE_CHECKING:
    from topiclib.pipeline.context import Context


def label(
    topic: Annotated[int, typer.Argument(metavar="ID", help="The topic's id.")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help='Its name, or "" to take a name away.')],
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Give a topic a name, which it keeps through updates and refits."""
    from topiclib.pipeline import labelling

    def work(context: "Context") -> None:
        say(labelling.label(context, topic, text))

    run_in_workspace(work, workspace, config, overrides)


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
    in_mlflow: Annotated[
        bool, typer.Option("--in-mlflow", help="Erase them from a tracking server's runs and models too.")
    ] = False,
    gone: Annotated[
        list[str] | None,
        typer.Option(metavar="PLACE", help="A published folder or tracking store that is deleted for good."),
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Erase users from every table and model, and from published tables and MLflow's runs."""
    from topiclib.pipeline import forgetting

    names = [*filter(None, users or ()), *filter(None, map(str.strip, file or ()))]

    def work(context: "Context") -> None:
        forgetting.forget(context, names, in_mlflow, gone or [], say)

    run_in_workspace(work, workspace, config, overrides, keeps_log=False)


def remove(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE...]", help="Paths, names or source ids, as in `export ingest`."),
    ] = None,
    days: Annotated[
        list[str] | None,
        typer.Option(
            "--day", metavar="YYYY-MM-DD", help="A day to take out: of these files, or else of all."
        ),
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Take a bad file or day out of the counts and the model."""
    dates = [parse_date(day) for day in days or ()]

    def work(context: "Context") -> None:
        from topiclib.pipeline import model_commands

        model_commands.remove(context, say, files or [], dates)

    run_in_workspace(work, workspace, config, overrides, logs_to_mlflow=True)


def log(workspace: Workspace = DEFAULT_WORKSPACE, config: Config = None, overrides: Overrides = None) -> None:
    """Log the runs that MLflow missed while it was down."""
    from topiclib.pipeline import model_commands

    def work(context: "Context") -> None:
        model_commands.log(context, say)

    run_in_workspace(work, workspace, config, overrides)
