"""A fitted model as files: JSON and Parquet, never pickle.

    model-00000001.json          the record; written last, so a model is whole once it is there
    00000001/<table>/*.parquet   one folder for each table that the record names

Saving over a model writes the next number and then deletes the last, so a failed save loses nothing.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from topiclib import parquet, records
from topiclib.engines import Table
from topiclib.engines.local import LocalTable
from topiclib.errors import InputError
from topiclib.files import Folder, escape_glob
from topiclib.models.mixer import Ranker

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

FORMAT_VERSION = 1
SMALL_TABLES = ("topics", "labels", "trends", "changes")
DRIVER_TABLES = ("parameters", "pages", "weights")  # which never go to Spark
_PREFIX = "model-"
_OWN_FILE = re.compile(rf"{_PREFIX}\d{{8}}\.json|(\d{{8}})/.*|\..*")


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
    topic_shares: list[float]
    topic_curve: dict[int, float]  # held-out perplexity by number of topics, where that was chosen
    learned: dict[str, Any]
    tables: list[str]

    def require(self, table: str) -> None:
        """Says why, if this kind of model has no such table."""
        if table in self.tables:
            return
        if table == "changes":
            raise InputError(
                f"the {self.kind} model's topics hold still, so no page rises or falls in them: "
                "fit the hypergraph model"
            )
        lacking = "trends" if table == "trends" else "forecasts or recommendations"
        raise InputError(f"the {self.kind} model has no probabilities, and so no {lacking}: fit another kind")

    @property
    def newcomer(self) -> np.ndarray:
        """The mix expected of an unknown user."""
        return np.array(self.learned.get("mean", self.topic_shares))


class Fitted(NamedTuple):
    record: Record
    tables: dict[str, Table]
    lazily_from: str | None = None  # the folder that the tables are still to be read from
    ranker: Ranker | None = None  # in the process that fitted it


def write(fitted: Fitted, folder: Folder) -> None:
    matches = [_OWN_FILE.fullmatch(name) for name in folder.list()]
    if not all(matches):
        raise InputError(f"{folder} holds other files than a model: save into a new or empty folder")
    if old := records.numbers(folder, _PREFIX):
        read_record(folder)  # a newer format is not ours to replace
        if fitted.lazily_from == str(tables_folder(folder)):
            return
    used = {*old, *(int(match[1]) for match in matches if match and match[1])}
    number = max(used, default=0) + 1
    try:
        for name, table in fitted.tables.items():
            table.write(folder / f"{number:08d}" / name)
    except BaseException:
        folder.delete(f"{number:08d}")
        raise
    records.write(folder, records.name(number, _PREFIX), fitted.record)
    for stale in used:
        folder.delete(records.name(stale, _PREFIX))
        folder.delete(f"{stale:08d}")


def read(folder: Folder, spark: SparkSession | None = None, names: Sequence[str] = ()) -> Fitted:
    """With the named tables, or else with all."""
    record, stored = read_record(folder), tables_folder(folder)

    def table(name: str) -> Table:
        record.require(name)
        if spark is None or name in DRIVER_TABLES:
            return LocalTable.of(parquet.read(stored / name))
        from topiclib.engines.spark import SparkTable

        return SparkTable(spark.read.parquet(escape_glob(stored.spark_path(name))))

    return Fitted(
        record, {name: table(name) for name in names or record.tables}, str(stored) if spark else None
    )


def read_record(folder: Folder) -> Record:
    return records.read(folder, records.name(_latest(folder), _PREFIX), Record)


def tables_folder(folder: Folder) -> Folder:
    return folder / f"{_latest(folder):08d}"


def _latest(folder: Folder) -> int:
    if not (numbers := records.numbers(folder, _PREFIX)):
        raise InputError(f"there is no saved model in {folder}")
    return numbers[-1]
