"""The commands that ask the model about users and pages. Each calls the estimator's method of its name."""

import csv
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import typer

from topiclib.cli.options import (
    DEFAULT_WORKSPACE,
    Config,
    Output,
    Overrides,
    Workspace,
    parse_optional_date,
)
from topiclib.cli.running import run_in_workspace, write_rows
from topiclib.core.errors import InputError

if TYPE_CHECKING:
    from topiclib.pipeline.context import Context


class Question(NamedTuple):
    """What a command's flags ask of the method.

    Attributes:
        arguments: The method's, by name.
        on_driver: Whether the answer needs no pass over the users, so that Spark need not start.
        if_none: What to say if the answer has no row.
        method: Its name, if that is not the command's.
    """

    arguments: dict[str, Any]
    on_driver: bool = False
    if_none: str = ""
    method: str = ""


Parser = TypeVar("Parser", bound=Callable[..., Question])

COMMANDS: list[Callable[..., None]] = []


def command(parse: Parser) -> Parser:
    """Adds a command with the name, help and flags of `parse`, and the options that all answers share."""

    def run(
        *,
        output: Output = None,
        workspace: Workspace = DEFAULT_WORKSPACE,
        config: Config = None,
        overrides: Overrides = None,
        **flags: Any,
    ) -> None:
        from topiclib.pipeline.answering import answer

        question = parse(**flags)

        def work(context: "Context") -> None:
            batches = answer(
                context,
                question.method or parse.__name__,
                question.arguments,
                question.on_driver,
                question.if_none,
            )
            write_rows(batches, output)

        run_in_workspace(work, workspace, config, overrides)

    # Typer reads a command's flags from its signature and its annotations.
    *shared_options, _ = inspect.signature(run).parameters.values()
    parameters = [*inspect.signature(parse).parameters.values(), *shared_options]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__name__ = parse.__name__
    run.__doc__ = parse.__doc__
    COMMANDS.append(run)
    return parse


Top = Annotated[int, typer.Option("--top", "-n", min=1, help="How many for each.")]
Navigation = Annotated[bool, typer.Option("--navigation", help="List navigation pages too.")]
Day = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="By default, the day after the model's last.")
]


@command
def profiles(day: Day = None) -> Question:
    """List each user's mix on a day, from their earlier views alone."""
    return Question({"day": parse_optional_date(day)})


@command
def audience(
    topic: Annotated[str, typer.Argument(metavar="TOPIC", help="Its id, label or name.")],
    rising: Annotated[bool, typer.Option("--rising", help="Go by the rise over the last 30 days.")] = False,
    active_within: Annotated[
        str, typer.Option(metavar="DAYS", help="Since the last visit, or `all`.")
    ] = "30",
    top: Annotated[
        int | None, typer.Option("--top", "-n", min=1, help="By default, all who stand out.")
    ] = None,
    by: Annotated[
        str,
        typer.Option(metavar="ORDER", help="`chance` of coming for the topic, or its `share` of their mix."),
    ] = "chance",
) -> Question:
    """List the recent visitors who care about a topic, best first."""
    return Question(
        {
            "topic": topic,
            "rising": rising,
            "active_within": _parse_days_or_all(active_within),
            "n": top,
            "by": by.lower(),
        },
        if_none="Nobody has risen beyond chance. A rise needs three active days before it, and three after."
        if rising
        else "No recent visitor stands out. "
        "--top lists weaker interests too, and --active-within older visits.",
    )


def _parse_days_or_all(text: str) -> int | None:
    if text == "all":
        return None
    with suppress(ValueError):
        days = int(text)
        if days >= 1:
            return days
    raise InputError(f"--active-within takes a number of days, 1 or more, or `all`, not {text!r}")


@command
def sources(
    min_users: Annotated[int, typer.Option(min=1, help="A source with fewer users loses its name.")] = 1,
) -> Question:
    """List the channels and hosts that bring each interest."""
    return Question({"min_users": min_users})


@command
def channel_trends(
    by: Annotated[str, typer.Option(metavar="PERIOD", help="A window, such as week or month.")] = "day",
) -> Question:
    """List each interest's visits over time, by channel."""
    return Question({"by": by.lower()})


@command
def goals(
    pages: Annotated[
        list[str] | None,
        typer.Option("--page", "--pages", metavar="PATTERN", help="By default, goals.pages."),
    ] = None,
    events: Annotated[
        list[str] | None,
        typer.Option("--event", "--events", metavar="NAME", help="By default, goals.events."),
    ] = None,
) -> Question:
    """List how often each interest leads to a goal. With none set, suggest some."""
    return Question({"pages": pages or None, "events": events or None})


@command
def next_pages(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A table of visit, page and perhaps user.")],
    top: Top = 10,
    navigation: Navigation = False,
) -> Question:
    """List the likeliest next pages of visits in progress."""
    from topiclib.pipeline.answering import VisitsArgument

    return Question({"visits": VisitsArgument(file), "n": top, "navigation": navigation}, on_driver=True)


@command
def moves(days: Annotated[int, typer.Option(min=1, help="How far back to look.")] = 30) -> Question:
    """List the users whose interests have changed, from what to what."""
    if_none = "Nobody changed beyond chance. A change needs three active days before it, and three after."
    return Question({"days": days}, if_none=if_none)


@command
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
    navigation: Navigation = False,
    pages: Annotated[
        str | None, typer.Option(metavar="A,B", help="The pages that one visit has opened so far, in order.")
    ] = None,
) -> Question:
    """List the likeliest next pages for each user, or for a visit in progress."""
    if pages is not None:
        if day or include or exclude or not seen or len(users or ()) > 1:
            raise InputError("--pages goes only with --top, --navigation and one --user")
        return _visit_in_progress(pages, users[0] if users else None, top, navigation)
    arguments = {
        "n": top,
        "seen": seen,
        "day": parse_optional_date(day),
        "include": include,
        "exclude": exclude,
        "navigation": navigation,
    }
    return Question(arguments | {"users": users or None}, on_driver=bool(users))


def _visit_in_progress(pages: str, user: str | None, top: int, navigation: bool) -> Question:
    import pandas as pd

    opened = list(filter(None, map(str.strip, next(csv.reader([pages], skipinitialspace=True), []))))
    if not opened:
        raise InputError("--pages needs at least one page")
    visits = pd.DataFrame({"visit": 1, "page": opened} | ({"user": user} if user else {}))
    return Question(
        {"visits": visits, "n": top, "navigation": navigation}, on_driver=True, method="next_pages"
    )


@command
def segments(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A table of users' attributes.")],
    by: Annotated[str, typer.Option(metavar="COLUMN", help="Its column that names the segments.")],
) -> Question:
    """Compare the topics of groups of users."""
    from topiclib.pipeline.answering import FileArgument

    return Question({"attributes": FileArgument(file), "by": by})


@command
def page_topics(
    pages: Annotated[
        str | None, typer.Argument(metavar="[CATALOGUE]", help="A table of pages. By default, the model's.")
    ] = None,
) -> Question:
    """List each page's topics. One that the model lacks gets them from its text."""
    from topiclib.pipeline.answering import CatalogueArgument

    return Question({"pages": CatalogueArgument(pages) if pages else None}, on_driver=True)


@command
def similar_pages(
    pages: Annotated[list[str] | None, typer.Argument(metavar="[PAGE...]", help="By default, all.")] = None,
    top: Top = 10,
) -> Question:
    """List the pages that are most like these."""
    return Question({"pages": pages or None, "n": top}, on_driver=bool(pages))


@command
def similar_users(users: Annotated[list[str], typer.Argument(metavar="USER...")], top: Top = 10) -> Question:
    """List the users who are most like these."""
    return Question({"users": users, "n": top})


@command
def examples(top: Top = 5) -> Question:
    """List each topic's most typical documents."""
    return Question({"n": top})


@command
def suggest_links(top: Top = 10) -> Question:
    """List the likeliest links that each user lacks, under the relational model."""
    return Question({"n": top})
