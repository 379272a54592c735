"""The few lines that a command prints when it is done."""

import datetime as dt
from collections.abc import Sequence
from typing import Any

import numpy as np

from topiclib.engines import Table
from topiclib.fitted.saved import Fitted, Record
from topiclib.inference.topic_count import MANY
from topiclib.models.drift.shuffle import ShuffleTest
from topiclib.report import findings, terminal
from topiclib.report.topics import Topics
from topiclib.settings.windows import noun_of
from topiclib.text.formatting import counted
from topiclib.text.nouns import Nouns

TOP_PAGES = 5
SHOWN_DAYS = 7


def fitted(model: Fitted, nouns: Nouns, choices: Sequence[str]) -> str:
    record, topics = model.record, Topics(model)
    size, iterations = record.corpus, counted(len(record.objectives), "iteration")
    nouns = nouns.among(size["users"], size["documents"])
    views, users = counted(size["views"], nouns.view), counted(size["users"], nouns.user)
    of_pages, pruned = f"{views} of {counted(size['pages'], 'page')} by {users}", "of pruned pages"
    if nouns.is_text:
        of_pages, pruned = (
            f"{users} with {views}, {size['pages']:,} of them different",
            "for being too rare or too common",
        )
    lines = [f"Fitted the {record.kind} model to {of_pages}.", *choices]
    if size["pruned_views"]:
        lines.append(f"It leaves out {counted(size['pruned_views'], nouns.view)} {pruned} (vocabulary.*).")
    lines += _side_table(record)
    if record.topic_curve:
        most, chosen = max(record.topic_curve), len(record.topic_shares)
        tried = f"{min(record.topic_curve)} to {most}"
        lines.append(f"Held-out prediction chose {counted(chosen, 'topic')}, of {tried} that were tried.")
        if chosen == most >= MANY:
            lines.append(
                "That is the most that it can try here. The data may support more: set model.topics."
            )
    elif record.arguments["n_topics"] == "auto":
        lines.append("There is too little data to choose the number of topics: set model.topics.")
    lines.append(
        f"It converged in {iterations}." if record.converged else f"It did not converge in {iterations}."
    )
    lines += filter(
        None, [findings.too_many_topics(record), findings.too_little_content(topics, nouns), matched(record)]
    )
    if verdict := ShuffleTest.of(record.learned):
        lines += [_habits(record.learned), str(verdict)]
    windows = record.learned.get("window_starts", [])
    if windows:
        lines.append(_movement(model.table("changes"), windows, noun_of(record.learned["window"]), nouns))
    lines.append(terminal.topics(topics, nouns, TOP_PAGES))
    if "effects" in record.tables:
        lines += ["", terminal.effects(model.table("effects").arrow(), topics, findings.of_outcomes(record))]
    return "\n".join(lines)


def matched(record: Record) -> str:
    if not (match := record.match):
        return ""
    kept = match.similarities.values()
    text = "No topic keeps its id."
    if kept:
        similarity = f"{min(kept):.2f} to {max(kept):.2f}"
        text = f"Topics that keep their ids: {len(kept)}, with a similarity of {similarity}."
    for name, ids in (("New", match.new), ("Vanished", match.vanished)):
        if ids:
            text += f" {name}: {', '.join(map(str, ids))}."
    return text


def updated(model: Fitted, days: Sequence[dt.date]) -> str:
    rows = [row for row in model.table("updates").arrow().to_pylist() if row["day"] in days]
    lines = [f"The {model.record.kind} model has now seen the days up to {model.record.last_day}."]
    if not rows:
        return lines[0]
    lines += [
        "Each day was first forecast by the model of the day before. A lower perplexity is better.",
        f"  {'day':<10}  {'views':>11}  perplexity  by popularity  unknown pages  new pages  new users",
    ]
    if len(rows) > SHOWN_DAYS:
        lines.append(f"  ... {counted(len(rows) - SHOWN_DAYS, 'earlier day')}")
    for row in rows[-SHOWN_DAYS:]:
        own, plain = (
            f"{row[name]:,.1f}" if row[name] else "-" for name in ("perplexity", "popularity_perplexity")
        )
        lines.append(
            f"  {row['day']}  {row['views']:>11,}  {own:>10}  {plain:>13}  {row['unknown_share']:>13.1%}"
            f"  {row['new_pages']:>9,}  {row['new_users']:>9,}"
        )
    if (verdict := ShuffleTest.of(model.record.learned)) and verdict.absent:
        lines.append(f"As of the fit: {verdict}")
    return "\n".join([*lines, f"A refit is {refit_advice(model)}."])


def refit_advice(model: Fitted) -> str:
    return f"due: {reason}" if (reason := model.refit_reason) else "not due"


def _side_table(record: Record) -> list[str]:
    if not (counts := record.side_rows):
        return []
    noun = "link" if "links" in record.learned else "outcome"
    text = (
        f"Of {counted(counts['rows'], 'row')} of {noun}s, {counts['unmatched']:,} match no user, "
        f"and {counts['incomplete']:,} have an empty cell."
    )
    if noun == "link":
        return [text, findings.of_links(record)]
    users = counted(record.learned["outcome"]["users"], "user")
    if not counts["day"]:
        return [text, f"It learns from {users} and all of their views, as no outcome has a day."]
    return [
        text,
        f"It learns from the {users} with views before their outcome's day, and from those views alone.",
    ]


def _habits(learned: dict[str, Any]) -> str:
    """What the drift model found beside drift."""
    whim, swing = learned["whim"], np.median(learned["trend"]["swing"])
    trend = f"a site trend that moves a typical topic by a factor of {np.exp(swing):.1f}"
    return (
        f"Apart from lasting change, it found whims that make {whim / (1 + whim):.0%} of a day's mix, "
        f"{trend if learned['trend']['days'] else 'no site trend'}, "
        f"and repeats of a page that are worth {learned['repeat_worth']:.0%} of a view."
    )


def _movement(changes: Table, windows: list[str], period: str, nouns: Nouns) -> str:
    if len(windows) == 1:
        return f"All {nouns.view}s lie within one {period}, so its topics hold still."
    span = counted(len(windows), period)
    if not len(changes.arrow()):
        return f"Over {span}, no {nouns.page} clearly rose or fell within a topic."
    return (
        f"Its topics move over {span}, and are shown as their average.\n"
        f"`topiclib export changes` lists the {nouns.page}s that rose and fell."
    )
