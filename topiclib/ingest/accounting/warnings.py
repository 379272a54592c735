"""Signs that the counts are not what the user meant, each with the setting that helps."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from topiclib.core.settings import Settings
from topiclib.ingest import reading
from topiclib.ingest.accounting.line_counts import Ingested
from topiclib.ingest.counting import tables
from topiclib.ingest.formats import recognition, templates
from topiclib.ingest.formats.logs import Log
from topiclib.ingest.formats.records import Kind
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rules.users import KnownBy
from topiclib.ingest.sources.plan import Entry, Plan

ENOUGH_VIEWS = 20  # to say anything of their shares
NEARLY_ALL = 0.8
FEW_ADDRESSES = 10
PHRASE_SHARE = 0.1
PARAMETER_SHARE = 0.1
SEVERAL = 3


def find(
    plan: Plan, read: reading.ReadTally, judged: tables.CountTally, result: Ingested, settings: Settings
) -> list[str]:
    entries = list(plan.to_read.values())
    return [
        *_unused_settings(entries, settings),
        *_missing_fields(entries),
        *_no_agents(plan, read),
        *_unknown_messages(entries),
        *_few_users(entries, read, settings),
        *_few_pages(entries, judged),
        *_unknown_parameters(read, judged, settings),
        *_unspaced(plan, judged, settings),
        *_busy_people(result),
    ]


def _unused_settings(entries: Sequence[Entry], settings: Settings) -> Iterator[str]:
    logs = [entry.format.lines for entry in entries if isinstance(entry.format, Log)]
    for text in settings.input.log_format:
        if logs and templates.compile_format(text, settings.users) not in logs:
            yield f"no file has the format {text!r} of input.log_format; all were read as other formats"
    for role, file in {role: one.source.file for one in entries for role in one.format.roles.missing}.items():
        if name := getattr(settings.input.columns, role):
            yield f"{file!r} has no column {name!r}, so input.columns.{role} does not apply to it"


def _missing_fields(entries: Sequence[Entry]) -> Iterator[str]:
    logs = {one.format.title: one for one in entries if one.format.roles.kind is Kind.LOG}
    for entry in logs.values():
        if "status" not in entry.format.roles.places or "status" in entry.format.roles.missing:
            yield f"{entry.source.file!r} logs no status, so errors and redirects count as views"


def _no_agents(plan: Plan, read: reading.ReadTally) -> Iterator[str]:
    with_requests = {number for number, _ in read.requests}
    logs = [number for number in with_requests if plan.to_read[number].format.roles.kind is Kind.LOG]
    if files := [plan.sources[number].file for number in sorted(logs) if not read.with_agents.get((number,))]:
        others = f" and {len(files) - 1:,} more of the files" if files[1:] else ""
        yield f"there are no user agents in {files[0]!r}{others}, so most robots cannot be told from people"


def _unknown_parameters(
    read: reading.ReadTally, judged: tables.CountTally, settings: Settings
) -> Iterator[str]:
    """One that names pages has several values, each with several views, and many of all views."""
    total = _views(judged)
    views = defaultdict[tuple[str, str], list[int]](list)
    for text, count in sum(read.parameters.values(), Counter[str]()).items():
        page, _, pair = text.rpartition("?")
        views[page, pair.partition("=")[0]].append(count)
    hints = [
        (sum(counts), key)
        for key, counts in views.items()
        if len(counts) >= SEVERAL and sum(counts) > len(counts) * 1.5
    ]
    for count, (page, name) in sorted(hints, reverse=True)[:2]:
        if count >= max(PARAMETER_SHARE * total, ENOUGH_VIEWS):
            yield (
                f"the parameter {name[:100]!r} seems to name the pages behind {page[:100]!r}, which now "
                "count as one. If so, set pages.keep_query="
                + ",".join([*settings.pages.keep_query, name[:100]])
            )


def _views(judged: tables.CountTally) -> int:
    return sum(views for source, views in judged.views.items() if isinstance(source, int))


def _unknown_messages(entries: Sequence[Entry]) -> Iterator[str]:
    """Views in an unknown layout look like any program's messages."""
    files = [one.file for one in entries if isinstance(one.format, Log) and one.format.only_messages]
    if unknown := [str(file.path) for file in files if not recognition.starts_as_error_log(file)]:
        others = f" and {len(unknown) - 1:,} more of the files" if len(unknown) > 1 else ""
        yield (
            f"no request was found in {unknown[0]!r}{others}, whose lines were taken for server messages. "
            "If they are views, set input.log_format, or for a table input.format and input.columns. "
            "If not, name them in input.exclude"
        )


def _few_users(entries: Sequence[Entry], read: reading.ReadTally, settings: Settings) -> Iterator[str]:
    ways = {way: Counter[str]() for way in KnownBy}
    for (_, way), found in read.visitors.items():
        ways[way] += found
    totals = {way: found.pop("", 0) for way, found in ways.items()}
    total = sum(totals.values())
    names = ways[KnownBy.NAME] + ways[KnownBy.ID]
    private = dict(ways[KnownBy.ADDRESS].most_common(FEW_ADDRESSES))
    if total and not totals[KnownBy.ID] and any(one.format.roles.kind is Kind.LOG for one in entries):
        for name in ("cookie", "field"):
            if value := getattr(settings.users, name):
                yield f"no view has the {name} {value!r} of users.{name}: see that the server logs it"
    if total < ENOUGH_VIEWS:
        return
    for name, count in names.items():
        if count / total >= NEARLY_ALL:
            yield (
                f"{count / total:.0%} of the views belong to the user {name[:100]!r}. If that is a shared "
                "login or no person, set users.use_name=false, or correct users.field or users.cookie"
            )
    if (share := sum(private.values()) / total) >= NEARLY_ALL:
        addresses = "addresses" if len(private) > 1 else "address"
        yield (
            f"{share:.0%} of the views come from {len(private)} private {addresses}, "
            f"such as {max(private, key=private.__getitem__)}. If that is a proxy, log X-Forwarded-For "
            "(users.forwarded, users.trusted_proxies), or tell users apart by users.cookie, users.field "
            "or users.with_agent"
        )


def _few_pages(entries: Sequence[Entry], judged: tables.CountTally) -> Iterator[str]:
    total = _views(judged)
    if total < ENOUGH_VIEWS or all(one.format.roles.kind is Kind.TEXT for one in entries):
        return
    ((page, views),) = judged.leaders["page"].most_common(1)
    if (share := views / total) >= NEARLY_ALL:
        yield (
            f"{share:.0%} of the views land on the page {page[:100]!r}. If a query parameter or the host "
            "tells your pages apart, set pages.keep_query or pages.keep_host. If it is no content, "
            "name it in pages.exclude"
        )


def _unspaced(plan: Plan, judged: tables.CountTally, settings: Settings) -> Iterator[str]:
    for number, entry in plan.to_read.items() if settings.text.separator == "none" else ():
        if judged.views.get((number, "phrases"), 0) > PHRASE_SHARE * judged.views.get(number, 0):
            yield (
                f"{entry.source.file!r} seems to have no spaces between words, so whole phrases "
                "count as words: give your own tokens, as a list of strings or with text.separator"
            )
            return


def _busy_people(result: Ingested) -> Iterator[str]:
    if (removed := result.lines[Reason.TOO_MANY_VIEWS]) > result.lines[Reason.VIEW]:
        yield (
            f"{removed:,} views, more than were kept, were taken for robots' by their number alone. If those "
            "addresses are proxies, name them in users.trusted_proxies, or raise robots.max_daily_views"
        )
