"""The order of things: ingest, fit, evaluate, commit, MLflow. A command stores all of its work or none."""

from __future__ import annotations

import datetime as dt
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from topiclib import parquet, summaries
from topiclib.corpus.base import Corpus, Pruning
from topiclib.errors import ConvergenceWarning, InputError
from topiclib.files import Folder
from topiclib.ingest import job
from topiclib.models import saved
from topiclib.progress import Stages
from topiclib.settings import Model, Settings
from topiclib.spark.application import Application
from topiclib.storage import corpora, tracking
from topiclib.storage.manifest import model_folder, table_folder
from topiclib.storage.workspace import SPARK_LOGS, Transaction, transaction

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from topiclib.evaluation.study import Evaluation
    from topiclib.models.base import TopicModel


def execute(
    folder: Folder,
    settings: Settings,
    show: Callable[[str], None],
    *,
    inputs: Sequence[str] = (),
    fit: bool = False,
    evaluate: bool = False,
) -> None:
    """Runs the steps that are asked for. `show` takes the summaries."""
    stages, results, evaluation = Stages(), [], None
    with Application(settings.spark, folder / SPARK_LOGS, stages) as spark, transaction(folder) as write:
        settings = job.settled(settings, write)
        if evaluate and not fit and write.manifest.model:
            settings = _like_model(settings, saved.read_record(write.model_folder()))
        steps = _Steps(write, settings, spark, stages)
        if inputs:
            results.append(steps.ingest(inputs))
        if fit:
            steps.fit()
            results.append(summaries.fitted(write.model_folder()))
        if evaluate:
            try:
                evaluation = steps.evaluate()
                results.append(summaries.evaluated(evaluation))
            except InputError as error:  # a short history is no reason to lose the model
                if not fit:
                    raise
                results.append(f"Not evaluated: {error}.")
    show("\n\n".join(results))
    if fit or evaluate:
        work = tracking.Work(
            name=f"{settings.model.kind if fit else 'evaluate'}-{write.id}",
            model=write.model_folder() if fit else None,
            evaluation=evaluation,
            settings=settings,
            engine=corpora.engine_for(write, settings),
            input=_input_summary(write),
            seconds=dict(stages.seconds),
            started=stages.started,
            overview="\n\n".join(results[bool(inputs) :]),
        )
        with stages.stage("mlflow", "Logging to MLflow"):
            logged = tracking.log(work, folder)
        show(f"\nLogged as MLflow run {logged.id}. To browse it:\n  {logged.browser}")


@dataclass
class _Steps:
    write: Transaction
    settings: Settings
    spark: Application
    stages: Stages

    def ingest(self, inputs: Sequence[str]) -> str:
        with self.stages.stage("check", "Checking the input") as update:
            plan = job.prepare(
                inputs, self.write, self.settings, lambda done, total: update(f"file {done:,} of {total:,}")
            )
        if not plan.to_read:
            return "Nothing new: the input has been ingested before."
        session = self.spark.session
        lines = sum(entry.file.lines for entry in plan.to_read)
        with self.stages.stage("ingest", f"Ingesting {summaries.counted(lines, 'line')}"):
            result = job.carry_out(session, self.write, plan, self.settings)
        for warning in summaries.warnings(result):
            self.stages.say(warning)
        return summaries.ingested(result, self.write.manifest)

    def fit(self) -> None:
        """Makes a new model the workspace's current one."""
        write, model = self.write, _estimator(self.settings.model)
        write.require_counts()
        where = "on Spark" if self._session else "in process"
        with self.stages.stage("corpus", "Building the corpus"):
            corpus = self._corpus(dt.date.max, self._pruning)
            corpus._titles = corpora.titles(write, corpus._vocabulary.pages)
            corpus._blocks()
        topics = (
            "and choosing the number of topics"
            if model.n_topics == "auto"
            else summaries.counted(model.n_topics, "topic")
        )
        with self.stages.stage("fit", f"Fitting {topics} {where}") as update, _without_cap_warnings():
            model.fit(
                corpus,
                callback=lambda step, objective: update(f"iteration {step}, objective {objective:.4f}"),
            )
        self._report_cap(model, "the fit")
        with self.stages.stage("save", "Learning the forecast and saving the model"):
            folder = write.folder / model_folder(write.id)
            saved.write(model._fitted, folder)
        pinned = write.manifest.pinned_models + [write.id] * tracking.holds_location_only(
            folder, self.settings
        )
        write.manifest = write.manifest.changed(model=write.id, pinned_models=pinned, evaluation=None)

    def evaluate(self) -> Evaluation:
        from topiclib.evaluation import study

        write, model, options = self.write, _estimator(self.settings.model), self.settings.evaluate
        write.require_counts()
        cut, days = study.window(
            min(write.manifest.days), max(write.manifest.days), options.cut, options.days
        )
        where = "on Spark" if self._session else "in process"
        with (
            self.stages.stage(
                "evaluate", f"Evaluating {where}, by fitting again to the days before {cut}"
            ) as update,
            _without_cap_warnings(),
        ):
            evaluation = study.evaluate(model, self._corpus, cut, days, self._pruning, update)
        if evaluation.rows:
            self._report_cap(model, "the evaluation's fit")
            table = evaluation.table()
            parquet.write(
                write.folder / table_folder("evaluation", write.id), table.to_batches(), table.schema
            )
        write.manifest = write.manifest.changed(evaluation=write.id if evaluation.rows else None)
        return evaluation

    @property
    def _session(self) -> SparkSession | None:
        return self.spark.session if corpora.engine_for(self.write, self.settings) == "spark" else None

    @property
    def _pruning(self) -> Pruning:
        return Pruning(self.settings.vocabulary.min_users, self.settings.vocabulary.max_pages)

    def _corpus(self, end: dt.date, pruning: Pruning) -> Corpus:
        return corpora.corpus(self.write, self._session, self.settings.spark.partitions, end, pruning)

    def _report_cap(self, model: TopicModel, what: str) -> None:
        if not model.converged:
            self.stages.say(
                f"warning: {what} stopped at its cap, model.max_iterations={model.max_iterations}; raise it"
            )


def _without_cap_warnings() -> warnings.catch_warnings[None]:
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def _estimator(options: Model) -> TopicModel:
    from topiclib.models.kinds import KINDS

    others = options.model_dump(exclude={"kind", "topics"} | ({"form"} if options.kind != "drift" else set()))
    return KINDS[options.kind](options.topics, **others)


def _like_model(settings: Settings, record: saved.Record) -> Settings:
    """With the settings of a stored model, wherever none were given."""
    arguments = dict(record.arguments)
    stored = {"kind": record.kind, "topics": arguments.pop("n_topics"), **arguments}
    return settings.model_copy(
        update={"model": Model(**stored | settings.model.model_dump(exclude_unset=True))}
    )


def _input_summary(write: Transaction) -> dict[str, int]:
    rows = write.accounts("ingest")
    summary = Counter(files=len({row["source"] for row in rows}), days=len(write.manifest.days))
    for row in rows:
        for name in ("lines", f"lines.{row['outcome']}", f"lines.{row['outcome']}.{row['reason']}"):
            summary[name] += row["lines"]
    return dict(summary)
