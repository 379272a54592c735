"""A dry run: how the start of each input file would be read."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from topiclib.errors import InputError
from topiclib.files import LocalFolder
from topiclib.ingest import job, layouts, locations, reading, samples, summary
from topiclib.ingest.accounts import Ingested
from topiclib.ingest.plan import Plan
from topiclib.ingest.reasons import Reason
from topiclib.ingest.times import AmbiguousDates
from topiclib.progress import Stages
from topiclib.settings import Settings, Spark
from topiclib.spark import session
from topiclib.spark.application import Application
from topiclib.storage.workspace import Snapshot
from topiclib.wording import counted, printable

TOP = 10
SHOWN_EXAMPLES = 3
SHOWN_FILES = 3
LINE_CHARACTERS = 200


def preview(inputs: Sequence[str], workspace: Snapshot, settings: Settings) -> str:
    """The files are judged by themselves, whatever the workspace holds of them already."""
    stages, settings = Stages(), workspace.settled(settings)
    with (
        tempfile.TemporaryDirectory(prefix="topiclib-") as scratch,
        Application(_on_this_machine(settings.spark), stages) as spark,
    ):
        paths = locations.find(inputs, workspace.owns, lambda: spark.session)
        left_out = {path for path in paths if job.is_left_out(path, settings)}
        with stages.stage("check", "Sampling the input"):
            copies, whole = samples.take([path for path in paths if path not in left_out], Path(scratch))
            plan = job.prepare([*copies, *left_out], [], settings, lambda *_: None)
        if not str(spark.session.sparkContext.master).startswith("local"):
            raise InputError("a dry run samples on one machine: give spark-submit --master 'local[*]'")
        with stages.stage("ingest", "Reading the sample"):
            try:
                sections = _sections(spark.session, plan, Path(scratch), settings)
            except AmbiguousDates:
                if whole:
                    raise
                guess = settings.input.model_copy(update={"date_order": "day-first"})
                sections = _sections(
                    spark.session, plan, Path(scratch), settings.model_copy(update={"input": guess})
                )
                sections.append(
                    [
                        "warning: in the sample, day and month could be swapped, and it is shown day-first. "
                        "Unless later rows settle it, a real run needs input.date_order"
                    ]
                )
    lines = counted(sum(entry.file.lines for entry in plan.to_read + plan.to_note), "line")
    files = len(paths) - len(left_out)
    some = f"{len(copies):,} of " * (len(copies) < files)
    extent = f"all {lines} of" if whole else f"{lines} from the start of"
    title = f"Dry run on {extent} {some}{counted(files, 'file')}. Nothing was written."
    return "\n\n".join("\n".join(map(printable, section)) for section in [[title], *sections] if section)


def _on_this_machine(options: Spark) -> Spark:
    master = options.master or options.conf.get("spark.master", "local")
    keep = session.submitted() or master.startswith("local")
    return options if keep else options.model_copy(update={"master": "local[*]"})


def _sections(spark: SparkSession, plan: Plan, scratch: Path, settings: Settings) -> list[list[str]]:
    links = LocalFolder(Path(tempfile.mkdtemp(dir=scratch)))
    with reading.events(spark, plan.to_read, links, settings, shows_all=True) as events:
        result = job.assess(events, plan, settings)
        views = events.views()
        hidden = ", before pseudonyms" * (settings.users.pseudonymize != "none")
        sections = [
            *_formats(views, plan),
            _outcomes(result),
            _top(views, "page", "Top pages, by views:"),
            _top(views, "user", f"Top users, by views{hidden}:"),
        ]
    failure = job.refusal(result, plan, settings)
    warnings = result.doubts + [f"a real run would fail: {failure}"] * bool(failure)
    return [*sections, [f"warning: {text}" for text in warnings]]


def _formats(views: DataFrame, plan: Plan) -> list[list[str]]:
    """Each format with its files, and some lines as they are understood."""
    parsed = F.struct("example", "day", "user", "page", "count")
    picked = views.groupBy("source").agg(F.min_by(parsed, F.xxhash64(parsed), SHOWN_EXAMPLES))
    examples, numbers = {row[0]: row[1] for row in picked.collect()}, defaultdict(list)
    for number, (_, _, layout) in enumerate(plan.to_read):
        assert layout
        numbers[layouts.describe(layout)].append(number)
    sections = []
    for title, members in numbers.items():
        lines = [
            f"Format: {title}",
            *(f"  in {plan.to_read[at].source.file}" for at in members[:SHOWN_FILES]),
        ]
        lines += [f"  and {len(members) - SHOWN_FILES:,} more"] * (len(members) > SHOWN_FILES)
        for line, day, user, page, count in [row for at in members for row in examples.get(at, ())][
            :SHOWN_EXAMPLES
        ]:
            lines += [
                f"    {_cut(line)}",
                f"      -> day {day}, user {user}, page {_cut(page)}, {counted(count, 'view')}",
            ]
        sections.append(lines)
    return sections


def _outcomes(result: Ingested) -> list[str]:
    lines = ["What would be kept and dropped:"]
    for reason in summary.reasons(result):
        lines.append(summary.outcome(result, reason))
        examples = (
            line for account in result.accounts if account.reason is reason for line in account.examples
        )
        if reason is not Reason.VIEW and (example := next(filter(None, examples), None)):
            lines.append(f"      {_cut(example)}")
    return lines + [note for note in result.notes if not note.startswith("Format")]


def _top(views: DataFrame, name: str, title: str) -> list[str]:
    sums = views.groupBy(name).agg(F.sum("count").alias("views"))
    rows = sums.orderBy(F.desc("views"), name).limit(TOP).collect()
    return (
        [title, *(f"  {count:>{len(f'{rows[0][1]:,}')},}  {_cut(key)}" for key, count in rows)]
        if rows
        else []
    )


def _cut(text: str) -> str:
    return text if len(text) <= LINE_CHARACTERS else f"{text[:LINE_CHARACTERS]}…"
