"""The steps that commands are made of, each within one write to the workspace."""

from __future__ import annotations

import datetime as dt
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from topiclib import parquet, summaries
from topiclib.corpus.base import Corpus, Pruning
from topiclib.errors import ConvergenceWarning
from topiclib.evaluation import results
from topiclib.evaluation.results import TOPICS, Evaluation
from topiclib.models import saved
from topiclib.progress import Stages
from topiclib.settings import Kind, Model, Settings
from topiclib.spark.application import Application
from topiclib.storage import corpora, tracking
from topiclib.storage.manifest import model_folder, table_folder
from topiclib.storage.workspace import Transaction

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from topiclib.engines import Table
    from topiclib.evaluation.study import Study
    from topiclib.models.base import TopicModel


@dataclass
class Steps:
    write: Transaction
    settings: Settings
    spark: Application
    stages: Stages
    _fitted: TopicModel | None = None  # to all days, by this command

    def ingest(self, inputs: Sequence[str]) -> str:
        from topiclib.ingest import job, locations, summary

        paths = locations.find(inputs, self.write.owns, lambda: self.spark.session)
        with self.stages.stage("check", "Checking the input") as update:
            plan = job.prepare(
                paths,
                self.write.sources(),
                self.settings,
                lambda done, total: update(f"file {done:,} of {total:,}"),
            )
        if not plan.to_read:
            job.note_only(self.write, plan)
            return "Nothing new: the input has been ingested before."
        session = self.spark.session
        lines = sum(entry.file.lines for entry in plan.to_read)
        with self.stages.stage("ingest", f"Ingesting {summaries.counted(lines, 'line')}"):
            result = job.carry_out(session, self.write, plan, self.settings)
        for warning in summary.warnings(result):
            self.stages.say(warning)
        return summary.ingested(result, self.write.manifest)

    def fit(self) -> None:
        """Makes a new model the workspace's current one."""
        write = self.write
        write.require_counts()
        self._fitted = self._fit_all(self.settings.model, "fit", "Fitting")
        with self.stages.stage("save", "Making the tables and saving the model"):
            folder = write.folder / model_folder(write.id)
            saved.write(self._fitted._fitted, folder)
        pinned = write.manifest.pinned_models + [write.id] * tracking.holds_location_only(
            folder, self.settings
        )
        write.manifest = write.manifest.changed(model=write.id, pinned_models=pinned, evaluation=None)

    def evaluate(self, kinds: Sequence[Kind]) -> list[Evaluation]:
        """Every kind on the same views, and with the same number of topics."""
        from topiclib.models.base import capacity

        write, options = self.write, self.settings.model
        write.require_counts()
        labels = self._labels()
        study = self._study() if len(write.manifest.days) > 1 or not labels else None
        if len(kinds) > 1 and options.topics == "auto":
            corpus = study.training if study else self._whole
            with self.stages.stage("evaluate", "Choosing the number of topics"):
                chosen = _estimator(options)._choose(corpus, capacity(corpus)).n_topics
            options = options.model_copy(update={"topics": chosen})
        found = [self._evaluate(options.model_copy(update={"kind": kind}), study, labels) for kind in kinds]
        if len(table := results.table(found)):
            parquet.write(
                write.folder / table_folder("evaluation", write.id), table.to_batches(), table.schema
            )
        write.manifest = write.manifest.changed(evaluation=write.id if len(table) else None)
        return found

    def _evaluate(self, options: Model, study: Study | None, labels: Table | None) -> Evaluation:
        from topiclib.evaluation.labels import agreement

        result = Evaluation(options.kind, verdict=["There is only one day, so none is held out."])
        if study:
            model = _estimator(options)
            with self._fitting(
                model, "evaluate", f"Evaluating {{}}, from the days before {study.cut}"
            ) as update:
                result = study.evaluate(model, update)
        if labels and options.kind == "lsi":
            result.verdict.append("LSI has no mixes, and so no largest topic, accuracy or NMI.")
        elif labels:
            model = self._fitted or self._fit_all(options, "evaluate", "For the labels, fitting")
            with self.stages.stage("evaluate", "Comparing topics with labels"):
                found = agreement(model._table("mixes"), labels)
            n_topics = len(model._fitted.record.topic_shares)
            result.labelled_documents, result.topics = found.documents, result.topics or n_topics
            result.add(TOPICS, accuracy=found.accuracy, nmi=found.nmi)
            if found.labels != n_topics:
                result.verdict.append(
                    f"Accuracy matches {n_topics:,} topics to {found.labels:,} labels, one to one."
                )
        return result

    def _study(self) -> Study:
        from topiclib.evaluation import study

        held, options = self.write.manifest.days, self.settings.evaluate
        cut, days = study.window(min(held), max(held), options.cut, options.days)
        with self.stages.stage("evaluate", f"Holding out the days from {cut}"):
            return study.Study(self._corpus, cut, days, self._pruning)

    def _labels(self) -> Table | None:
        from topiclib.evaluation.labels import check

        if labels := corpora.document_labels(self.write, self._session):
            check(labels)
        return labels

    def _fit_all(self, options: Model, stage: str, verb: str) -> TopicModel:
        model, corpus = _estimator(options), self._whole
        with self._fitting(model, stage, f"{verb} {{}}") as update:
            return model.fit(
                corpus, callback=lambda step, value: update(f"iteration {step}, objective {value:.4f}")
            )

    @contextmanager
    def _fitting(self, model: TopicModel, stage: str, title: str) -> Iterator[Callable[[str], None]]:
        """A stage whose title has a gap for the model. It reports the iteration cap in its own words."""
        topics = (
            "as many topics as predict best"
            if model.n_topics == "auto"
            else summaries.counted(model.n_topics, "topic")
        )
        title = title.format(f"{model.kind} with {topics} {'on Spark' if self._session else 'in process'}")
        with (
            self.stages.stage(stage, title) as update,
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            yield update
        if model._result and not model.converged:
            self.stages.say(
                f"warning: this fit stopped at its cap, model.max_iterations={model.max_iterations}"
            )

    @cached_property
    def _whole(self) -> Corpus:
        with self.stages.stage("corpus", "Building the corpus"):
            corpus = self._corpus(dt.date.max, self._pruning)
            corpus._titles = corpora.titles(self.write, corpus._vocabulary.pages)
            corpus._blocks()
        return corpus

    @property
    def _session(self) -> SparkSession | None:
        return self.spark.session if corpora.engine_for(self.write, self.settings) == "spark" else None

    @property
    def _pruning(self) -> Pruning:
        return Pruning(**self.settings.vocabulary.model_dump())

    def _corpus(self, end: dt.date, pruning: Pruning) -> Corpus:
        table = "hyperedges" if self.settings.model.kind == "hypergraph" else "counts"
        return corpora.corpus(self.write, table, self._session, self.settings.spark.partitions, end, pruning)


def _estimator(options: Model) -> TopicModel:
    """Settings that belong to other kinds are passed over."""
    from topiclib.models.kinds import KINDS

    kind = KINDS[options.kind]
    return kind(options.topics, **options.model_dump(include=set(inspect.signature(kind).parameters)))
