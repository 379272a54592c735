"""The order: ingest, fit or update, evaluate, commit, report, MLflow. A command stores all or nothing."""

import copy
import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from topiclib.core.errors import InputError
from topiclib.core.kinds import HOMES
from topiclib.core.privacy import without_password
from topiclib.core.settings import Settings
from topiclib.fitted.scores import Evaluation
from topiclib.models.evaluation import score_tables
from topiclib.models.training import side_columns
from topiclib.pipeline import choosing, evaluating, expiring, reporting, run_logging, summaries, updating
from topiclib.pipeline.context import Context
from topiclib.pipeline.fitting import Fitter
from topiclib.storage import checkpoints, corpora, model_store, retention
from topiclib.storage.manifest import FitSettings
from topiclib.storage.workspace import Transaction
from topiclib.storage.writing import transaction
from topiclib.tracking import runs, work
from topiclib.tracking.connection import NO_STORE

Show = Callable[[str], None]


@dataclass
class _Done:
    """What a command has done, as far as its run records it."""

    verb: str
    days: list[dt.date]
    engine: str
    summaries: list[str]
    fitted: bool = False
    new_mixes: int | None = None  # None if the current model is not this command's
    evaluation: Evaluation | None = None
    compared: list[Evaluation] = field(default_factory=list)


def fit(
    context: Context,
    show: Show,
    until: dt.date | None = None,
    inputs: Sequence[str] = (),
    unless_past: bool = False,
) -> None:
    """The command `fit` or, with inputs, `run`."""
    context.mlflow.prepare(context.background)
    if inputs:
        reporting.prepare(context)
    with transaction(context.folder) as write:
        if unless_past and until and write.manifest.chain and write.current().last_day > until:
            return show(f"Nothing to do: the model has seen the days up to {write.current().last_day}.")
        context = context._replace(settings=write.settled(context.settings))
        ingested = []
        if inputs:
            from topiclib.pipeline.ingesting import ingest_into

            ingested.append(ingest_into(context, write, inputs))
        fitter = Fitter(context, write)
        _finish(
            fitter,
            _fit(fitter, until, evaluate=bool(inputs) and context.settings.evaluate.in_run),
            show,
            ingested,
            report=bool(inputs),
        )


def update(context: Context, show: Show, until: dt.date | None = None, or_fit: bool = False) -> None:
    with transaction(context.folder) as write:
        if or_fit and not write.manifest.chain:
            fitter = Fitter(context._replace(settings=write.settled(context.settings)), write)
            return _finish(fitter, _fit(fitter, until, evaluate=False), show)
        recipe = write.current().recipe
        settings = write.settled(context.settings)
        fitter = Fitter(context._replace(settings=settings.model_copy(update=dict(recipe))), write)
        if not (done := updating.update(fitter, until or _newest(fitter))):
            show(f"Nothing new: the model has seen the days up to {write.current().last_day}.")
            return _publish(fitter, show)
        if not done.days:
            write.commit()
            show(done.note)
            return _publish(fitter, show)
        fitted = model_store.read(write)
        texts = [
            done.note,
            summaries.matched(fitted.record) if done.refitted else "",
            summaries.updated(fitted, done.days),
        ]
        outcome = _Done(
            "update", done.days, done.engine, ["\n".join(filter(None, texts))], done.refitted, done.new_mixes
        )
        _finish(fitter, outcome, show, retain=True)


def remove(context: Context, show: Show, files: Sequence[str], days: Sequence[dt.date]) -> None:
    """Takes counts out, and takes the model to where it would have been without them."""
    from topiclib.pipeline import erasing, removing

    with transaction(context.folder) as write:
        before = copy.copy(write)
        removed = removing.remove(context, write, files, days)
        lost_titles = erasing.drop_removed_titles(context, write, before)
        if write.manifest.changed_from:
            _unlearn(context, write, show, removed)
        else:
            write.commit()
            show(removed)
        if lost_titles:
            write.purge()


def _unlearn(context: Context, write: Transaction, show: Show, removed: str) -> None:
    seen = write.current()
    settings = write.settled(context.settings)
    fitter = Fitter(context._replace(settings=settings.model_copy(update=dict(seen.recipe))), write)
    if done := updating.unlearn(fitter):
        summary = summaries.updated(model_store.read(write), done.days)
        outcome = _Done("update", done.days, done.engine, [summary], done.refitted, done.new_mixes or 1)
    else:
        outcome = _fit(fitter, max(seen.last_day, min(write.manifest.days)), evaluate=False)
    _finish(fitter, outcome, show, [removed])


def evaluate(context: Context, show: Show, kinds: Sequence[str] | None = None) -> None:
    """The command `evaluate` or, with a list of kinds, `compare`. An empty list is all that can be fitted."""
    with transaction(context.folder) as write:
        fitter = Fitter(context._replace(settings=_like_model(write, write.settled(context.settings))), write)
        choosing.settle(fitter, dt.date.max)
        settings = fitter.context.settings
        if kinds is not None and not kinds:
            kinds = [
                kind
                for kind in HOMES
                if not (needs := side_columns(kind)) or getattr(settings.model, needs.noun)
            ]
        found = evaluating.evaluate(fitter, kinds or [settings.model.kind])
        days = list(write.manifest.days)
        engine = corpora.engine_for(write, settings)
        if kinds:
            _finish(
                fitter,
                _Done("compare", days, engine, [score_tables.compared(found)], compared=found),
                show,
            )
        else:
            _finish(
                fitter,
                _Done("evaluate", days, engine, [score_tables.evaluated(found[0])], evaluation=found[0]),
                show,
            )


def log(context: Context, show: Show) -> None:
    with transaction(context.folder) as write:
        write.require_counts()
        if not work.waiting(write):
            show("Nothing to log: no run is waiting.")
        _publish(Fitter(context, write), show)


def _fit(fitter: Fitter, until: dt.date | None, evaluate: bool) -> _Done:
    write = fitter.write
    _retain(fitter)
    write.require_counts()
    end = min(until or _newest(fitter), dt.date.max - dt.timedelta(1)) + dt.timedelta(1)
    choices = choosing.settle(fitter, end)
    settings = fitter.context.settings
    model = fitter.make_current(FitSettings.of(settings), end)
    days = [day for day in write.manifest.days if day < end]
    engine = corpora.engine_for(write, settings)
    summary = summaries.fitted(model_store.read(write), write.nouns, choices)
    outcome = _Done(model.record.kind, days, engine, [summary], fitted=True, new_mixes=1)
    if evaluate:
        try:
            (outcome.evaluation,) = evaluating.evaluate(fitter, [settings.model.kind], model)
            outcome.summaries.append(score_tables.evaluated(outcome.evaluation))
        except InputError as error:  # a short history is no reason to lose the model
            outcome.summaries.append(f"Not evaluated: {error}.")
    return outcome


def _retain(fitter: Fitter) -> None:
    keep = fitter.context.settings.retention.days
    if warning := retention.warning(retention.apply(fitter.write, keep), keep):
        fitter.context.stages.say(warning)


def _newest(fitter: Fitter) -> dt.date:
    days = fitter.write.manifest.days
    present = fitter.write.manifest.present_days
    if len(present) < len(days):
        fitter.context.stages.say(f"warning: days in the future, such as {max(days)}, are left out")
    return max(present, default=dt.date.min)


def _finish(
    fitter: Fitter,
    outcome: _Done,
    show: Show,
    before: Sequence[str] = (),
    retain: bool = False,
    report: bool = False,
) -> None:
    write = fitter.write
    settings = fitter.context.settings
    if fitter.context.mlflow.uri:
        work.enqueue(write, _work(fitter, outcome))
        stored = write.current() if outcome.new_mixes else None
        if stored and stored.id == stored.fit and runs.too_large(write, stored, 1, settings.mlflow):
            model_store.pin(write)
    else:
        fitter.context.stages.say(f"warning: this run is not logged, as {NO_STORE}")
    if retain:
        _retain(fitter)
    work.tidy(write)
    write.commit()
    show("\n\n".join([*before, *outcome.summaries]))
    try:
        if report:
            _publish_with_report(fitter, show)
        else:
            _publish(fitter, show, outcome.fitted)
    finally:
        for checkpoint in fitter.checkpoints:
            checkpoint.delete()
        if outcome.fitted:  # it takes the place of any fit that was broken off
            checkpoints.clear(write.folder)


def _publish_with_report(fitter: Fitter, show: Show) -> None:
    report = reporting.Report(fitter.context, fitter.write)
    try:
        _publish(fitter, show, after_fit=True)
    finally:  # MLflow being down is no reason to have no report
        report.write()
    show(f"\n{report.attach()}")


def _publish(fitter: Fitter, show: Show, after_fit: bool = False) -> None:
    try:
        if fitter.context.mlflow.uri:
            for text in run_logging.publish(fitter):
                show(f"\n{text}")
        elif work.waiting(fitter.write):
            fitter.context.stages.say(f"warning: runs are waiting to be logged, but {NO_STORE}")
    finally:  # last, since a run that has waited may have expired meanwhile
        expiring.expire(fitter, after_fit)


def _work(fitter: Fitter, outcome: _Done) -> work.PendingRun:
    write = fitter.write
    stages = fitter.context.stages
    parent = write.before.chain[-1] if write.before.chain and outcome.new_mixes is not None else None
    receipt = work.receipt_of_model(write, parent)
    # Those that are left out can hold passwords.
    secrets = {"mlflow": {"tracking_uri"}, "spark": {"conf", "remote"}}
    settings = fitter.context.settings.model_dump(mode="json", exclude=secrets)
    if master := settings["spark"]["master"]:
        settings["spark"]["master"] = without_password(master)
    described = work.PendingRun(
        name=f"{outcome.verb}-{write.id}",
        model=None if outcome.new_mixes is None else write.current().id,
        fitted=outcome.fitted,
        new_mixes=outcome.new_mixes or 1,
        parent=parent,
        parent_run=receipt.run if receipt else None,
        evaluation=outcome.evaluation,
        settings=settings,
        engine=outcome.engine,
        dataset=run_logging.dataset(write, outcome.days),
        input=run_logging.input_summary(write),
        seconds=dict(stages.seconds),
        started=stages.started,
        overview="\n\n".join(outcome.summaries),
    )
    return described.model_copy(
        update={"children": [run_logging.child(described, one) for one in outcome.compared]}
    )


def _like_model(write: Transaction, settings: Settings) -> Settings:
    """The settings, with the current model's wherever none were given."""
    if not write.manifest.chain:
        return settings
    groups = {
        name: type(stored)(**stored.model_dump() | getattr(settings, name).model_dump(exclude_unset=True))
        for name, stored in write.current().recipe
    }
    return settings.model_copy(update=groups)
