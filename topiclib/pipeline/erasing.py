"""The command `forget`, and the step that takes a removed file's titles out of the models.

`forget` erases the workspace in one commit. It first stores the marks of what it seeks, and deletes them
once no other place has any. So a later call can finish whatever this one could not.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

from topiclib.core.catalogue import REQUESTS
from topiclib.core.errors import InputError, TopiclibError
from topiclib.core.formatting import counted, printable, some
from topiclib.core.privacy import without_password
from topiclib.engines import Table
from topiclib.files.folder import Folder, is_uri, local_path
from topiclib.pipeline.context import Context
from topiclib.storage import corpora, erased, forgetting, mark_files, provenance
from topiclib.storage.traces import Traces
from topiclib.storage.workspace import ERASURES, PUBLISHED, REPORT, Snapshot, Transaction
from topiclib.storage.writing import transaction
from topiclib.tracking import erasure, stores, work
from topiclib.tracking.connection import REGISTRY_VARIABLE, Store, is_unity_catalog, sqlite_uri

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Show = Callable[[str], None]

MOST_FORGOTTEN = 100_000  # in one call


def forget(context: Context, users: Sequence[str], in_mlflow: bool, gone: Sequence[str], show: Show) -> None:
    """Raises a TopiclibError that lists what remains, after it has done all that it can.

    Args:
        in_mlflow: Whether to erase from a tracking server, rather than only to search it.
        gone: Published places and tracking stores that have been deleted for good.
    """
    if not 0 < len(users) <= MOST_FORGOTTEN:
        raise InputError(f"name from 1 to {MOST_FORGOTTEN:,} users to forget, not {len(users):,}")
    with transaction(context.folder) as write:
        if not write.number:
            write.require_counts()
        known_gone = {_known_place(write, place) for place in gone}
        traces = _from_workspace(context, write, users, show)
        elsewhere = _Elsewhere(context, write, traces, known_gone, show)
        elsewhere.from_mlflow(in_mlflow)
        for place in write.manifest.published:
            elsewhere.from_published(place)
        write.append()
        if not elsewhere.remains:
            write.folder.delete(ERASURES)
        elsewhere.check_deleted_copies()
    if elsewhere.remains:
        listed = indent("\n".join(elsewhere.remains), "  ")
        raise TopiclibError(f"they are not yet erased everywhere. Mend this, and run it again:\n{listed}")


def drop_removed_titles(context: Context, write: Transaction, before: Snapshot) -> bool:
    """Takes the titles that only removed rows gave out of the stored models. The caller commits.

    Returns whether there were any.
    """
    spark = _session(context, write)
    traces = provenance.traces_of_removal(before, write, spark)
    if not traces.has_content:
        return False
    eraser = forgetting.Eraser(write, spark, traces)
    eraser.from_models()
    traces = traces.with_texts(eraser.lost_groups)
    work.erase(write, traces)
    write.folder.delete(REPORT)
    forgetting.from_text(write.folder, traces)
    if folder := context.mlflow.own_artifacts:
        erasure.from_folder(folder, traces)
    return True


def _session(context: Context, workspace: Snapshot) -> SparkSession | None:
    return context.spark.session if corpora.engine_for(workspace, context.settings) == "spark" else None


def _known_place(workspace: Snapshot, given: str) -> str:
    """A place or a store as the manifest names it."""
    manifest = workspace.manifest
    name = stores.name_of(
        given if is_uri(given) or given in manifest.tracking_stores else str(local_path(given))
    )
    own = str(workspace.folder / PUBLISHED)
    known = {place or own: place for place in (*manifest.published, *manifest.tracking_stores)}
    if name not in known:
        raise InputError(
            f"--gone takes a place that this workspace has published or logged to, and {name} is none. "
            f"It knows of {', '.join(known) or 'no such place'}"
        )
    return known[name]


def _from_workspace(context: Context, write: Transaction, users: Sequence[str], show: Show) -> Traces:
    """Returns what to look for elsewhere, which includes all that earlier calls left unfinished."""
    spellings = {user: forgetting.spellings(write, user) for user in users}
    names = set().union(*spellings.values())
    spark = _session(context, write)
    with context.stages.stage("forget", f"Forgetting {counted(len(spellings), 'user')}"):
        write.sweep_all()
        names |= provenance.other_names(write, names, spark)
        traces = provenance.traces_of(write, names, list(_published_views(context, write, names)), spark)
        eraser = forgetting.Eraser(write, spark, traces)
        earlier_requests = write.manifest.days_of(REQUESTS.name)
        eraser.from_days()
        if write.manifest.days_of(REQUESTS.name) != earlier_requests:
            _derive_titles(context, write, on_spark=bool(spark))
        eraser.from_tables()
        eraser.from_models()
        erased.add(write, names)

        traces = traces.with_texts(eraser.lost_groups)
        if eraser.found or traces.pages:
            mark_files.add(write.folder / ERASURES, traces.marks())
            write.folder.delete(REPORT)
        traces = traces.with_marks(mark_files.read(write.folder / ERASURES))
        work.erase(write, traces)
        forgetting.from_text(write.folder, traces)
        write.append()
        write.purge()
    missing = [printable(user) for user, stored in spellings.items() if not stored & eraser.found]
    show(f"Removed {counted(len(spellings) - len(missing), 'user')} from all tables and models.")
    if pages := traces.pages.clear:
        show(f"Removed {counted(len(pages), write.nouns.page)} that nobody else had.")
    if missing:
        show(f"Not in the workspace: {some(missing)}.")
    return traces


def _derive_titles(context: Context, write: Transaction, on_spark: bool) -> None:
    from topiclib.ingest.counting import titles
    from topiclib.pipeline import ingesting

    with closing(ingesting.engine(context, write, on_spark, needs_jvm=write.folder.needs_jvm)) as engine:
        titles.derive_anew(engine, write, write.sources())


def _published_views(context: Context, workspace: Snapshot, users: set[str]) -> Iterator[Table]:
    for place in workspace.manifest.published:
        from topiclib.pipeline import places

        with suppress(TopiclibError):  # it fails again when it is erased, and is then reported
            if views := places.views_in(places.folder_of(context, place), users):
                yield views


@dataclass
class _Elsewhere:
    """Erases traces outside the workspace's tables. No failure holds up the rest.

    Attributes:
        gone: The places and stores that have been deleted for good.
        remains: A sentence on each thing that is left.
    """

    context: Context
    write: Transaction
    traces: Traces
    gone: set[str]
    show: Show
    remains: list[str] = field(default_factory=list)
    _reached: list[Folder] = field(default_factory=list)
    _searched: set[str] = field(default_factory=set)

    def from_published(self, place: str) -> None:
        from topiclib.pipeline import places

        folder = None
        try:
            folder = places.folder_of(self.context, place)
            if place:
                self._reached.append(folder)
            outcomes = list(places.erase(folder, self.traces))
        except (TopiclibError, OSError) as error:
            name = place or str(self.write.folder / PUBLISHED)
            if place not in self.gone:
                self.remains.append(f"{without_password(str(error))}. Mount or restore it. {_if_gone(name)}")
            elif not (folder and (copies := folder.deleted_copies()) and copies.certain):
                self._let_go(place, name)
            return
        self.remains += [str(outcome) for outcome in outcomes if isinstance(outcome, TopiclibError)]
        if any(isinstance(outcome, str) for outcome in outcomes):
            self.show(f"Erased them from the published tables in {folder}, and from their earlier versions.")

    def from_mlflow(self, in_mlflow: bool) -> None:
        """The workspace's own runs are always erased. Another store's are only listed, unless `in_mlflow`."""
        given = self.context.mlflow
        given_name = stores.name_of(given.uri)
        if given.own_artifacts:
            with self._noting_failure():
                self._from_own_store(given.own_artifacts)
        for store in self.gone.intersection(self.write.manifest.tracking_stores):
            self._let_go(store, store)
        if given.uri and not given.is_own and given_name not in self.gone:
            with self._noting_failure():
                self._from_store(given, in_mlflow)
        marks = self.traces.marks()
        for store in self.write.manifest.tracking_stores:
            if store in self._searched or mark_files.is_cleared(self.write.folder / ERASURES, marks, store):
                continue
            remedy = f"Runs were logged to {store}: give --in-mlflow --set mlflow.tracking_uri={store}"
            if is_unity_catalog(store):
                remedy = f"Models were registered in {store}: set {REGISTRY_VARIABLE}={store}"
            self.remains.append(f"{remedy}. {_if_gone(store)}")
        if not self.remains:
            self.show("No MLflow run holds them now.")

    def check_deleted_copies(self) -> None:
        for folder in (self.write.folder, *self._reached):
            with self._noting_failure():
                copies = folder.deleted_copies()
                if copies and copies.certain:
                    self.remains.append(copies.advice)
                elif copies:
                    self.show(copies.advice)

    def _from_own_store(self, artifacts: Path) -> None:
        if n_runs := erasure.from_folder(artifacts, self.traces):
            self.show(f"Erased them from {counted(n_runs, 'MLflow run')} in the workspace, and their models.")
        store = self.context.mlflow
        database = store.own_database
        if not (database and database.exists()):
            return
        if not store.is_own:
            options = self.context.settings.mlflow.model_copy(update={"tracking_uri": sqlite_uri(database)})
            store = Store(options, self.write.folder)
        self._from_store(store, erase=True)
        if self.traces.heads:
            with store.failing_as("cannot compact {}: {}"):
                erasure.compact(database)

    def _from_store(self, store: Store, erase: bool) -> None:
        name = stores.name_of(store.uri)
        remembered = stores.names_of(store).intersection(self.write.manifest.tracking_stores)
        self._searched |= remembered
        advice = f". {_if_gone(name)}" if name in self.write.manifest.tracking_stores else ""
        failed = "cannot search the runs in {}: {}" + advice.replace("{", "{{").replace("}", "}}")
        with store.failing_as(failed):
            if store.file and not store.file.exists():  # MLflow would make an empty one
                raise TopiclibError("there is no such file")
            model = self.context.settings.mlflow.model
            findings = list(erasure.from_store(store, self.write, model, self.traces, erase))
        done = [f"  {printable(finding.description)}" for finding in findings if finding.erased]
        left = [f"  {printable(finding.description)}" for finding in findings if not finding.erased]
        if done:
            self.show("\n".join(["Erased them from these MLflow runs:", *done]))
        if left:
            self.show("\n".join(["These MLflow runs still hold some of them:", *left]))
            remedy = "see the list above" if erase else "add --in-mlflow"
            self.remains.append(f"Runs or model versions in {name} still hold some of them: {remedy}.")
        else:
            for cleared in remembered:
                mark_files.note_cleared(self.write.folder / ERASURES, self.traces.marks(), cleared)

    def _let_go(self, place: str, name: str) -> None:
        manifest = self.write.manifest
        self.write.manifest = manifest.changed(
            published=[other for other in manifest.published if other != place],
            mounts={other: mount for other, mount in manifest.mounts.items() if other != place},
            tracking_stores=[other for other in manifest.tracking_stores if other != place],
        )
        self.show(f"{name} is taken as deleted for good, and is no longer searched.")

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except (TopiclibError, OSError) as error:
            self.remains.append(without_password(str(error)))


def _if_gone(place: str) -> str:
    return f"If it has been deleted for good, add --gone {shlex.quote(place)}"
