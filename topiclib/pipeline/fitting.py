"""Fits models to a workspace's counts, with progress and checkpoints."""

from __future__ import annotations

import datetime as dt
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from topiclib.corpus.base import Corpus, Pruning
from topiclib.errors import ConvergenceWarning, InputError
from topiclib.models.base import TopicModel
from topiclib.models.identity import Lineage
from topiclib.models.kinds import KINDS, restored
from topiclib.pipeline.context import Context
from topiclib.settings import Model, Vocabulary
from topiclib.storage import corpora, shelf
from topiclib.storage.checkpoints import StoredCheckpoint
from topiclib.storage.manifest import Recipe
from topiclib.storage.workspace import Transaction
from topiclib.wording import counted

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass
class Fitter:
    """Every `end` is the day after the last that counts."""

    context: Context
    write: Transaction
    checkpoints: list[StoredCheckpoint] = field(default_factory=list)
    _wholes: dict[tuple[Vocabulary, dt.date], Corpus] = field(default_factory=dict)

    def make_current(self, recipe: Recipe, end: dt.date) -> TopicModel:
        """A new fit, whose topics take the ids of the current model's."""
        write, model = self.write, estimator(recipe.model)
        write.require_counts()
        if min(write.manifest.days) >= end:
            raise InputError(f"the workspace has no day that early: its first is {min(write.manifest.days)}")
        if write.manifest.chain:
            before = restored(shelf.read(write))
            model._lineage = Lineage(
                before._traits(), before._fitted.record.topic_ids, write.manifest.unused_topic
            )
        self.fit(model, recipe, end, "fit", "Fitting {}")
        with self.context.stages.stage("save", "Making the tables and saving the model"):
            shelf.add_fit(write, model._fitted, recipe)
        return model

    def fit(self, model: TopicModel, recipe: Recipe, end: dt.date, stage: str, title: str) -> TopicModel:
        corpus = self.whole(recipe, end)
        with self.fitting(model, recipe, end, stage, title) as update:
            return model.fit(
                corpus, callback=lambda step, value: update(f"iteration {step}, objective {value:.4f}")
            )

    @contextmanager
    def fitting(
        self, model: TopicModel, recipe: Recipe, end: dt.date, stage: str, title: str
    ) -> Iterator[Callable[[str], None]]:
        """A stage whose title has a gap for the model. It reports the iteration cap in its own words."""
        stages, write = self.context.stages, self.write
        days = [(day, held.rows, held.digest) for day, held in write.manifest.days.items() if day < end]
        seconds = self.context.settings.checkpoint_seconds
        self.checkpoints.append(
            StoredCheckpoint(write.folder, [recipe.model_dump(), days], seconds, stages.say)
        )
        model._checkpoint = self.checkpoints[-1]
        topics = (
            "as many topics as predict best" if model.n_topics == "auto" else counted(model.n_topics, "topic")
        )
        title = title.format(f"{model.kind} with {topics} {'on Spark' if self.session else 'in process'}")
        with (
            stages.stage(stage, title) as update,
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            yield update
        if model._result and not model.converged:
            stages.say(f"warning: this fit stopped at its cap, model.max_iterations={model.max_iterations}")

    def whole(self, recipe: Recipe, end: dt.date) -> Corpus:
        """With its titles. Built once."""
        if (key := (recipe.vocabulary, end)) not in self._wholes:
            with self.context.stages.stage("corpus", "Building the corpus"):
                corpus = self._wholes[key] = self.corpus(
                    dt.date.min, end, Pruning(**recipe.vocabulary.model_dump())
                )
                corpus._titles = corpora.titles(self.write, corpus._vocabulary.pages)
                corpus._blocks()
        return self._wholes[key]

    def corpus(self, start: dt.date, end: dt.date, pruning: Pruning) -> Corpus:
        settings, days = (
            self.context.settings,
            [day for day in self.write.manifest.days if start <= day < end],
        )
        if not days:
            raise InputError(f"the workspace has no views from {start} to {end - dt.timedelta(1)}")
        table = "hyperedges" if settings.model.kind == "hypergraph" else "counts"
        return corpora.corpus(self.write, table, days, pruning, self.session, settings.spark.partitions)

    @property
    def session(self) -> SparkSession | None:
        on_spark = corpora.engine_for(self.write, self.context.settings) == "spark"
        return self.context.spark.session if on_spark else None


def estimator(options: Model) -> TopicModel:
    """Settings that belong to other kinds are passed over."""
    kind = KINDS[options.kind]
    return kind(options.topics, **options.model_dump(include=set(inspect.signature(kind).parameters)))
