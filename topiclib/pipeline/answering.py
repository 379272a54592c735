"""Calls an answer method of the workspace's current model, and streams the rows. It changes nothing."""

from __future__ import annotations

import secrets
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from topiclib.core import kinds
from topiclib.core.errors import AnswerWarning, InputError
from topiclib.core.formatting import printable
from topiclib.engines import Table
from topiclib.files import parquet
from topiclib.files.folder import Folder
from topiclib.fitted.answers.user_names import TableFile
from topiclib.models import answers
from topiclib.models.base import TopicModel
from topiclib.pipeline import loading
from topiclib.pipeline.context import Context
from topiclib.pipeline.progress import Stages
from topiclib.storage import model_store
from topiclib.storage.workspace import RECOMMEND_SCRATCH_PREFIX, Snapshot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class FileArgument(NamedTuple):
    """The path or URI of a table about users, as an argument for which the method takes a frame."""

    path: str


class CatalogueArgument(NamedTuple):
    """The path or URI of a catalogue of pages, as an argument for which the method takes a frame."""

    path: str


class VisitsArgument(NamedTuple):
    """The path or URI of a table of visits in progress, as an argument for which the method takes a frame."""

    path: str


class Questions:
    """Calls the answer methods of the workspace's current estimator. Spark starts only when one needs it."""

    def __init__(self, context: Context, workspace: Snapshot, scratch: Folder) -> None:
        self._context = context
        self._workspace = workspace
        self._scratch = scratch
        self._model_on_driver = loading.current_model(workspace)

    def ask(self, name: str, arguments: Mapping[str, Any], on_driver: bool = False) -> Table:
        """The rows of the method of that name. `on_driver` says that they need no pass over the users."""
        _require_answer(self._model_on_driver, name)
        arguments = dict(arguments)
        for parameter, value in arguments.items():
            if isinstance(value, FileArgument):
                arguments[parameter] = self._open_file(value, parameter, on_driver)
            elif isinstance(value, CatalogueArgument):
                arguments[parameter] = self._read_catalogue(value)
            elif isinstance(value, VisitsArgument):
                arguments[parameter] = self._read_visits(value)
        model = self._model_on_driver if on_driver else self._model
        with _printing_warnings(self._context.stages):
            return answers.answer_table(model, name, arguments)

    def _read_catalogue(self, argument: CatalogueArgument) -> Any:
        from topiclib.pipeline import page_catalogue  # loads the log formats

        catalogue, _ = page_catalogue.read(self._context, argument.path)
        known = model_store.read(self._workspace).page_names.to_pylist()
        return page_catalogue.named_as(catalogue, known).to_pandas()

    def _read_visits(self, argument: VisitsArgument) -> Any:
        from topiclib.pipeline import user_tables  # loads the log formats

        return user_tables.read_visits(self._context, argument.path)

    def _open_file(self, argument: FileArgument, parameter: str, on_driver: bool) -> TableFile:
        from topiclib.pipeline import user_tables  # loads the log formats, which few answers need

        file = user_tables.find(self._context, argument.path)
        spark = None if on_driver else self._spark
        return user_tables.StreamedFile(
            self._context, self._workspace, file, self._scratch / parameter, spark
        )

    @cached_property
    def _spark(self) -> SparkSession | None:
        return self._context.session_for(self._workspace)

    @cached_property
    def _model(self) -> TopicModel:
        return loading.current_model(self._workspace, self._spark) if self._spark else self._model_on_driver


def answer(
    context: Context, name: str, arguments: Mapping[str, Any], on_driver: bool, if_none: str
) -> Iterator[pa.RecordBatch]:
    """Yields the batches of `Questions.ask`, and prints `if_none` if they hold no row."""
    workspace = Snapshot(context.folder)
    workspace.take_goals(context.settings)
    n_rows = 0
    with _scratch_folder(workspace) as scratch:
        rows = Questions(context, workspace, scratch).ask(name, arguments, on_driver)
        for batch in stream_batches(rows, scratch / "rows"):
            n_rows += len(batch)
            yield batch
    if if_none and not n_rows:
        context.stages.say(if_none)


def stream_batches(rows: Table, scratch: Folder) -> Iterator[pa.RecordBatch]:
    """Yields at least one batch. Spark's rows come through files, so the driver never holds them all."""
    if not rows.engine.is_local:
        rows.write(scratch)
        yield from parquet.batches(scratch)
        return
    yield pa.RecordBatch.from_pylist([], rows.schema)
    yield from rows.batches()


def _require_answer(model: TopicModel, name: str) -> None:
    if not hasattr(model, name):
        able_kinds = " or ".join(
            kind for kind in kinds.ESTIMATORS if hasattr(kinds.estimator_class(kind), name)
        )
        command = name.replace("_", "-")
        raise InputError(f"the {model.kind} model cannot answer {command}: fit with model.kind={able_kinds}")


@contextmanager
def _printing_warnings(stages: Stages) -> Iterator[None]:
    """Prints each warning about an answer as a plain line. Other warnings are shown as usual."""
    show_as_usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *location: Any, **options: Any) -> None:
        if issubclass(category, AnswerWarning):
            stages.say(f"warning: {printable(str(message))}")
        else:
            show_as_usual(message, category, *location, **options)

    with warnings.catch_warnings(action="always", category=AnswerWarning):
        warnings.showwarning = show
        yield


@contextmanager
def _scratch_folder(workspace: Snapshot) -> Iterator[Folder]:
    name = f"tmp/{RECOMMEND_SCRATCH_PREFIX}{secrets.token_hex(6)}"
    try:
        yield workspace.folder / name
    finally:
        workspace.folder.delete(name)
