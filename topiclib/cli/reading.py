"""The commands that show what a workspace holds."""

from typing import Annotated

import typer

from topiclib.cli.shared import (
    WORKSPACE,
    Config,
    Output,
    Pairs,
    Workspace,
    opened,
    say,
    settings_of,
    write,
)


def report(workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None) -> None:
    """Write the workspace's report.html, and add it to MLflow."""
    from topiclib.pipeline import reporting

    with opened(workspace, settings_of(config, pairs), keeps_log=False) as context:
        say(reporting.report(context))


def show(
    user: Annotated[
        str | None,
        typer.Option("--user", metavar="USER", help="As in the tables, or what a pseudonym stands for."),
    ] = None,
    top: Annotated[int, typer.Option("--top", "-n", min=1, help="Pages for each topic.")] = 10,
    distinctive: Annotated[
        bool, typer.Option("--distinctive/--frequent", help="The order of a topic's pages.")
    ] = True,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Print the topics, or one user's path through them."""
    from topiclib.pipeline import reporting

    with opened(workspace, settings_of(config, pairs), keeps_log=False) as context:
        say(reporting.show(context, user, top, distinctive))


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
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Print a table as CSV, or write it to a file."""
    from topiclib.storage.export import table_batches
    from topiclib.storage.workspace import Snapshot

    with opened(workspace, settings_of(config, pairs), keeps_log=False) as context:
        write(table_batches(Snapshot(context.folder), table.lower(), by and by.lower()), output)


def publish(
    to: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A folder or URI. By default, published/ in the workspace."),
    ] = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Write the tables as Delta tables, for dashboards and other tools."""
    from topiclib.pipeline import publishing

    with opened(workspace, settings_of(config, pairs)) as context:
        say(publishing.publish(context, to))


def status(workspace: Workspace = WORKSPACE, config: Config = None, pairs: Pairs = None) -> None:
    """Show the days held, their gaps, the current model and its run."""
    from topiclib.pipeline import upkeep

    with opened(workspace, settings_of(config, pairs), keeps_log=False) as context:
        say(upkeep.status(context))
