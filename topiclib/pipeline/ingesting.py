"""The step that adds input files to a workspace."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

from topiclib.core.formatting import pluralize
from topiclib.engines.spark import session
from topiclib.ingest import job, text_sample
from topiclib.ingest.accounting import line_counts, summary
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.planning.plan import Plan
from topiclib.ingest.planning.planner import Planner
from topiclib.ingest.sources import locations
from topiclib.pipeline.context import Context
from topiclib.storage import retention
from topiclib.storage.workspace import Snapshot, Transaction
from topiclib.storage.writing import transaction

LOCAL_MAX_BYTES = 20 * 10**9  # of new files, as they are stored; up to here engine=auto works in process
SLOW_BYTES = 1 << 30  # a core takes ten seconds or more over so much


def preview(context: Context, inputs: Sequence[str]) -> str:
    from topiclib.ingest.preview import preview

    workspace = Snapshot(context.folder)
    paths = locations.find(inputs, workspace.owns, lambda: context.spark.session)
    with context.stages.stage("ingest", "Reading a sample"):
        return preview(paths, workspace.apply_stored_settings(context.settings))


def ingest(context: Context, inputs: Sequence[str], again: bool) -> str:
    with transaction(context.folder) as write:
        said = ingest_into(
            context._replace(settings=write.apply_stored_settings(context.settings)), write, inputs, again
        )
        write.commit()
        if write.manifest.dropped_to != write.before.dropped_to:
            from topiclib.tracking import expiry

            expiry.drop_past_runs(write, context.mlflow.workspace_artifacts)
    return said


def ingest_into(context: Context, write: Transaction, inputs: Sequence[str], again: bool = False) -> str:
    settings = context.settings
    write.take_goals(settings)
    spark = context.spark
    stages = context.stages
    paths = locations.find(inputs, write.owns, lambda: spark.session)
    held = write.sources()
    planner = Planner(paths, held, settings, again, partial(locations.locate, spark=lambda: spark.session))
    needs_jvm = write.folder.needs_jvm or any(path.needs_jvm for path in paths)
    by_size = session.has_cluster(settings.spark) or needs_jvm or planner.bytes_to_examine > LOCAL_MAX_BYTES
    on_spark = bool(planner.bytes_to_examine) and (
        settings.engine == "spark" or (settings.engine == "auto" and by_size)
    )
    with closing(engine(context, write, bool(on_spark), needs_jvm)) as workers:
        with stages.stage("check", "Checking the input"):
            plan = planner.plan(workers.examine)
        if not plan.to_read:
            if plan.sources != held:
                line_counts.store(write, plan.sources, line_counts.count_unread_files(plan), {}, [])
            return "Nothing new: the input has been ingested before."
        for note in _slow_files(plan, workers.cores):
            stages.say(f"note: {note}")
        replaced = {source.id for source in plan.reread.values()}
        lines = sum(entry.file.lines for entry in plan.to_read.values())
        with stages.stage("ingest", f"Ingesting {pluralize(lines, 'line')} {workers.name}"):
            # Phrases stay as they are while any counts have them, or a word would change its meaning.
            kept = (source for source in held if source.days and source.id not in replaced)
            if not write.manifest.days or (again and not any(kept)):
                write.manifest = write.manifest.changed(
                    phrases=text_sample.learn_phrases(plan, settings.text)
                )
            result = job.ingest(workers, write, plan, settings)
    write.manifest = write.manifest.changed(
        timezone=settings.input.timezone,
        pseudonymize=settings.users.pseudonymize,
        content_query=settings.pages.content_query,
        subject=next(iter(plan.to_read.values())).format.roles.subject,
    )
    if dropped := result.dropped:
        result.notes.append(f"retention.days drops {pluralize(len(dropped), 'day')}, up to {dropped[-1]}.")
    if warning := retention.warning(dropped, settings.retention.days):
        stages.say(warning)
    if late := write.manifest.changed_from:
        result.notes.append(
            f"Days that the model has seen have changed, so `topiclib update` replays from {late}."
        )
    for warning in summary.warnings(result):
        stages.say(warning)
    return summary.summarise(result, write.manifest)


def engine(context: Context, write: Transaction, on_spark: bool, needs_jvm: bool) -> IngestEngine:
    if on_spark:
        return IngestEngine.on_spark(context.spark.session, write.scratch)
    return IngestEngine.in_process(write.scratch, alone=needs_jvm)


def _slow_files(plan: Plan, cores: int) -> list[str]:
    """What to say of files that cannot be split, where one core would be busy long after the others."""
    files = [entry.file for entry in plan.to_read.values()]
    fair = max(SLOW_BYTES, sum(file.size for file in files) // cores)
    return [
        f"{file.path} is {file.size >> 20:,} MiB once unpacked, and one core has to read all of it. "
        "To use the others, unpack it, or rotate it into several files."
        for file in files
        if file.packing and file.size > fair
    ]
