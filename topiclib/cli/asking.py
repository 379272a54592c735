"""The commands that ask the model about users and pages."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from topiclib.cli.shared import (
    WORKSPACE,
    Config,
    Output,
    Pairs,
    Workspace,
    day_of,
    opened,
    settings_of,
    write,
)

Top = Annotated[int, typer.Option("--top", "-n", min=1, help="How many for each.")]
Day = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="By default, the day after the model's last.")
]


def profiles(
    day: Day = None,
    output: Output = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """List each user's mix on a day, from their earlier views alone."""
    _ask(workspace, settings_of(config, pairs), output, lambda model: model.profiles(day_of(day)))


def audience(
    topic: Annotated[str, typer.Argument(metavar="TOPIC", help="Its id or its label.")],
    rising: Annotated[bool, typer.Option("--rising", help="Go by the rise over the last 30 days.")] = False,
    active_within: Annotated[int, typer.Option(metavar="DAYS", min=1, help="Since the last visit.")] = 30,
    top: Annotated[
        int | None, typer.Option("--top", "-n", min=1, help="By default, all who stand out.")
    ] = None,
    output: Output = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """List the recent visitors who care about a topic, best first."""
    _ask(
        workspace,
        settings_of(config, pairs),
        output,
        lambda model: model.audience(topic, rising, active_within, top),
        "No recent visitor stands out. --top lists weaker interests too, and --active-within older visits.",
    )


def moves(
    days: Annotated[int, typer.Option(min=1, help="How far back to look.")] = 30,
    output: Output = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """List the users whose interests have changed, from what to what."""
    if_none = "Nobody changed beyond chance. A change needs three active days before it, and three after."
    _ask(workspace, settings_of(config, pairs), output, lambda model: model.moves(days), if_none)


def similar_pages(
    pages: Annotated[list[str] | None, typer.Argument(metavar="[PAGE...]", help="By default, all.")] = None,
    top: Top = 10,
    output: Output = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """List the pages that are most like these."""
    _ask(workspace, settings_of(config, pairs), output, lambda model: model.similar_pages(pages or (), top))


def similar_users(
    users: Annotated[list[str], typer.Argument(metavar="USER...")],
    top: Top = 10,
    output: Output = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """List the users who are most like these."""
    _ask(workspace, settings_of(config, pairs), output, lambda model: model.similar_users(users, top))


def examples(
    top: Top = 5,
    output: Output = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """List each topic's most typical documents."""
    _ask(workspace, settings_of(config, pairs), output, lambda model: model.examples(top))


def segments(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A table of users' attributes.")],
    by: Annotated[str, typer.Option(metavar="COLUMN", help="Its column that names the segments.")],
    output: Output = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Compare the topics of groups of users."""
    _ask(workspace, settings_of(config, pairs), output, lambda model: model.segments(file, by))


def suggest_links(
    top: Top = 10,
    output: Output = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """List the likeliest links that each user lacks, under the relational model."""
    _ask(workspace, settings_of(config, pairs), output, lambda model: model.suggest_links(top))


def recommend(
    top: Top = 10,
    seen: Annotated[
        bool, typer.Option("--seen/--unseen", help="With or without pages already opened.")
    ] = True,
    day: Day = None,
    users: Annotated[
        list[str] | None, typer.Option("--user", metavar="USER", help="Only this user. Repeatable.")
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Only such names or titles.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="No such names or titles.")
    ] = None,
    output: Output = None,
    workspace: Workspace = WORKSPACE,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """List the likeliest next pages for each user."""
    _ask(
        workspace,
        settings_of(config, pairs),
        output,
        lambda model: model.recommend(top, seen, day_of(day), include or (), exclude or (), users or ()),
    )


def _ask(
    workspace: str, settings: Any, output: Path | None, question: Callable[[Any], Any], if_none: str = ""
) -> None:
    from topiclib.pipeline.answering import answer

    with opened(workspace, settings) as context:
        write(answer(context, question, if_none), output)
