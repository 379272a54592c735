"""The commands that show the current model: `report` and `show`. They change no table."""

from __future__ import annotations

import importlib
from collections import Counter
from functools import partial

from topiclib.core import privacy
from topiclib.core.catalogue import EVALUATION, INGEST
from topiclib.ingest.reasons import OUTCOMES
from topiclib.pipeline.context import Context
from topiclib.pipeline.workspace_names import WorkspaceNames
from topiclib.report import people, terminal, truth
from topiclib.report.report_data import ReportData
from topiclib.report.topics import Topics
from topiclib.storage import corpora, model_store
from topiclib.storage.workspace import REPORT, Snapshot, Transaction
from topiclib.storage.writing import transaction
from topiclib.tracking import expiry, runs, work


def report(context: Context) -> str:
    """Writes the report. It holds the lock, or it could show a user whom `forget` erases meanwhile."""
    Snapshot(context.folder).current()
    prepare(context)
    with transaction(context.folder) as write:
        return Report(context, write).write().attach()


def prepare(context: Context) -> None:
    """Has the plotting libraries loaded in the background, where the plots will be drawn."""
    context.background.start(_load_plots)


def _load_plots() -> None:
    importlib.import_module("topiclib.report.plots")


def show(context: Context, user: str | None, n_pages: int, distinctive: bool) -> str:
    workspace = Snapshot(context.folder)
    topics = Topics(fitted := model_store.read(workspace))
    if user is None:
        return terminal.topics(topics, workspace.nouns, n_pages, distinctive).strip()
    (name,) = WorkspaceNames(workspace).known([user], fitted.table("users"))
    return terminal.path(people.path_of(fitted, name), topics)


class Report:
    """The report of the current model. Its plots are drawn in the background as soon as it is made."""

    def __init__(self, context: Context, workspace: Transaction) -> None:
        from topiclib.report import figures, page

        self._context = context
        self._workspace = workspace
        self._report_data = _report_data(context, workspace)
        whole_figures = figures.without_users(self._report_data).items()
        self._images = {f"{name}.png": context.background.start(one.png) for name, one in whole_figures}
        self._draft = page.begin_report(self._report_data, context.background)

    def write(self) -> Report:
        with self._context.stages.stage("report", "Writing the report"):
            self._page = self._draft.text()
            self._workspace.folder.delete(REPORT)
            self._workspace.folder.write(REPORT, self._page.encode())
        return self

    def attach(self) -> str:
        """Adds it and its plots to the model's run, if there is one. Returns where the report is."""
        from topiclib.report import page

        workspace = self._workspace
        store = self._context.mlflow
        where = f"The report is in {workspace.folder}/{REPORT}"
        if not (store.exists and (receipt := work.receipt_of_model(workspace, workspace.current().id))):
            return where
        failed = "the report is in the workspace, but adding it to the model's run in {} failed: {}"
        with self._context.stages.stage("report", "Adding the report to MLflow"):
            images = {name: image() for name, image in self._images.items()}
            with store.failing_as(failed):
                whole = self._context.settings.mlflow.user_factors and runs.has_users(
                    store.client, receipt.run
                )
                whole = whole and not expiry.has_expired(store.own_artifacts, receipt.run)
                copy = self._page if whole else page.report(self._report_data, with_users=False)
                runs.attach_report(store.client, receipt.run, workspace, copy, images)
        return where


def _report_data(context: Context, workspace: Snapshot) -> ReportData:
    fitted = model_store.read(workspace)
    manifest = workspace.manifest
    sources = workspace.sources()
    if manifest.days and corpora.engine_for(workspace, context.settings) == "spark":
        large = model_store.read(workspace, context.spark.session)
        fitted = fitted._replace(tables=fitted.tables | {"users": large.tables["users"]}, mixes=large.mixes)
    lines = Counter[tuple[str, str]]()
    for row in workspace.rows(INGEST):
        lines[row["outcome"], row["reason"]] += row["lines"]
    scores = []
    own = workspace.current().recipe
    asked = manifest.evaluated and manifest.evaluated.but(kind=own.model.kind).model_dump()
    if asked == own.model_dump():
        scores = workspace.rows(EVALUATION)
    hidden = manifest.pseudonymize != "none"
    return ReportData(
        fitted,
        workspace.nouns.among(fitted.record.corpus["users"], fitted.record.corpus["documents"]),
        [row for row in scores if row["kind"] == fitted.record.kind],
        dict(sorted((+lines).most_common(), key=lambda pair: OUTCOMES.index(pair[0][0]))),
        truth.folder_beside(source.file for source in sources),
        partial(_pseudonym, workspace) if hidden else str,
    )


def _pseudonym(workspace: Snapshot, address: str) -> str:
    return privacy.pseudonym(workspace.secret, address)
