"""One ingest, from the names of inputs to a changed workspace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from topiclib.engines.local import cores
from topiclib.errors import InputError
from topiclib.ingest import accounts, inputs, layouts
from topiclib.ingest.accounts import Account, Ingested
from topiclib.ingest.plan import Plan, make_plan
from topiclib.ingest.reasons import Reason
from topiclib.settings import Settings
from topiclib.storage.workspace import Snapshot, Transaction

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def settled(settings: Settings, workspace: Snapshot) -> Settings:
    """Days and pseudonyms must mean the same in every ingest, so a workspace keeps its first choice."""
    for group, name in (("input", "timezone"), ("users", "pseudonymize")):
        held, options = getattr(workspace.manifest, name), getattr(settings, group)
        if held and held != getattr(options, name):
            if name in options.model_fields_set:
                raise InputError(
                    f"this workspace was built with {group}.{name}={held}, and cannot mix in "
                    f"{getattr(options, name)}: keep that value, or start another workspace"
                )
            settings = settings.model_copy(update={group: options.model_copy(update={name: held})})
    return settings


def prepare(
    names: Sequence[str], workspace: Snapshot, settings: Settings, done: Callable[[int, int], None]
) -> Plan:
    """All that needs no Spark. `done(files, total)` reports progress."""
    paths = inputs.find(names, workspace.owns)
    files = []
    with ThreadPoolExecutor(cores()) as pool:
        for file in pool.map(inputs.fingerprint, paths):
            files.append(layouts.recognise(file, settings.input))
            done(len(files), len(paths))
    plan = make_plan(files, workspace.sources(), settings)
    if not plan.to_read and not plan.known:
        raise InputError(f"no view in the input: {_name(paths[0], len(paths))} no data")
    return plan


def carry_out(spark: SparkSession, write: Transaction, plan: Plan, settings: Settings) -> Ingested:
    from topiclib.ingest.reading import count_views

    found, doubts = count_views(spark, write, plan, settings)
    found += [
        Account(source, Reason.COPY if layout else Reason.NO_DATA, file.lines)
        for source, file, layout in plan.to_note
    ]
    result = Ingested(found, _notes(plan), _doubts(plan) + doubts)
    if Reason.VIEW not in result.lines:
        raise InputError(_nothing_left(result))
    accounts.store(write, plan, found)
    write.manifest = write.manifest.changed(
        timezone=settings.input.timezone, pseudonymize=settings.users.pseudonymize
    )
    return result


def _name(first: object, count: int) -> str:
    return f"{first} has" if count == 1 else f"its {count:,} files have"


def _notes(plan: Plan) -> list[str]:
    tables = (entry.layout for entry in plan.to_read if isinstance(entry.layout, layouts.Tabular))
    notes = [f"Tables were read with {columns}." for columns in dict.fromkeys(map(layouts.describe, tables))]
    if plan.known:
        notes.append(f"Files ingested before, and not counted again: {plan.known:,}.")
    if plan.replaced:
        notes.append(
            f"Files counted anew, having grown or been read with other settings: {len(plan.replaced):,}."
        )
    return notes


def _doubts(plan: Plan) -> list[str]:
    """A new file under an old name may be an edit. A rotated log, though, shares one day with the last."""
    counted = defaultdict(list)
    for source in plan.sources:
        if source.counted_in == source.id:
            counted[source.file].append(source)
    return [
        f"{source.file!r} was ingested before with other content for the same days; rows in both count twice"
        for source, _, layout in plan.to_read
        if any(
            len(set(old.days) & set(source.days)) > isinstance(layout, layouts.Log)
            for old in counted[source.file]
            if old is not source
        )
    ]


def _nothing_left(result: Ingested) -> str:
    causes = ", ".join(
        f"{lines:,} {reason.outcome} ({reason})" for reason, lines in result.lines.most_common()
    )
    message = f"no view is left in the new input. Its lines: {causes}"
    if failed := [account for account in result.accounts if account.example]:
        worst = max(failed, key=lambda account: account.lines)
        message += f". For example, in {worst.source.file}: {worst.example!r}"
        if worst.reason is Reason.NOT_A_LOG_LINE:
            message += (
                ". Inputs are common or combined logs, or tables with a time column and either "
                "a user and a page column or a text column"
            )
    return message
