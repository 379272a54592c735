"""The step that adds input files to a workspace."""

from __future__ import annotations

from collections.abc import Sequence

from topiclib.ingest import job, locations, summary
from topiclib.pipeline.context import Context
from topiclib.storage import retention
from topiclib.storage.workspace import Snapshot, Transaction, transaction
from topiclib.wording import counted


def preview(context: Context, inputs: Sequence[str]) -> str:
    from topiclib.ingest.preview import preview

    return preview(inputs, Snapshot(context.folder), context.settings)


def ingest(context: Context, inputs: Sequence[str], again: bool) -> str:
    with transaction(context.folder) as write:
        return ingest_into(context._replace(settings=write.settled(context.settings)), write, inputs, again)


def ingest_into(context: Context, write: Transaction, inputs: Sequence[str], again: bool = False) -> str:
    _, settings, spark, stages = context
    paths = locations.find(inputs, write.owns, lambda: spark.session)
    with stages.stage("check", "Checking the input") as update:
        plan = job.prepare(
            paths, write.sources(), settings, lambda done, total: update(f"file {done:,} of {total:,}"), again
        )
    if not plan.to_read:
        job.note_only(write, plan)
        return "Nothing new: the input has been ingested before."
    session, lines = spark.session, sum(entry.file.lines for entry in plan.to_read)
    for note in job.slow_files(plan, session.sparkContext.defaultParallelism):
        stages.say(f"note: {note}")
    with stages.stage("ingest", f"Ingesting {counted(lines, 'line')}"):
        result = job.carry_out(session, write, plan, settings)
    if dropped := result.dropped:
        result.notes.append(f"retention.days drops {counted(len(dropped), 'day')}, up to {dropped[-1]}.")
    if warning := retention.warning(dropped, settings.retention.days):
        stages.say(warning)
    if late := write.manifest.changed_from:
        result.notes.append(
            f"Days that the model has seen have changed, so `topiclib update` replays from {late}."
        )
    for warning in summary.warnings(result):
        stages.say(warning)
    return summary.ingested(result, write.manifest)
