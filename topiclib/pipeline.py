"""The order of things: ingest, fit, evaluate, commit, MLflow. A command stores all of its work or none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from topiclib import summaries
from topiclib.errors import InputError
from topiclib.evaluation import sheets
from topiclib.evaluation.results import Evaluation
from topiclib.files import Folder
from topiclib.models import saved
from topiclib.progress import Stages
from topiclib.settings import Kind, Model, Settings
from topiclib.spark.application import Application
from topiclib.steps import Steps
from topiclib.storage import corpora, tracking
from topiclib.storage.workspace import SPARK_LOGS, Transaction, transaction


def execute(
    folder: Folder,
    settings: Settings,
    show: Callable[[str], None],
    *,
    inputs: Sequence[str] = (),
    fit: bool = False,
    evaluate: bool = False,
    compare: Sequence[Kind] = (),
) -> None:
    """Runs the steps that are asked for. `show` takes the summaries."""
    stages, results, evaluation, compared = Stages(), [], None, []
    with Application(settings.spark, folder / SPARK_LOGS, stages) as spark, transaction(folder) as write:
        settings = write.settled(settings)
        if (evaluate or compare) and not fit and write.manifest.model:
            settings = _like_model(settings, saved.read_record(write.model_folder()))
        steps = Steps(write, settings, spark, stages)
        if inputs:
            results.append(steps.ingest(inputs))
        if fit:
            steps.fit()
            results.append(summaries.fitted(write.model_folder()))
        if evaluate:
            try:
                (evaluation,) = steps.evaluate([settings.model.kind])
                results.append(sheets.evaluated(evaluation))
            except InputError as error:  # a short history is no reason to lose the model
                if not fit:
                    raise
                results.append(f"Not evaluated: {error}.")
        if compare:
            compared = steps.evaluate(compare)
            results.append(sheets.compared(compared))
    show("\n\n".join(results))
    if fit or evaluate or compare:
        work = tracking.Work(
            name=f"{settings.model.kind if fit else 'compare' if compare else 'evaluate'}-{write.id}",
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
            logged = tracking.log(work, folder, [_child(work, found) for found in compared])
        show(f"\nLogged as MLflow run {logged.id}. To browse it:\n  {logged.browser}")


def _child(parent: tracking.Work, found: Evaluation) -> tracking.Work:
    model = parent.settings.model
    model = model.model_copy(update={"kind": found.kind, "topics": found.topics or model.topics})
    return replace(
        parent,
        name=found.kind,
        evaluation=found,
        settings=parent.settings.model_copy(update={"model": model}),
        seconds={"fit": found.seconds} if found.seconds else {},
        overview=sheets.evaluated(found),
    )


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
