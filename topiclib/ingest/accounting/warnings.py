"""Signs that the counts are not what the user meant, each with the setting that helps."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from topiclib.core.settings import Settings
from topiclib.ingest.accounting.line_counts import IngestResult
from topiclib.ingest.counting import tables
from topiclib.ingest.formats import recognition, templates
from topiclib.ingest.formats.logs import Log
from topiclib.ingest.formats.records import Kind
from topiclib.ingest.planning.plan import Entry, Plan
from topiclib.ingest.read_tally import ReadTally
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rules.users import KnownBy

MIN_VIEWS = 20  # to say anything of their shares
DOMINANT_SHARE = 0.8  # of the views, for one user, one page or a few addresses
FEW_ADDRESSES = 10
PHRASE_SHARE = 0.1  # of a text's words, beyond which it seems to have no spaces
# A query parameter seems to name pages if it reaches all three of these.
PARAMETER_SHARE = 0.1  # of all views
PARAMETER_VALUES = 3
VIEWS_PER_VALUE = 1.5


def find(
    plan: Plan, read: ReadTally, judged: tables.CountTally, ingested: IngestResult, settings: Settings
) -> list[str]:
    entries = list(plan.to_read.values())
    return [
        *_unused_settings(entries, settings),
        *_missing_fields(entries),
        *_no_agents(plan, read),
        *_unknown_messages(entries),
        *_few_users(entries, read, settings),
        *_dominant_page(entries, judged),
        *_unknown_parameters(read, judged, settings),
        *_unspaced_text(plan, judged, settings),
        *_too_many_robots(ingested),
    ]


def _unused_settings(entries: Sequence[Entry], settings: Settings) -> Iterator[str]:
    logs = [entry.format.lines for entry in entries if isinstance(entry.format, Log)]
    for text in settings.input.log_format:
        if logs and templates.compile_format(text, settings.users) not in logs:
            yield f"no file has the format {text!r} of input.log_format; all were read as other formats"
    lacking = {role: entry.source.file for entry in entries for role in entry.format.roles.missing}
    for role, file in lacking.items():
        if name := getattr(settings.input.columns, role):
            yield f"{file!r} has no column {name!r}, so input.columns.{role} does not apply to it"


def _missing_fields(entries: Sequence[Entry]) -> Iterator[str]:
    logs = {entry.format.title: entry for entry in entries if entry.format.roles.kind is Kind.LOG}
    for entry in logs.values():
        if "status" not in entry.format.roles.paths or "status" in entry.format.roles.missing:
            yield f"{entry.source.file!r} logs no status, so errors and redirects count as views"


def _no_agents(plan: Plan, read: ReadTally) -> Iterator[str]:
    with_requests = {position for position, _ in read.requests}
    logs = [position for position in with_requests if plan.to_read[position].format.roles.kind is Kind.LOG]
    files = [
        plan.sources[position].file for position in sorted(logs) if not read.with_agents.get((position,))
    ]
    if files:
        yield f"there are no user agents in {_first_of(files)}, so most robots cannot be told from people"


def _first_of(files: Sequence[str]) -> str:
    others = f" and {len(files) - 1:,} more of the files" if len(files) > 1 else ""
    return f"{files[0]!r}{others}"


def _unknown_parameters(read: ReadTally, judged: tables.CountTally, settings: Settings) -> Iterator[str]:
    """Warns of query parameters that are dropped, though they seem to name pages."""
    total = _total_views(judged)
    views = defaultdict[tuple[str, str], list[int]](list)
    for text, count in sum(read.parameters.values(), Counter[str]()).items():
        page, _, pair = text.rpartition("?")
        views[page, pair.partition("=")[0]].append(count)
    hints = [
        (sum(counts), key)
        for key, counts in views.items()
        if len(counts) >= PARAMETER_VALUES and sum(counts) > len(counts) * VIEWS_PER_VALUE
    ]
    for count, (page, name) in sorted(hints, reverse=True)[:2]:
        if count >= max(PARAMETER_SHARE * total, MIN_VIEWS):
            yield (
                f"the parameter {name[:100]!r} seems to name the pages behind {page[:100]!r}, which now "
                "count as one. If so, set pages.keep_query="
                + ",".join([*settings.pages.keep_query, name[:100]])
            )


def _total_views(judged: tables.CountTally) -> int:
    return sum(judged.new_views.values())


def _unknown_messages(entries: Sequence[Entry]) -> Iterator[str]:
    """Warns of logs that had only server messages, since views in an unknown layout look like those."""
    files = [entry.file for entry in entries if isinstance(entry.format, Log) and entry.format.only_messages]
    unknown = [str(file.path) for file in files if not recognition.starts_as_error_log(file)]
    if unknown:
        yield (
            f"no request was found in {_first_of(unknown)}, whose lines were taken for server messages. "
            "If they are views, set input.log_format, or for a table input.format and input.columns. "
            "If not, name them in input.exclude"
        )


def _few_users(entries: Sequence[Entry], read: ReadTally, settings: Settings) -> Iterator[str]:
    """Warns if users seem to be told apart by the wrong thing."""
    views = {known_by: Counter[str]() for known_by in KnownBy}  # of each visitor, and under "" of all
    for (_, known_by), visitors in read.visitors.items():
        views[known_by] += visitors
    totals = {known_by: visitors.pop("", 0) for known_by, visitors in views.items()}
    total = sum(totals.values())
    names = views[KnownBy.NAME] + views[KnownBy.ID]
    private = dict(views[KnownBy.ADDRESS].most_common(FEW_ADDRESSES))
    has_logs = any(entry.format.roles.kind is Kind.LOG for entry in entries)
    if total and not totals[KnownBy.ID] and has_logs:
        for name in ("cookie", "field"):
            if value := getattr(settings.users, name):
                yield f"no view has the {name} {value!r} of users.{name}: see that the server logs it"
    if total < MIN_VIEWS:
        return
    for name, count in names.items():
        if count / total >= DOMINANT_SHARE:
            yield (
                f"{count / total:.0%} of the views belong to the user {name[:100]!r}. If that is a shared "
                "login or no person, set users.use_name=false, or correct users.field or users.cookie"
            )
    share = sum(private.values()) / total
    if share >= DOMINANT_SHARE:
        addresses = "addresses" if len(private) > 1 else "address"
        yield (
            f"{share:.0%} of the views come from {len(private)} private {addresses}, "
            f"such as {max(private, key=private.__getitem__)}. If that is a proxy, log X-Forwarded-For "
            "(users.forwarded, users.trusted_proxies), or tell users apart by users.cookie, users.field "
            "or users.with_agent"
        )


def _dominant_page(entries: Sequence[Entry], judged: tables.CountTally) -> Iterator[str]:
    total = _total_views(judged)
    if total < MIN_VIEWS or all(entry.format.roles.kind is Kind.TEXT for entry in entries):
        return
    ((page, views),) = judged.leaders["page"].most_common(1)
    share = views / total
    if share >= DOMINANT_SHARE:
        yield (
            f"{share:.0%} of the views land on the page {page[:100]!r}. If a query parameter or the host "
            "tells your pages apart, set pages.keep_query or pages.keep_host. If it is no content, "
            "name it in pages.exclude"
        )


def _unspaced_text(plan: Plan, judged: tables.CountTally, settings: Settings) -> Iterator[str]:
    if settings.text.separator != "none":
        return
    for position, entry in plan.to_read.items():
        if judged.new_phrase_views.get(position, 0) > PHRASE_SHARE * judged.new_views.get(position, 0):
            yield (
                f"{entry.source.file!r} seems to have no spaces between words, so whole phrases "
                "count as words: give your own tokens, as a list of strings or with text.separator"
            )
            return


def _too_many_robots(ingested: IngestResult) -> Iterator[str]:
    removed = ingested.lines[Reason.TOO_MANY_VIEWS]
    if removed > ingested.lines[Reason.VIEW]:
        yield (
            f"{removed:,} views, more than were kept, were taken for robots' by their number alone. If those "
            "addresses are proxies, name them in users.trusted_proxies, or raise robots.max_daily_views"
        )
