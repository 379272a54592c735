"""A fitted model as files: JSON and Parquet, never pickle.

    model-00000001.json          the record; written last, so a model is whole once it is there
    00000001/<table>/*.parquet   topics, mixes and users

Saving over a model writes the next number and then deletes the last, so a failed save loses nothing.
"""

from __future__ import annotations

import datetime as dt
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from topiclib.engines import Table
from topiclib.engines.local import LocalTable
from topiclib.errors import InputError
from topiclib.files import Folder

FORMAT_VERSION = 1
TABLES = ("topics", "mixes", "users")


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
    learned: dict[str, Any]


class Fitted(NamedTuple):
    record: Record
    tables: dict[str, Table]
