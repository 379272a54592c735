"""The few lines that a command prints when it is done."""

from __future__ import annotations

from collections import defaultdict

from topiclib import parquet
from topiclib.files import Folder
from topiclib.ingest.accounts import Ingested
from topiclib.models import saved
from topiclib.storage.manifest import Manifest

TOP_PAGES = 5
SHOWN_REJECTIONS = 5
PAGE_CHARACTERS = 90


def ingested(result: Ingested, manifest: Manifest) -> str:
    total, files = result.lines.total(), len({account.source.id for account in result.accounts})
    lines = [f"Read {counted(total, 'line')} from {counted(files, 'file')}:"]
    for outcome in ("kept", "filtered", "rejected"):
        for reason, count in result.lines.most_common():
            if reason.outcome == outcome:
                lines.append(f"  {count:>{len(f'{total:,}')},}  {count / total:6.1%}  {outcome:8}  {reason}")
    days = manifest.days
    held = f"The workspace holds {counted(len(days), 'day')}, from {min(days)} to {max(days)}."
    return "\n".join([*lines, *result.notes, held])


def warnings(result: Ingested) -> list[str]:
    rejected = sorted((account for account in result.accounts if account.example), key=lambda a: -a.lines)
    lines = [
        f"warning: {counted(count, 'line')} of {printable(source.file)} rejected ({reason}), "
        f"such as {example!r}"
        for source, reason, count, example in rejected[:SHOWN_REJECTIONS]
    ]
    more = ["warning: there are more rejections; `topiclib export ingest` lists them all"]
    return (
        [f"warning: {doubt}" for doubt in result.doubts] + lines + more * (len(rejected) > SHOWN_REJECTIONS)
    )


def fitted(model: Folder) -> str:
    record = saved.read_record(model)
    size, iterations = record.corpus, counted(len(record.objectives), "iteration")
    lines = [
        f"Fitted the {record.kind} model to {counted(size['views'], 'view')} "
        f"of {counted(size['pages'], 'page')} by {counted(size['users'], 'user')}.",
        f"It converged in {iterations}."
        if record.converged
        else f"It did not converge in its cap of {iterations}.",
    ]
    if size["pruned_views"]:
        lines.insert(
            1, f"It leaves out {counted(size['pruned_views'], 'view')} of rare pages (vocabulary.*)."
        )
    top = _top_pages(saved.tables_folder(model) / "topics")
    for topic, share in enumerate(record.topic_shares):
        lines += ["", f"Topic {topic}: {share:.1%} of views"]
        lines += [f"  {probability:6.1%}  {printable(page)}" for probability, page in top[topic]]
    return "\n".join(lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Visitors choose what pages are called, so control characters must not reach a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _top_pages(topics: Folder) -> dict[int, list[tuple[float, str]]]:
    top: dict[int, list[tuple[float, str]]] = defaultdict(list)
    for batch in parquet.batches(topics):
        rows = batch.to_pandas().sort_values("probability", ascending=False, kind="stable")
        for topic, page, probability in rows.groupby("topic").head(TOP_PAGES).itertuples(index=False):
            top[topic].append(
                (probability, page if len(page) <= PAGE_CHARACTERS else f"{page[:PAGE_CHARACTERS]}…")
            )
    return {topic: sorted(pages, key=lambda pair: -pair[0])[:TOP_PAGES] for topic, pages in top.items()}
