"""The order of things: ingest, corpus, model, commit, MLflow. A command stores all of its work or none."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from topiclib import summaries
from topiclib.corpus.base import Corpus, Pruning
from topiclib.errors import ConvergenceWarning
from topiclib.files import Folder
from topiclib.ingest import job
from topiclib.models import saved
from topiclib.progress import Stages
from topiclib.settings import Settings
from topiclib.spark.application import Application
from topiclib.storage import tracking
from topiclib.storage.manifest import model_folder
from topiclib.storage.workspace import SPARK_LOGS, Transaction, transaction

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

LOCAL_MAX_ROWS = 5_000_000  # of `counts`; up to here engine=auto fits in process


def execute(
    folder: Folder, settings: Settings, inputs: Sequence[str], fit: bool, show: Callable[[str], None]
) -> None:
    """Ingests the inputs, if there are any, and then fits, if asked to. `show` takes the summaries."""
    stages = Stages()
    results = []
    with Application(settings.spark, folder / SPARK_LOGS, stages) as spark, transaction(folder) as write:
        settings = job.settled(settings, write)
        if inputs:
            results.append(_ingest(write, inputs, settings, spark, stages))
        if fit:
            engine = _fit(write, settings, spark, stages)
            results.append(summaries.fitted(write.model_folder()))
            run = tracking.Fit(
                name=f"{settings.model.kind}-{write.id}",
                model=write.model_folder(),
                settings=settings,
                engine=engine,
                input=_input_summary(write),
                seconds=dict(stages.seconds),
                started=stages.started,
                overview=results[-1],
            )
    show("\n\n".join(results))
    if fit:
        with stages.stage("mlflow", "Logging to MLflow"):
            logged = tracking.log_fit(run, folder)
        show(f"\nLogged as MLflow run {logged.id}. To browse it:\n  {logged.browser}")


def _ingest(
    write: Transaction, inputs: Sequence[str], settings: Settings, spark: Application, stages: Stages
) -> str:
    with stages.stage("check", "Checking the input") as update:
        plan = job.prepare(inputs, write, settings, lambda done, total: update(f"file {done:,} of {total:,}"))
    if not plan.to_read:
        return "Nothing new: the input has been ingested before."
    session = spark.session
    lines = sum(entry.file.lines for entry in plan.to_read)
    with stages.stage("ingest", f"Ingesting {summaries.counted(lines, 'line')}"):
        result = job.carry_out(session, write, plan, settings)
    for warning in summaries.warnings(result):
        stages.say(warning)
    return summaries.ingested(result, write.manifest)


def _fit(write: Transaction, settings: Settings, spark: Application, stages: Stages) -> str:
    """Makes a new model the workspace's current one. Returns the engine that it ran on."""
    from topiclib.models.kinds import KINDS

    write.require_counts()
    options, engine = settings.model, settings.engine
    if engine == "auto":
        rows = sum(day.rows for day in write.manifest.days.values())
        engine = "local" if rows <= LOCAL_MAX_ROWS else "spark"
    session = spark.session if engine == "spark" else None
    with stages.stage("corpus", "Building the corpus"):
        corpus = _corpus(write, settings, session)
        corpus._blocks()
    model = KINDS[options.kind](
        options.topics, options.seed, max_iterations=options.max_iterations, tolerance=options.tolerance
    )
    title = f"Fitting {summaries.counted(options.topics, 'topic')} {'on Spark' if session else 'in process'}"
    with (
        stages.stage("fit", title) as update,
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        model.fit(
            corpus,
            callback=lambda iteration, objective: update(f"iteration {iteration}, objective {objective:.4f}"),
        )
    if not model.converged:
        stages.say(
            f"warning: the fit stopped at its cap, model.max_iterations={options.max_iterations}; raise it"
        )
    with stages.stage("save", "Saving the model"):
        folder = write.folder / model_folder(write.id)
        saved.write(model._fitted, folder)
    pinned = write.manifest.pinned_models + [write.id] * tracking.holds_location_only(folder, settings)
    write.manifest = write.manifest.changed(model=write.id, pinned_models=pinned)
    return engine


def _corpus(write: Transaction, settings: Settings, spark: SparkSession | None) -> Corpus:
    pruning = Pruning(settings.vocabulary.min_users, settings.vocabulary.max_pages)
    if spark:
        from topiclib.corpus.spark import SparkCorpus

        return SparkCorpus(write.daily_frame(spark, "counts"), pruning, settings.spark.partitions)
    from topiclib.corpus.local import LocalCorpus

    counts = (pa.Table.from_batches([batch]) for batch in write.daily_batches("counts"))
    return LocalCorpus(pa.concat_tables(counts, promote_options="default"), pruning)


def _input_summary(write: Transaction) -> dict[str, int]:
    rows = write.accounts("ingest")
    summary = Counter(files=len({row["source"] for row in rows}), days=len(write.manifest.days))
    for row in rows:
        for name in ("lines", f"lines.{row['outcome']}", f"lines.{row['outcome']}.{row['reason']}"):
            summary[name] += row["lines"]
    return dict(summary)
