"""From a command's stored result to MLflow: describes its run, and logs all runs that are waiting."""

import datetime as dt
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from textwrap import indent

from topiclib.core.catalogue import INGEST
from topiclib.core.settings import Mlflow
from topiclib.fitted.scores import Evaluation
from topiclib.models.evaluation import score_tables
from topiclib.pipeline import promotion
from topiclib.pipeline.fitting import Fitter
from topiclib.storage import model_store
from topiclib.storage.workspace import Snapshot
from topiclib.tracking import registry, runs, stores, work
from topiclib.tracking.connection import Store
from topiclib.tracking.work import CountsRead, PendingRun, Receipt

_FAILED = (
    "the result is stored in the workspace, but logging to {} failed: {}. "
    "`topiclib log` tries again, with other mlflow settings if you give any"
)


def dataset(workspace: Snapshot, days: Sequence[dt.date]) -> CountsRead:
    held = [workspace.manifest.days[day] for day in days]
    wanted = set(days)
    content = [(str(day), one.rows, one.digest) for day, one in zip(days, held, strict=True)]
    return CountsRead(
        first_day=str(min(days, default=dt.date.max)),
        last_day=str(max(days, default=dt.date.max)),
        days=len(days),
        rows=sum(one.rows for one in held),
        digest=hashlib.sha256(repr(content).encode()).hexdigest()[:16],
        files={
            source.file: source.digest for source in workspace.sources() if wanted.intersection(source.days)
        },
    )


def input_summary(workspace: Snapshot) -> dict[str, int]:
    rows = workspace.rows(INGEST)
    summary = Counter(files=len({row["source"] for row in rows}), days=len(workspace.manifest.days))
    for row in rows:
        for name in ("lines", f"lines.{row['outcome']}", f"lines.{row['outcome']}.{row['reason']}"):
            summary[name] += row["lines"]
    return dict(summary)


def child(parent: PendingRun, found: Evaluation) -> PendingRun:
    model = parent.settings["model"]
    changes = {
        "name": found.kind,
        "evaluation": found,
        "settings": parent.settings
        | {"model": model | {"kind": found.kind, "topics": found.topics or model["topics"]}},
        "seconds": {"fit": found.seconds} if found.seconds else {},
        "overview": score_tables.evaluated(found),
    }
    return parent.model_copy(update=changes)


def publish(fitter: Fitter) -> Iterator[str]:
    """Oldest first, so that the alias ends where it would have. Yields what became of each."""
    context = fitter.context
    write = fitter.write
    store = context.mlflow
    for own in work.waiting(write):
        with context.stages.stage("mlflow", "Logging to MLflow", animated=False), store.failing_as(_FAILED):
            receipt = _log(fitter, store, work.read(write, own))
            work.acknowledge(write, own, receipt)
        yield "\n".join(
            filter(
                None,
                [
                    receipt.registry,
                    f"Logged as MLflow run {receipt.run}. To browse it:",
                    indent(receipt.browser, "  "),
                ],
            )
        )


def _log(fitter: Fitter, store: Store, waiting: PendingRun) -> Receipt:
    """Logs a run with the `mlflow` settings of the command that made it, where this one gives no others."""
    options = Mlflow(
        **waiting.settings["mlflow"] | fitter.context.settings.mlflow.model_dump(exclude_unset=True)
    )
    experiment = store.experiment(options.experiment)
    write = fitter.write
    stores.remember(write, store)
    with runs.logged(store.client, experiment, write, waiting, options) as run:
        receipt = Receipt(run=run, browser=store.browser(experiment, run))
        if waiting.model and options.register_model:
            stored = write.manifest.models[waiting.model]
            if (fitted := model_store.read(write, stored=stored)).record.has_probabilities:
                judge = partial(promotion.judge, fitter, stored)
                receipt.champion, receipt.registry = registry.register(
                    store, run, write, stored, fitted, options, judge
                )
    return receipt
