"""Scores kinds of model on a workspace's last days and against its labels, and stores the scores."""

import datetime as dt
import warnings
from collections.abc import Sequence
from functools import partial

from topiclib.core.catalogue import EVALUATION
from topiclib.core.errors import ConvergenceWarning
from topiclib.core.kinds import estimator_class, has_probabilities
from topiclib.corpus.data import Pruning
from topiclib.engines import Table
from topiclib.fitted import scores
from topiclib.fitted.saved import Fitted
from topiclib.fitted.scores import TOPICS, Evaluation
from topiclib.models import training
from topiclib.models.checks import topic_capacity
from topiclib.models.evaluation import study
from topiclib.models.evaluation.labels import agreement, check
from topiclib.pipeline.fitting import Fitter, estimator
from topiclib.storage import corpora, model_store
from topiclib.storage.manifest import FitSettings
from topiclib.storage.workspace import Transaction


def evaluate(fitter: Fitter, kinds: Sequence[str], fitted: Fitted | None = None) -> list[Evaluation]:
    """Scores every kind on the same views, with the same number of topics. `fitted` has seen all days."""
    write = fitter.write
    recipe = FitSettings.of(fitter.context.settings)
    write.require_counts()
    labels = corpora.document_labels(write, fitter.session)
    if labels:
        check(labels)
    held_out = _hold_out(fitter) if len(write.manifest.present_days) > 1 or not labels else None
    n_topics = _current_topic_count(write, recipe) if recipe.model.topics == "auto" else None
    if n_topics:
        recipe = recipe.with_model_settings(
            topics=min(n_topics, topic_capacity(held_out.training)) if held_out else n_topics
        )
    if len(kinds) > 1 and recipe.model.topics == "auto":
        corpus = held_out.training if held_out else fitter.full_corpus(recipe, dt.date.max)
        with fitter.context.stages.stage("evaluate", "Choosing the number of topics"):
            corpus, _ = fitter.with_side_table(recipe, corpus)
            recipe = recipe.with_model_settings(
                topics=training.choose_topics(estimator(recipe.model), corpus).n_topics
            )
    evaluations = [
        _evaluate_kind(fitter, recipe.with_model_settings(kind=kind), held_out, labels, fitted)
        for kind in kinds
    ]
    table = scores.table(evaluations)
    if len(table):
        write.store(EVALUATION, table.to_batches())
    else:
        write.manifest = write.manifest.with_table(EVALUATION.name, None)
    write.manifest = write.manifest.changed(evaluated=FitSettings.of(fitter.context.settings))
    return evaluations


def _current_topic_count(write: Transaction, recipe: FitSettings) -> int | None:
    """The number of topics of the current model, which the report shows, if it has these settings."""
    if write.manifest.chain and write.current_model().recipe == recipe:
        return len(model_store.read(write).record.topic_ids)
    return None


def _evaluate_kind(
    fitter: Fitter,
    recipe: FitSettings,
    held_out: study.Study | None,
    labels: Table | None,
    fitted: Fitted | None,
) -> Evaluation:
    evaluation = Evaluation(recipe.model.kind, verdict=["There is only one day, so none is held out."])
    if held_out:
        title = f"Evaluating {fitter.describe_model(recipe)}, from the days before {held_out.cut}"
        with fitter.context.stages.stage("evaluate", title) as update, warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # of the baselines
            fit = partial(fitter.fit_with_checkpoint, recipe, held_out.cut)
            evaluation = held_out.evaluate(estimator(recipe.model), update, fit)
    if labels and not has_probabilities(recipe.model.kind):
        name = estimator_class(recipe.model.kind).__name__
        evaluation.verdict.append(f"{name} has no mixes, and so no largest topic, accuracy or NMI.")
    elif labels:
        fitted = fitted or fitter.fit(recipe, dt.date.max, "evaluate", "For the labels, fitting {}")
        with fitter.context.stages.stage("evaluate", "Comparing topics with labels"):
            match = agreement(fitted.table("mixes"), labels)
        n_topics = len(fitted.record.topic_ids)
        evaluation.labelled_documents = match.documents
        evaluation.topics = evaluation.topics or n_topics
        evaluation.add(TOPICS, accuracy=match.accuracy, nmi=match.nmi)
        if match.labels != n_topics:
            evaluation.verdict.append(
                f"Accuracy matches {n_topics:,} topics to {match.labels:,} labels, one to one."
            )
    return evaluation


def _hold_out(fitter: Fitter) -> study.Study:
    """Holds out the workspace's last days."""
    present_days = fitter.write.manifest.present_days
    settings = fitter.context.settings
    cut, days = study.window(
        min(present_days), max(present_days), settings.evaluate.cut, settings.evaluate.days
    )
    with fitter.context.stages.stage("evaluate", f"Holding out the days from {cut}"):
        # A page must have the same name before and after the cut.
        names = fitter.page_names(list(fitter.write.manifest.days), fitter.session)
        return study.Study(
            partial(fitter.corpus, names=names),
            cut,
            days,
            Pruning(**settings.vocabulary.model_dump()),
            settings.evaluate.mode,
        )
