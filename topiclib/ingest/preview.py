"""A dry run: how the start of each input file would be read."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from topiclib.core.formatting import pluralize, printable
from topiclib.core.settings import Settings
from topiclib.corpus.dates import day_of
from topiclib.ingest import job
from topiclib.ingest.accounting import rejects, summary
from topiclib.ingest.accounting.line_counts import IngestResult
from topiclib.ingest.counting.overlaps import AmbiguousOverlap
from topiclib.ingest.counting.tables import CountTally
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.planning.plan import Plan
from topiclib.ingest.planning.planner import Planner, is_excluded
from topiclib.ingest.reading import AmbiguousDates
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources import samples
from topiclib.ingest.sources.locations import Location

SHOWN_LEADERS = 10
SHOWN_EXAMPLES = 3
SHOWN_FILES = 3
MAX_LINE_LENGTH = 200


def preview(paths: Sequence[Location], settings: Settings) -> str:
    """The text of a dry run. The files are judged by themselves, whatever the workspace holds."""
    left_out = {path for path in paths if is_excluded(path, settings)}
    with (
        tempfile.TemporaryDirectory(prefix="topiclib-") as scratch,
        closing(IngestEngine.in_process(None, alone=True)) as engine,
    ):
        copies, is_whole = samples.copy_starts(
            [path for path in paths if path not in left_out], Path(scratch)
        )
        plan = Planner([*copies, *left_out], [], settings).plan(engine.examine)
        make_sections = _sections if is_whole else _sections_of_sample
        sections = make_sections(engine, plan, settings)
    n_read = sum(entry.file.lines for entry in plan.to_read.values())
    n_unread = sum(n_lines for _, _, n_lines in plan.skipped)
    lines = pluralize(n_read + n_unread, "line")
    files = len(paths) - len(left_out)
    some = f"{len(copies):,} of " if len(copies) < files else ""
    extent = f"all {lines} of" if is_whole else f"{lines} from the start of"
    title = f"Dry run on {extent} {some}{pluralize(files, 'file')}. Nothing was written."
    return "\n\n".join("\n".join(map(printable, section)) for section in [[title], *sections] if section)


def _sections_of_sample(engine: IngestEngine, plan: Plan, settings: Settings) -> list[list[str]]:
    """As `_sections`, but with a guess and a warning for what the rest of the files may settle."""
    try:
        return _sections(engine, plan, settings)
    except AmbiguousDates:
        guess = settings.input.model_copy(update={"date_order": "day-first"})
        settings = settings.model_copy(update={"input": guess})
        warning = (
            "in the sample, day and month could be swapped, and it is shown day-first. "
            "Unless later rows settle it, a real run needs input.date_order"
        )
    except AmbiguousOverlap:
        for source in plan.sources:
            source.overlap = "merge"
        warning = (
            "in the sample, tables share some rows, which are shown as counted once. "
            "Unless one table holds the other, a real run needs input.overlap"
        )
    return [*_sections_of_sample(engine, plan, settings), [f"warning: {warning}"]]


def _sections(engine: IngestEngine, plan: Plan, settings: Settings) -> list[list[str]]:
    ingested, tally = job.dry_run(engine, plan, settings)
    hidden = "" if settings.users.pseudonymize == "none" else ", before pseudonyms"
    warnings = list(ingested.warnings)
    if failure := rejects.failure_message(ingested, settings.input.max_rejected) or job.no_views(ingested):
        warnings.append(f"a real run would fail: {failure}")
    return [
        *_formats(tally, plan),
        _outcomes(ingested),
        _leaders(tally, "page", "Top pages, by views:"),
        _leaders(tally, "user", f"Top users, by views{hidden}:"),
        [f"warning: {text}" for text in warnings],
    ]


def _formats(tally: CountTally, plan: Plan) -> list[list[str]]:
    """Each format with its files, and some lines as they are understood."""
    by_format = defaultdict(list)
    for position, entry in plan.to_read.items():
        by_format[entry.format.title].append(position)
    sections = []
    for title, positions in by_format.items():
        lines = [f"Format: {title}"]
        lines += [f"  in {plan.to_read[position].source.file}" for position in positions[:SHOWN_FILES]]
        if len(positions) > SHOWN_FILES:
            lines.append(f"  and {len(positions) - SHOWN_FILES:,} more")
        rows = [row for position in positions for row in tally.view_examples.get(position, ())]
        for line, day, user, page, count in rows[:SHOWN_EXAMPLES]:
            lines += [
                f"    {_shorten(line)}",
                f"      -> day {day_of(day)}, user {user}, page {_shorten(page)}, {pluralize(count, 'view')}",
            ]
        sections.append(lines)
    return sections


def _outcomes(ingested: IngestResult) -> list[str]:
    lines = ["What would be kept and dropped:"]
    for reason in summary.ordered_reasons(ingested):
        lines.append(summary.outcome_line(ingested, reason))
        examples = (line for entry in ingested.entries if entry.reason is reason for line in entry.examples)
        example = next(filter(None, examples), None)
        if example and reason is not Reason.VIEW:
            lines.append(f"      {_shorten(example)}")
    return lines + [note for note in ingested.notes if not note.startswith("Format")]


def _leaders(tally: CountTally, name: str, title: str) -> list[str]:
    rows = sorted(tally.leaders.get(name, {}).items(), key=lambda pair: (-pair[1], pair[0]))[:SHOWN_LEADERS]
    if not rows:
        return []
    width = len(f"{rows[0][1]:,}")
    return [title, *(f"  {count:>{width},}  {_shorten(key)}" for key, count in rows)]


def _shorten(text: str) -> str:
    return text if len(text) <= MAX_LINE_LENGTH else f"{text[:MAX_LINE_LENGTH]}…"
