"""The commands that show, export or publish what a workspace holds."""

from typing import TYPE_CHECKING, Annotated

import typer

from topiclib.cli.options import (
    DEFAULT_WORKSPACE,
    Config,
    Output,
    Overrides,
    Workspace,
)
from topiclib.cli.running import run_in_workspace, say, write_rows

if TYPE_CHECKING:
    from topiclib.pipeline.context import Context


def report(
    workspace: Workspace = DEFAULT_WORKSPACE, config: Config = None, overrides: Overrides = None
) -> None:
    """Write the workspace's report.html, and add it to MLflow."""

    def work(context: "Context") -> None:
        from topiclib.pipeline import reporting

        say(reporting.report(context))

    run_in_workspace(work, workspace, config, overrides, keeps_log=False, logs_to_mlflow=True)


def show(
    user: Annotated[
        str | None,
        typer.Option("--user", metavar="USER", help="As in the tables, or what a pseudonym stands for."),
    ] = None,
    top: Annotated[int, typer.Option("--top", "-n", min=1, help="Pages for each topic.")] = 10,
    distinctive: Annotated[
        bool, typer.Option("--distinctive/--frequent", help="The order of a topic's pages.")
    ] = True,
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Print the topics, or one user's path through them."""
    from topiclib.pipeline import reporting

    def work(context: "Context") -> None:
        say(reporting.show(context, user, top, distinctive))

    run_in_workspace(work, workspace, config, overrides, keeps_log=False)


def export(
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE",
            help="Such as counts, topics, trends, mixes or users. A wrong name lists them all.",
        ),
    ],
    output: Output = None,
    by: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="For trends: a window, such as week or decade.")
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Print a table as CSV, or write it to a file."""
    from topiclib.storage.export import table_batches
    from topiclib.storage.workspace import Snapshot

    def work(context: "Context") -> None:
        write_rows(table_batches(Snapshot(context.folder), table.lower(), by and by.lower()), output)

    run_in_workspace(work, workspace, config, overrides, keeps_log=False)


def publish(
    to: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A folder or URI. By default, published/ in the workspace."),
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Write the tables as Delta tables, for dashboards and other tools."""
    from topiclib.pipeline import publishing

    def work(context: "Context") -> None:
        say(publishing.publish(context, to))

    run_in_workspace(work, workspace, config, overrides)


def status(
    workspace: Workspace = DEFAULT_WORKSPACE, config: Config = None, overrides: Overrides = None
) -> None:
    """Show the days held, their gaps, the current model and its run."""
    from topiclib.pipeline import status

    def work(context: "Context") -> None:
        say(status.status(context))

    run_in_workspace(work, workspace, config, overrides, keeps_log=False)
