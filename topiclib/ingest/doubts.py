"""Signs that the counts are not what the user meant, each with the setting that helps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pyspark.sql import functions as F

from topiclib.ingest import columns, users, words
from topiclib.ingest.accounts import Ingested
from topiclib.ingest.layouts import roles
from topiclib.ingest.logs import recognition, templates
from topiclib.ingest.logs.json_logs import JsonLog
from topiclib.ingest.logs.recognition import Log
from topiclib.ingest.plan import Entry, Plan
from topiclib.ingest.reading import Events
from topiclib.ingest.reasons import Reason
from topiclib.settings import Settings
from topiclib.wording import counted

ENOUGH_VIEWS = 20  # to say anything of their shares
NEARLY_ALL = 0.8
FEW_ADDRESSES = 10


def find(events: Events, plan: Plan, result: Ingested, settings: Settings) -> list[str]:
    entries = plan.to_read
    return [
        *_edits(plan),
        *_unused_settings(entries, settings),
        *_missing_parts(entries),
        *_unknown_messages(entries),
        *_lopsided(events, entries, settings),
        *_unspaced(events, entries, settings),
        *_busy_people(result),
    ]


def _edits(plan: Plan) -> Iterator[str]:
    """A new file with an old name or start may be an edit. A rotated log shares one day with the last."""
    held, twice = defaultdict(list), "rows in both count twice"
    for source in plan.sources:
        if source.counted_in == source.id:
            held[source.file].append(source)
            held[source.head].append(source)
    for source, _, layout in plan.to_read:
        days, is_log = set(source.days), isinstance(layout, Log)
        namesakes = (old for old in held[source.file] if old is not source)
        twins = [old for old in held[source.head] if old.size < source.size and days & set(old.days)]
        if any(len(days & set(old.days)) > is_log for old in namesakes):
            yield f"{source.file!r} was ingested before with other content for the same days; {twice}"
        elif twins and is_log:
            yield f"{source.file!r} starts as {twins[0].file!r} does, and then differs; {twice}"


def _unused_settings(entries: Sequence[Entry], settings: Settings) -> Iterator[str]:
    logs = {layout.format: source.file for source, _, layout in entries if isinstance(layout, Log)}
    for text in settings.input.log_format:
        if logs and templates.compile_format(text, settings.users) not in logs:
            yield f"no file has the format {text!r} of input.log_format; all were read as other formats"
    asked = settings.input.columns
    lacking = {role: file for log, file in logs.items() if isinstance(log, JsonLog) for role in log.missing}
    for source, _, layout in entries:
        if "page" in (filled := roles(layout)):
            lacking |= {role: source.file for role in columns.OF_REQUESTS if role not in filled}
    for role, file in lacking.items():
        if name := getattr(asked, role):
            yield f"{file!r} has no column {name!r}, so input.columns.{role} does not apply to it"


def _missing_parts(entries: Sequence[Entry]) -> Iterator[str]:
    logs = {layout.format: source.file for source, _, layout in entries if isinstance(layout, Log)}
    for log, file in logs.items():
        if "status" not in log.parts:
            yield f"{file!r} logs requests with no status, so errors and redirects count as views"


def _unknown_messages(entries: Sequence[Entry]) -> Iterator[str]:
    """Views in an unknown layout look like any program's messages."""
    files = [file for _, file, layout in entries if isinstance(layout, Log) and layout.only_messages]
    if unknown := [str(file.path) for file in files if not recognition.starts_as_error_log(file)]:
        others = f" and {len(unknown) - 1:,} more of the files" * (len(unknown) > 1)
        yield (
            f"no request was found in {unknown[0]!r}{others}, whose lines were taken for server messages. "
            "If they are views, set input.log_format, or for a table input.format and input.columns. "
            "If not, name them in input.exclude"
        )


def _lopsided(events: Events, entries: Sequence[Entry], settings: Settings) -> Iterator[str]:
    if all("text" in roles(entry.layout) for entry in entries):
        return
    logs = any(isinstance(entry.layout, Log) for entry in entries)
    sums = (
        events.frame.where(F.col("kind").isNotNull())
        .groupBy("kind", "key")
        .agg(F.sum("views").alias("views"))
    )
    tops = sums.groupBy("kind").agg(F.max_by(F.struct("key", "views"), "views", FEW_ADDRESSES)).collect()
    private, ways, names, nobodies, pages = (
        {key: views for own, top in tops if own == kind for key, views in top}
        for kind in ("private address", "known by", "name in a log", "placeholder", "page")
    )
    total = sum(ways.values())
    if total and logs and users.BY_ID not in ways:
        for name in ("cookie", "field"):
            if value := getattr(settings.users, name):
                yield f"no view has the {name} {value!r} of users.{name}: see that the server logs it"
    for name, count in nobodies.items():
        yield (
            f"the user {name!r} counts as one person, with {counted(count, 'view')}. "
            "If it stands for no user, leave that field empty"
        )
    if total < ENOUGH_VIEWS:
        return
    for name, count in names.items():
        if count / total >= NEARLY_ALL:
            yield (
                f"{count / total:.0%} of the views belong to the user {name[:100]!r}. If that is a shared "
                "login or no person, set users.use_name=false, or correct users.field or users.cookie"
            )
    if (share := sum(private.values()) / total) >= NEARLY_ALL:
        yield (
            f"{share:.0%} of the views come from {len(private)} private address{'es' * (len(private) > 1)}, "
            f"such as {max(private, key=private.__getitem__)}. If that is a proxy, log X-Forwarded-For "
            "(users.forwarded, users.trusted_proxies), or tell users apart by users.cookie, users.field "
            "or users.with_agent"
        )
    page = max(pages, key=pages.__getitem__)
    if (share := pages[page] / total) >= NEARLY_ALL:
        yield (
            f"{share:.0%} of the views land on the page {page[:100]!r}. If a query parameter or the host "
            "tells your pages apart, set pages.keep_query or pages.keep_host. If it is no content, "
            "name it in pages.exclude"
        )


def _unspaced(events: Events, entries: Sequence[Entry], settings: Settings) -> Iterator[str]:
    texts = [number for number, entry in enumerate(entries) if "text" in roles(entry.layout)]
    if texts and settings.text.separator == "none":
        views = events.views().where(F.col("source").isin(texts))
        for number in words.unspaced_sources(views)[:1]:
            yield (
                f"{entries[number].source.file!r} seems to have no spaces between words, so whole phrases "
                "count as words: give your own tokens, as a list of strings or with text.separator"
            )


def _busy_people(result: Ingested) -> Iterator[str]:
    if (removed := result.lines[Reason.TOO_MANY_VIEWS]) > result.lines[Reason.VIEW]:
        yield (
            f"{removed:,} views, more than were kept, were taken for robots' by their number alone. If those "
            "addresses are proxies, name them in users.trusted_proxies, or raise robots.max_daily_views"
        )
