"""A fitted model as files: JSON and Parquet, never pickle.

    model-00000001.json          the record; written last, so a model is whole once it is there
    00000001/<table>/*.parquet   one folder for each table that the record names

Saving over a model writes the next number and then deletes the last, so a failed save loses nothing.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from topiclib.core import catalogue
from topiclib.core.catalogue import NEIGHBOURHOODS, PAGE_COLUMNS, PARAMETERS, Home
from topiclib.core.errors import InputError
from topiclib.core.kinds import estimator_class, has_probabilities
from topiclib.corpus import page_table
from topiclib.corpus.bounds import Bounds
from topiclib.engines import Lazy, Table, made
from topiclib.engines.local_tables import LocalTable
from topiclib.files import records
from topiclib.files.folder import Folder
from topiclib.files.records import FORMAT_VERSION
from topiclib.fitted import migration
from topiclib.fitted.matching import TopicMatch
from topiclib.fitted.tables import matrices, matrix_names
from topiclib.inference import fading
from topiclib.inference.fading import Fading
from topiclib.inference.forecast.popularity import Scales
from topiclib.inference.interface import Factors
from topiclib.inference.states import Columns

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

FIRST = "00000001"  # the folder of the tables that are first saved
_PREFIX = "model-"
_OWN_FILE = re.compile(rf"{_PREFIX}\d{{8}}\.json|(?P<number>0\d{{7}})/(?P<table>\w+)/.*|\..*")


class Origin(BaseModel):
    """The fit that a model's updates go on from."""

    last_day: dt.date
    pages: int
    views: int
    shares: list[float]  # of the topics
    bounds: Bounds  # on what one user counts for


class Record(BaseModel):
    """All that is known of a fit apart from its tables. Nothing in it names a user."""

    format_version: int = FORMAT_VERSION
    kind: str
    arguments: dict[str, Any]
    corpus: dict[str, int]
    first_day: dt.date
    last_day: dt.date
    objectives: list[float]
    converged: bool
    topic_ids: list[int]  # in the order of the model's arrays
    topic_names: dict[int, str] = {}  # as `topiclib label` gave them
    topic_shares: list[float]
    topic_curve: dict[int, float]  # held-out perplexity by number of topics, where that was chosen
    learned: dict[str, Any]
    pull: float = 0  # how far the topics were taken towards popularity, which would have predicted better
    side_rows: dict[str, int] = {}  # of the outcomes or links, as `SideTable.counts`
    match: TopicMatch | None  # with the model before the fit, if there was one
    origin: Origin
    min_users: int  # as `vocabulary` says, for the pages that updates bring
    max_pages: int
    scales: Scales = Scales()  # of the forecast
    tables: list[str]
    from_format_1: bool = False  # only `migration` reads it
    mixes_at: list[str] = []  # relative folders, where an updated model in a workspace shares earlier days
    states_at: list[str] = []  # likewise, in layers: a user's state is in the last that has them

    @property
    def has_probabilities(self) -> bool:
        return has_probabilities(self.kind)

    @property
    def hindsight_until(self) -> dt.date | None:
        """The last day, if any, whose stored mixes cannot be had without the users' later days."""
        return migration.hindsight_until(self)

    def require(self, table: str) -> None:
        """Says why, if this kind of model has no such table."""
        if table in self.tables:
            return
        if table == "changes":
            raise InputError(
                f"the {self.kind} model's topics hold still, so no page rises or falls in them: "
                "fit dtm, topic-tracking or hypergraph"
            )
        if table in ("effects", NEIGHBOURHOODS.name):
            wanted, kind = ("effects", "supervised") if table == "effects" else ("links", "relational")
            raise InputError(f"the {self.kind} model has no {wanted}: fit with model.kind={kind}")
        if self.has_probabilities:
            raise InputError(f"the {self.kind} model has no table {table}")
        lacking = "trends" if table == "trends" else "forecasts, recommendations or updates"
        raise InputError(f"the {self.kind} model has no probabilities, and so no {lacking}: fit another kind")

    @property
    def newcomer(self) -> np.ndarray:
        """The mix expected of an unknown user."""
        return estimator_class(self.kind)._newcomer_mix(self)  # noqa: SLF001


class ChangedStates(NamedTuple):
    """The states of the users whom an update has met."""

    table: Table
    users: int


class Fitted(NamedTuple):
    record: Record
    tables: dict[str, Table | Lazy]  # all but `mixes`
    mixes: tuple[Table | Lazy, ...]  # in parts, by rising days
    lazily_from: str | None = None  # the folder that Spark is still to read some tables from
    changed: ChangedStates | None = None

    @property
    def refit_reason(self) -> str | None:
        """Why the last update found a refit due, if it did."""
        rows = self.table("updates").arrow().to_pylist() if self.record.has_probabilities else []
        return rows[-1]["refit_reason"] if rows and rows[-1]["refit_due"] else None

    @property
    def fading(self) -> Fading:
        return fading.read(self.table("fading").arrow(), np.array(self.record.origin.shares))

    @property
    def page_names(self) -> pa.Array:
        return page_table.names(self.pages([]))

    def pages(self, columns: Sequence[str] | None = None) -> pa.Table:
        """The table of pages, as `corpus.pages`. Only `page` and these columns are read, or else all.

        A column that was declared after the model was saved is null.
        """
        columns = list(PAGE_COLUMNS) if columns is None else columns
        parameters = self.table(PARAMETERS.name)
        stored = [name for name in columns if name in parameters.schema.names]
        return page_table.conformed(parameters.select(["page", *stored]).arrow(), columns)

    def factors(self) -> Factors:
        """Rebuilds what the fit learned, as the model's kind holds it."""
        estimator = estimator_class(self.record.kind)(**self.record.arguments)
        return estimator._restore(self.matrices(), self.record.learned)  # noqa: SLF001

    def matrices(self) -> Columns:
        """Reads the `matrices` of its factors."""
        parameters = self.table(PARAMETERS.name)
        return matrices(parameters.select(matrix_names(parameters.schema)).arrow())

    def table(self, name: str) -> Table:
        self.record.require(name)
        if name == "labels" and self.record.topic_names:
            rows = (table := made(self.tables[name])).arrow()
            texts = [self.record.topic_names.get(row["topic"], row["label"]) for row in rows.to_pylist()]
            return table.from_arrow(rows.set_column(rows.schema.get_field_index("label"), "label", [texts]))
        if name != "mixes":
            return made(self.tables[name])
        *earlier, last = map(made, self.mixes)
        return last.concat(earlier) if earlier else last


def write(
    fitted: Fitted, folder: Folder, mixes_at: Sequence[str] = (), states_at: Sequence[str] = ()
) -> None:
    """Saves a model. With `mixes_at` or `states_at`, that table is already stored in those folders."""
    old = records.numbers(folder, _PREFIX)
    # A newer format is not ours to replace, so the record is read in any case.
    held = read_record(folder) if old else None
    tables = {spec.name for spec in catalogue.tables(Home.MODEL)}
    tables.update(fitted.record.tables, held.tables if held else ())
    matches = [_OWN_FILE.fullmatch(name) for name in folder.list()]
    if not all(match and match["table"] in (None, *tables) for match in matches):
        raise InputError(f"{folder} holds other files than a model: save into a new or empty folder")
    if held == fitted.record and fitted.lazily_from == str(folder):
        return
    used = {*old, *(int(match["number"]) for match in matches if match and match["number"])}
    number = max(used, default=0) + 1
    shared = {"mixes": mixes_at, "states": states_at}
    try:
        for name in fitted.record.tables:
            if not shared.get(name):
                table = fitted.table(name) if name == "mixes" else made(fitted.tables[name])
                table.write(folder / f"{number:08d}" / name)
    except BaseException:
        folder.delete(f"{number:08d}")
        raise
    folder.sync(f"{number:08d}")
    record = fitted.record.model_copy(update={"mixes_at": list(mixes_at), "states_at": list(states_at)})
    records.write(folder, records.name(number, _PREFIX), record)
    for stale in used:
        folder.delete(records.name(stale, _PREFIX))
        folder.delete(f"{stale:08d}")


def read(folder: Folder, spark: SparkSession | None = None) -> Fitted:
    """Opens a model. No table is read until it is used, so the folder must stay."""
    record = read_record(folder)
    stored = tables_folder(folder)

    def table(name: str) -> Lazy:
        session = None if catalogue.of_model(name).on_driver else spark
        return Lazy(lambda: stored_table(session, stored / name))

    tables: dict[str, Table | Lazy] = {name: table(name) for name in record.tables if name != "mixes"}
    if "states" in tables:
        layers = [folder / name for name in record.states_at] or [stored / "states"]
        tables["states"] = Lazy(lambda: stored_layers(spark, layers))
    parts = [folder / name for name in record.mixes_at] or [stored / "mixes"]
    mixes = Lazy(partial(stored_mixes, record, spark, parts))
    current = record.model_copy(update={"format_version": FORMAT_VERSION})
    return Fitted(current, migration.tables(record, tables), (mixes,), str(folder) if spark else None)


def detached(fitted: Fitted) -> Fitted:
    """The model with every table that is not Spark's read into memory."""

    def held(table: Table) -> Table:
        return table.from_arrow(table.arrow()) if isinstance(table, LocalTable) else table

    tables: dict[str, Table | Lazy] = {name: held(made(table)) for name, table in fitted.tables.items()}
    return fitted._replace(tables=tables, mixes=(held(fitted.table("mixes")),))


def stored_table(spark: SparkSession | None, *folders: Folder) -> Table:
    if spark is None:
        return LocalTable.stored(*folders)
    from topiclib.engines.spark.tables import SparkTable

    return SparkTable.stored(spark, *folders)


def stored_layers(spark: SparkSession | None, folders: Sequence[Folder]) -> Table:
    return reduce(
        lambda older, newer: newer.upsert_into(older),
        (migration.states(stored_table(spark, one)) for one in folders),
    )


def stored_mixes(record: Record, spark: SparkSession | None, folders: Sequence[Folder]) -> Table:
    """A model's mixes in some of its folders, which are given by rising days."""
    return migration.mixes(record, folders, partial(stored_table, spark))


def read_record(folder: Folder) -> Record:
    """The record in the current format, but with the `format_version` of the stored tables."""
    upgrade = partial(migration.record, tables=tables_folder(folder))
    return records.read(folder, records.name(_latest(folder), _PREFIX), Record, upgrade)


def tables_folder(folder: Folder) -> Folder:
    return folder / f"{_latest(folder):08d}"


def _latest(folder: Folder) -> int:
    if not (numbers := records.numbers(folder, _PREFIX)):
        raise InputError(f"there is no saved model in {folder}")
    return numbers[-1]
