"""A dry run: how the start of each input file would be read."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from topiclib.core.formatting import counted, printable
from topiclib.core.settings import Settings
from topiclib.corpus.dates import day_of
from topiclib.ingest import job
from topiclib.ingest.accounting import rejects, summary
from topiclib.ingest.accounting.line_counts import Ingested
from topiclib.ingest.counting.overlaps import DoubtfulOverlap
from topiclib.ingest.counting.tables import CountTally
from topiclib.ingest.engines.local import LocalIngestEngine
from topiclib.ingest.reading import AmbiguousDates
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources import samples
from topiclib.ingest.sources.locations import Location
from topiclib.ingest.sources.plan import Plan, Planner, is_left_out

TOP = 10
SHOWN_EXAMPLES = 3
SHOWN_FILES = 3
LINE_CHARACTERS = 200


def preview(paths: Sequence[Location], settings: Settings) -> str:
    """The files are judged by themselves, whatever the workspace holds of them already."""
    left_out = {path for path in paths if is_left_out(path, settings)}
    with (
        tempfile.TemporaryDirectory(prefix="topiclib-") as scratch,
        closing(LocalIngestEngine(None, alone=True)) as engine,
    ):
        copies, whole = samples.take([path for path in paths if path not in left_out], Path(scratch))
        plan = Planner([*copies, *left_out], [], settings).plan(engine)
        sections = _sections(engine, plan, settings) if whole else _sections_of_part(engine, plan, settings)
    lines = counted(
        sum(entry.file.lines for entry in plan.to_read.values()) + sum(one[2] for one in plan.to_note), "line"
    )
    files = len(paths) - len(left_out)
    some = f"{len(copies):,} of " if len(copies) < files else ""
    extent = f"all {lines} of" if whole else f"{lines} from the start of"
    title = f"Dry run on {extent} {some}{counted(files, 'file')}. Nothing was written."
    return "\n\n".join("\n".join(map(printable, section)) for section in [[title], *sections] if section)


def _sections_of_part(engine: LocalIngestEngine, plan: Plan, settings: Settings) -> list[list[str]]:
    """What the starts of files leave in doubt, the rest of them may settle."""
    try:
        return _sections(engine, plan, settings)
    except AmbiguousDates:
        guess = settings.input.model_copy(update={"date_order": "day-first"})
        settings = settings.model_copy(update={"input": guess})
        warning = (
            "in the sample, day and month could be swapped, and it is shown day-first. "
            "Unless later rows settle it, a real run needs input.date_order"
        )
    except DoubtfulOverlap:
        for source in plan.sources:
            source.overlap = "merge"
        warning = (
            "in the sample, tables share some rows, which are shown as counted once. "
            "Unless one table holds the other, a real run needs input.overlap"
        )
    return [*_sections_of_part(engine, plan, settings), [f"warning: {warning}"]]


def _sections(engine: LocalIngestEngine, plan: Plan, settings: Settings) -> list[list[str]]:
    result, tally = job.try_out(engine, plan, settings)
    hidden = "" if settings.users.pseudonymize == "none" else ", before pseudonyms"
    warnings = list(result.warnings)
    if failure := rejects.too_many(result, settings.input.max_rejected) or job.no_views(result):
        warnings.append(f"a real run would fail: {failure}")
    return [
        *_formats(tally, plan),
        _outcomes(result),
        _top(tally, "page", "Top pages, by views:"),
        _top(tally, "user", f"Top users, by views{hidden}:"),
        [f"warning: {text}" for text in warnings],
    ]


def _formats(tally: CountTally, plan: Plan) -> list[list[str]]:
    """Each format with its files, and some lines as they are understood."""
    examples = tally.shown
    numbers = defaultdict(list)
    for number, entry in plan.to_read.items():
        numbers[entry.format.title].append(number)
    sections = []
    for title, members in numbers.items():
        lines = [
            f"Format: {title}",
            *(f"  in {plan.to_read[at].source.file}" for at in members[:SHOWN_FILES]),
        ]
        if len(members) > SHOWN_FILES:
            lines.append(f"  and {len(members) - SHOWN_FILES:,} more")
        rows = [row for at in members for row in examples.get(at, ())]
        for line, day, user, page, count in rows[:SHOWN_EXAMPLES]:
            lines += [
                f"    {_cut(line)}",
                f"      -> day {day_of(day)}, user {user}, page {_cut(page)}, {counted(count, 'view')}",
            ]
        sections.append(lines)
    return sections


def _outcomes(result: Ingested) -> list[str]:
    lines = ["What would be kept and dropped:"]
    for reason in summary.reasons(result):
        lines.append(summary.outcome(result, reason))
        examples = (line for entry in result.entries if entry.reason is reason for line in entry.examples)
        if reason is not Reason.VIEW and (example := next(filter(None, examples), None)):
            lines.append(f"      {_cut(example)}")
    return lines + [note for note in result.notes if not note.startswith("Format")]


def _top(tally: CountTally, name: str, title: str) -> list[str]:
    rows = sorted(tally.leaders.get(name, {}).items(), key=lambda pair: (-pair[1], pair[0]))[:TOP]
    return (
        [title, *(f"  {count:>{len(f'{rows[0][1]:,}')},}  {_cut(key)}" for key, count in rows)]
        if rows
        else []
    )


def _cut(text: str) -> str:
    return text if len(text) <= LINE_CHARACTERS else f"{text[:LINE_CHARACTERS]}…"
