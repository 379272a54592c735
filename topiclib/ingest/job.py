"""One ingest, from the input files to a changed workspace."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import SparkSession

from topiclib.errors import InputError
from topiclib.ingest import accounts, documents, doubts, inputs, layouts, reading, rejects, storing
from topiclib.ingest.accounts import Account, Ingested
from topiclib.ingest.inputs import InputFile
from topiclib.ingest.layouts import Layout
from topiclib.ingest.locations import Location
from topiclib.ingest.plan import Plan, make_plan
from topiclib.ingest.reasons import REJECTED, Reason
from topiclib.machine import cores
from topiclib.settings import Settings
from topiclib.storage.manifest import Source
from topiclib.storage.workspace import Transaction
from topiclib.wording import counted

SLOW_BYTES = 256 << 20  # a core takes several seconds over so much


def prepare(
    paths: Sequence[Location],
    held: list[Source],
    settings: Settings,
    done: Callable[[int, int], None],
    again: bool = False,
) -> Plan:
    """All that the driver does alone. `done(files, total)` reports progress."""

    def fingerprint(path: Location) -> InputFile:
        return inputs.unread(path) if is_left_out(path, settings) else inputs.fingerprint(path)

    files: list[tuple[InputFile, Layout | None]] = []
    pool = ThreadPoolExecutor(cores())
    try:
        for file in pool.map(fingerprint, paths):
            files.append(layouts.recognise(file, settings))
            done(len(files), len(paths))
    finally:
        pool.shutdown(cancel_futures=True)  # a refusal does not wait for the other files
    plan = make_plan(files, held, settings, again)
    if not plan.to_read and not plan.known:
        which = f"{paths[0]} has" if len(paths) == 1 else f"its {len(paths):,} files have"
        left_out = ", or input.exclude leaves it out" * any(not file.digest for file, _ in files)
        raise InputError(f"no view in the input: {which} no data{left_out}")
    return plan


def slow_files(plan: Plan, parallelism: int) -> list[str]:
    """What to say of files that Spark cannot split, where one core would be busy long after the others."""
    fair = max(SLOW_BYTES, sum(entry.file.size for entry in plan.to_read) // parallelism)
    return [
        f"{file.path} is {file.size >> 20:,} MiB once unpacked, and one core has to read all of it. "
        "To use the others, unpack it, or rotate it into several files."
        for _, file, _ in plan.to_read
        if file.compression in ("gzip", "zstd") and file.size > fair
    ]


def is_left_out(path: Location, settings: Settings) -> bool:
    return any(map(path.matches, settings.input.exclude))


def note_only(write: Transaction, plan: Plan) -> None:
    """With nothing to read, a file that the workspace has not heard of still gets its row."""
    if plan.to_note:
        accounts.store(write, plan, _unread(plan), [])


def carry_out(spark: SparkSession, write: Transaction, plan: Plan, settings: Settings) -> Ingested:
    with reading.events(spark, plan.to_read, write.scratch, settings) as events:
        result = assess(events, plan, settings)
        if cause := refusal(result, plan, settings):
            raise InputError(cause)
        if Reason.VIEW in result.lines:
            result.dropped = storing.add_views(write, events, plan, settings)
    accounts.store(write, plan, result.accounts, rejects.sample(result.accounts))
    write.manifest = write.manifest.changed(
        timezone=settings.input.timezone, pseudonymize=settings.users.pseudonymize
    )
    return result


def assess(events: reading.Events, plan: Plan, settings: Settings) -> Ingested:
    """Fills in the days of the plan's sources, and the prefixes of their documents' ids."""
    result = Ingested(reading.accounts(events, plan.to_read) + _unread(plan), _notes(plan))
    texts = {
        at: source for at, (source, _, layout) in enumerate(plan.to_read) if "text" in layouts.roles(layout)
    }
    if texts and not settings.input.columns.user:
        result.doubts += documents.give_prefixes(events.views(), texts, plan.sources)
    result.doubts += doubts.find(events, plan, result, settings)
    return result


def refusal(result: Ingested, plan: Plan, settings: Settings) -> str | None:
    """Why nothing may be stored. In a folder that is mostly known, the few new files need have no view."""
    if cause := rejects.too_many(result, settings.input.max_rejected):
        return cause
    if Reason.VIEW in result.lines or (plan.known and not any(source.days for source in plan.replaced)):
        return None
    causes = (f"{lines:,} {reason.outcome} ({reason})" for reason, lines in result.lines.most_common())
    message = f"no view is left in the new input. Its lines: {', '.join(causes)}"
    if rejected := [account for account in result.accounts if account.reason in REJECTED]:
        return f"{message}. {rejects.explained(rejected)}"
    return ". But ".join([message, *result.doubts[:1]])


def _unread(plan: Plan) -> list[Account]:
    return [
        Account(
            source,
            Reason.COPY if layout else Reason.NO_DATA if file.digest else Reason.FILE_LEFT_OUT,
            file.lines,
        )
        for source, file, layout in plan.to_note
    ]


def _notes(plan: Plan) -> list[str]:
    formats = Counter(layouts.describe(layout) for _, _, layout in plan.to_read if layout)
    unread = Counter(account.reason for account in _unread(plan))
    tallies = {
        "with no data": unread[Reason.NO_DATA],
        "left out by input.exclude": unread[Reason.FILE_LEFT_OUT],
        "ingested before, and not counted again": plan.known,
        "counted anew, having grown or been read with other settings": len(plan.replaced),
        "of which some days stay removed": sum(bool(entry.source.removed) for entry in plan.to_read),
    }
    return [
        *(f"Format of {counted(files, 'file')}: {title}." for title, files in formats.most_common()),
        *(f"Files {what}: {files:,}." for what, files in tallies.items() if files),
    ]
