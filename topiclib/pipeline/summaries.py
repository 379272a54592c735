"""The few lines that a command prints when it is done."""

import datetime as dt
from collections.abc import Collection, Sequence

from topiclib.core.formatting import pluralize, printable
from topiclib.core.nouns import Nouns
from topiclib.core.settings.encoders import NO_TEXT
from topiclib.fitted.saved import Fitted, Record
from topiclib.fitted.summary import summary_of
from topiclib.inference.topic_count import MANY_TOPICS
from topiclib.report import terminal, trust
from topiclib.report.topics import Topics

TOP_PAGES = 5
SHOWN_DAYS = 7


def fit_summary(model: Fitted, nouns: Nouns, choices: Sequence[str]) -> str:
    """What `fit` prints. `choices` are sentences on the settings that were chosen from the data."""
    record = model.record
    summary = summary_of(model)
    topics = Topics(model)
    nouns = nouns.for_corpus(record.corpus["users"], record.corpus["documents"])
    iterations = pluralize(len(record.objectives), "iteration")
    remarks = [
        trust.too_many_topics(record),
        trust.too_little_content(topics, nouns),
        topic_matches(record),
    ]
    lines = [
        f"Fitted the {record.kind} model to {_size(record, nouns)}.",
        *choices,
        *_pruning(record, nouns),
        *summary.input_lines(),
        *_reading(record),
        *_topic_count(record),
        f"It converged in {iterations}." if record.converged else f"It did not converge in {iterations}.",
        *filter(None, remarks),
        *summary.fit_lines(nouns),
        terminal.format_topics(topics, nouns, TOP_PAGES),
    ]
    if effects := summary.effects:
        lines += ["", terminal.format_effects(effects.rows, topics, effects.caption)]
    return "\n".join(lines)


def topic_matches(record: Record) -> str:
    """Which topics kept their ids from the model before, if there was one."""
    match = record.match
    if not match:
        return ""
    similarities = match.similarities.values()
    text = "No topic keeps its id."
    if similarities:
        similarity = f"{min(similarities):.2f} to {max(similarities):.2f}"
        text = f"Topics that keep their ids: {len(similarities)}, with a similarity of {similarity}."
    for name, ids in (("New", match.new), ("Vanished", match.vanished)):
        if ids:
            text += f" {name}: {', '.join(map(str, ids))}."
    return text


def update_summary(model: Fitted, days: Sequence[dt.date]) -> str:
    """What `update` prints: the scores of these days, and whether a refit is due."""
    rows = [row for row in model.table("updates").arrow().to_pylist() if row["day"] in days]
    lines = [f"The {model.record.kind} model has now seen the days up to {model.record.last_day}."]
    if not rows:
        return lines[0]
    lines += [
        "Each day was first forecast by the model of the day before. A lower perplexity is better.",
        f"  {'day':<10}  {'views':>11}  perplexity  by popularity  unknown pages  new pages  new users",
    ]
    if len(rows) > SHOWN_DAYS:
        lines.append(f"  ... {pluralize(len(rows) - SHOWN_DAYS, 'earlier day')}")
    for row in rows[-SHOWN_DAYS:]:
        perplexity = _perplexity_cell(row["perplexity"])
        baseline = _perplexity_cell(row["popularity_perplexity"])
        lines.append(
            f"  {row['day']}  {row['views']:>11,}  {perplexity:>10}  {baseline:>13}"
            f"  {row['unknown_share']:>13.1%}  {row['new_pages']:>9,}  {row['new_users']:>9,}"
        )
    lines += summary_of(model).update_lines()
    return "\n".join([*lines, f"A refit is {refit_advice(model)}."])


def refit_advice(model: Fitted) -> str:
    reason = model.refit_reason
    return f"due: {reason}" if reason else "not due"


def day_range(days: Collection[dt.date]) -> str:
    """The first day to the last, or the only one."""
    first = min(days)
    last = max(days)
    return str(first) if first == last else f"{first} to {last}"


def _perplexity_cell(perplexity: float | None) -> str:
    return f"{perplexity:,.1f}" if perplexity else "-"


def _size(record: Record, nouns: Nouns) -> str:
    views = pluralize(record.corpus["views"], nouns.view)
    users = pluralize(record.corpus["users"], nouns.user)
    n_pages = record.corpus["pages"]
    if nouns.is_text:
        return f"{users} with {views}, {n_pages:,} of them different"
    return f"{views} of {pluralize(n_pages, 'page')} by {users}"


def _pruning(record: Record, nouns: Nouns) -> list[str]:
    views = record.corpus["pruned_views"]
    if not views:
        return []
    reason = "for being too rare or too common" if nouns.is_text else "of pruned pages"
    return [f"It leaves out {pluralize(views, nouns.view)} {reason} (vocabulary.*)."]


def _reading(record: Record) -> list[str]:
    """What became of the pages' text."""
    reading = record.reading
    if not reading or reading.encoder == NO_TEXT:
        return []
    if not reading.strength:
        return ["The pages' names do not tell which are read together, so the topics ignore them."]
    how = f"with {printable(reading.encoder)}" if reading.has_vectors else "by their words"
    return [f"It read the pages {how}. A page's text counts as much as {reading.strength:g} co-visits."]


def _topic_count(record: Record) -> list[str]:
    """How the number of topics was chosen, unless it was given."""
    if not record.topic_curve:
        if record.arguments["n_topics"] == "auto":
            return ["There is too little data to choose the number of topics: set model.topics."]
        return []
    chosen = len(record.topic_shares)
    largest = max(record.topic_curve)
    tried = f"{min(record.topic_curve)} to {largest}"
    lines = [f"It chose {pluralize(chosen, 'topic')}, after trying {tried} on held-out views."]
    if chosen == largest >= MANY_TOPICS:
        lines.append("That is the most that it can try here. The data may support more: set model.topics.")
    return lines
