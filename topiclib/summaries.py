"""The few lines that a command prints when it is done."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict

import pyarrow.compute as pc

from topiclib import parquet
from topiclib.files import Folder
from topiclib.models import saved

TOP_PAGES = 5
PAGE_CHARACTERS = 90


def fitted(model: Folder) -> str:
    record, tables = saved.read_record(model), saved.tables_folder(model)
    size, iterations = record.corpus, counted(len(record.objectives), "iteration")
    views, pages, users = (counted(size[f"{noun}s"], noun) for noun in ("view", "page", "user"))
    lines = [f"Fitted the {record.kind} model to {views} of {pages} by {users}."]
    if size["pruned_views"]:
        lines.append(f"It leaves out {counted(size['pruned_views'], 'view')} of pruned pages (vocabulary.*).")
    if record.topic_curve:
        tried = f"{min(record.topic_curve)} to {max(record.topic_curve)}"
        lines.append(
            f"Held-out prediction chose {len(record.topic_shares)} topics, of {tried} that were tried."
        )
    elif record.arguments["n_topics"] == "auto":
        lines.append("There is too little data to choose the number of topics: set model.topics.")
    lines.append(
        f"It converged in {iterations}." if record.converged else f"It did not converge in {iterations}."
    )
    windows = record.learned.get("window_starts", [])
    if windows:
        lines.append(_movement(tables / "changes", windows, record.learned["window"]))
    value, whole, spec = "probability", "views", "6.1%"
    if "trends" not in record.tables:
        value, whole, spec = "loading", "the variance", "6.3f"
        lines.append("It has no probabilities: pages are shown with their loadings.")
    top = _top_pages(tables / "topics", value, dt.date.fromisoformat(windows[-1]) if windows else None)
    for row in sorted(parquet.read(tables / "labels").to_pylist(), key=lambda row: row["topic"]):
        lines += ["", f"Topic {row['topic']}, {row['share']:.1%} of {whole}: {printable(row['label'])}"]
        lines += [f"  {number:{spec}}  {printable(page)}" for number, page in top[row["topic"]]]
    return "\n".join(lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Visitors choose what pages are called, so control characters must not reach a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _movement(changes: Folder, windows: list[str], period: str) -> str:
    if len(windows) == 1:
        return f"All views lie within one {period}, so its topics hold still."
    span = counted(len(windows), period)
    if not any(len(batch) for batch in parquet.batches(changes)):
        return f"Over {span}, no page clearly rose or fell within a topic."
    return (
        f"Its topics move over {span}, and are shown for the one from {windows[-1]}.\n"
        "`topiclib export changes` lists the pages that rose and fell."
    )


def _top_pages(topics: Folder, value: str, window: dt.date | None) -> dict[int, list[tuple[float, str]]]:
    top: dict[int, list[tuple[float, str]]] = defaultdict(list)
    for batch in parquet.batches(topics):
        batch = batch.filter(pc.field("window") == window) if window else batch
        rows = (
            batch.select(["topic", "page", value])
            .to_pandas()
            .sort_values(value, ascending=False, kind="stable")
        )
        for topic, page, number in rows.groupby("topic").head(TOP_PAGES).itertuples(index=False):
            top[topic].append(
                (number, page if len(page) <= PAGE_CHARACTERS else f"{page[:PAGE_CHARACTERS]}…")
            )
    return {topic: sorted(pages, key=lambda pair: -pair[0])[:TOP_PAGES] for topic, pages in top.items()}
