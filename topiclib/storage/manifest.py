"""What a workspace holds. docs/tables.md describes the format."""

from __future__ import annotations

import datetime as dt
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from topiclib.corpus.dates import latest_possible_day
from topiclib.fs.records import FORMAT_VERSION
from topiclib.settings import Model, Settings, VocabularySettings

_DAY, _USER = ("day", pa.date32()), ("user", pa.string())
_COUNT = (_USER, ("page", pa.string()), ("count", pa.int64()))
DAILY_TABLES = {  # each is sorted by its columns, as far as those hold text. The day is in its folder's name
    "shares": pa.schema([_DAY, ("source", pa.string()), *_COUNT]),
    "counts": pa.schema([_DAY, *_COUNT]),
    "hyperedges": pa.schema(
        [_DAY, _USER, ("pages", pa.list_(pa.string())), ("counts", pa.list_(pa.int64()))]
    ),
}
REQUESTS = "requests"  # a daily table too, which also has the days on which nobody but robots came
REQUESTS_SCHEMA = pa.schema(
    [
        _DAY,
        *dict.fromkeys(
            ("source", "user", "address", "page", "label", "reason", "verdict"), pa.string()
        ).items(),
        *dict.fromkeys(
            ("line", "time", "agent", "target", "signs", "most_views", "lines", "count", "views"), pa.int64()
        ).items(),
    ]
)
LABEL_SHARES_SCHEMA = pa.schema(
    {"day": pa.date32(), **dict.fromkeys(("source", "user", "label"), pa.string()), "rows": pa.int64()}
)
TITLES_SCHEMA = pa.schema({"page": pa.string(), "title": pa.string()})
DOCUMENT_LABELS_SCHEMA = pa.schema({"day": pa.date32(), "user": pa.string(), "label": pa.string()})
LABEL_TABLES = {"label_shares": LABEL_SHARES_SCHEMA, "document_labels": DOCUMENT_LABELS_SCHEMA}
WHOLE_TABLES = {
    "sources": "accounts",
    "ingest": "accounts",
    "rejects": "accounts",
    "titles": "titles",
    "label_shares": "document_labels",
    "document_labels": "document_labels",
    "evaluation": "evaluation",
    "forgotten": "forgotten",
}  # and the fields that name their writes

SOURCE_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "file": pa.string(),
        "digest": pa.string(),
        "size": pa.int64(),
        "head": pa.string(),
        "rules": pa.string(),
        "days": pa.list_(pa.date32()),
        "counted_in": pa.string(),
        "id_prefix": pa.string(),
        "removed": pa.list_(pa.date32()),
        "stamp": pa.list_(pa.int64()),
        "kind": pa.string(),
        "span": pa.list_(pa.int64()),
        "has_seconds": pa.bool_(),
        "adds": pa.bool_(),
    }
)
INGEST_SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "outcome": pa.string(),
        "reason": pa.string(),
        "lines": pa.int64(),
        "source": pa.string(),
        "id_prefix": pa.string(),
    }
)
REJECTS_SCHEMA = pa.schema(dict.fromkeys(("file", "reason", "line", "source"), pa.string()))
INPUT_SCHEMAS = {"sources": SOURCE_SCHEMA, "ingest": INGEST_SCHEMA, "rejects": REJECTS_SCHEMA}
FORGOTTEN_SCHEMA = pa.schema({"mark": pa.string(), "until": pa.date32()})


class Source(BaseModel):
    """One file's content, as it was when it was read."""

    id: str  # tags its rows in `shares` and `ingest`
    file: str
    digest: str  # SHA-256, once unpacked
    size: int
    head: str  # SHA-256 of the start, to find the file again after it has grown
    rules: str  # a digest of the settings that it was read with
    days: list[dt.date] = []
    counted_in: str  # its own id, or that of the source which holds its lines too
    id_prefix: str | None = None  # of its documents' ids, where each row is its own user
    removed: list[dt.date] = []  # days that `remove` took from it, and that stay out when it grows
    stamp: list[int] = []  # as `locations.Stamp`, to know the file again without reading it
    kind: str | None = None  # log, events or text, if its lines are in `requests`
    span: list[int] = []  # of a table: its first and last time, in microseconds on the workspace's clock
    has_seconds: bool = False  # whether those times are so exact that equal rows are the same event
    adds: bool = False  # whether its lines count even if another file has them


class StoredDay(BaseModel):
    write: str  # the write whose folders hold this day
    rows: int  # of `counts`
    digest: int  # of `counts`, as they were ingested
    erased: bool = False  # whether `forget` has taken rows out since


class FitSettings(BaseModel):
    """The settings that decide a fit."""

    model: Model
    vocabulary: VocabularySettings

    @classmethod
    def of(cls, settings: Settings) -> FitSettings:
        """Which settings were given, and which are defaults, makes no difference to it."""
        recipe = cls.model_validate(settings.model_dump(include=set(cls.model_fields)))
        # A later command may fit again, from another folder.
        paths = {name: path for name in ("outcomes", "links") if (path := getattr(recipe.model, name))}
        return recipe.but(
            **{
                name: str(Path(path).expanduser().absolute())
                for name, path in paths.items()
                if ":/" not in path
            }
        )

    def but(self, **changes: Any) -> FitSettings:
        return self.model_copy(update={"model": self.model.model_copy(update=changes)})


class StoredModel(BaseModel):
    """A stored model."""

    id: str
    folder: str  # named by its id, until `forget` writes it anew
    fit: str  # the id of the fit that it goes on from, which may be its own
    last_day: dt.date
    mixes: list[str]  # folders, by rising days: the fit's, and one for each update
    states: list[str] = []  # folders of an update's layers of states, unless all lie in its own
    recipe: FitSettings
    pinned: bool = False  # an MLflow run points to its per-user factors


class Manifest(BaseModel):
    """Names every file that counts. A write's id is also the name of its folders."""

    format_version: int = FORMAT_VERSION
    written_by: str = ""
    timezone: str | None = None
    pseudonymize: str | None = None
    content_query: bool = False  # as the last ingest had it
    phrases: list[str] = []  # of text, the most closely bound first
    days: dict[dt.date, StoredDay] = {}
    requests: dict[dt.date, StoredDay] = {}  # a day of format 1 has none, until it is counted anew
    accounts: str | None = None  # the write that holds `sources`, `ingest` and `rejects`
    titles: str | None = None
    document_labels: str | None = None  # the write that holds `label_shares` too
    evaluation: str | None = None
    evaluated: FitSettings | None = None  # with which its kinds were fitted
    forgotten: str | None = None
    models: dict[str, StoredModel] = {}
    chain: list[str] = []  # the last fit and its latest updates, ending in the current model
    changed_from: dt.date | None = None  # the first day whose counts differ from those that the chain saw
    dropped_to: dt.date | None = None  # the last day that retention has taken away
    unused_topic: int = 0  # the first id that no topic has had
    topic_names: dict[int, str] = {}
    published: list[str] = []  # the places that `publish` has written to; "" is the workspace's own
    runs: dict[str, str | None] = {}  # the writes that have an MLflow run or wait for one, and their models

    def folders(self) -> set[str]:
        daily = {
            day_folder(table, day, held.write) for day, held in self.days.items() for table in DAILY_TABLES
        }
        daily |= {day_folder(REQUESTS, day, held.write) for day, held in self.requests.items()}
        whole = {
            table_folder(table, write)
            for table, field in WHOLE_TABLES.items()
            if (write := getattr(self, field))
        }
        models = {name for held in self.models.values() for name in (held.folder, *held.mixes)}
        # A fit's states are part of its folder, and stay when no update lies over them any more.
        layers = {name for held in self.models.values() for name in held.states if name.startswith("tables/")}
        return daily | whole | models | layers | set(map(run_folder, self.runs))

    @property
    def present_days(self) -> list[dt.date]:
        """The days, without those that a wrong clock has put in the future, unless all are there."""
        latest = latest_possible_day()
        return [day for day in self.days if day <= latest] or list(self.days)

    def with_days(self, days: dict[dt.date, StoredDay]) -> Manifest:
        old, new = ({(day, held.digest) for day, held in some.items()} for some in (self.days, days))
        seen = self.models[self.chain[-1]].last_day if self.chain else dt.date.min
        changed = [day for day, _ in old ^ new if day <= seen] + [self.changed_from or dt.date.max]
        first = None if min(changed) == dt.date.max else min(changed)
        return self.changed(days=dict(sorted(days.items())), changed_from=first)

    def changed(self, **fields: Any) -> Manifest:
        return self.model_copy(update=fields)


def table_folder(table: str, write: str) -> str:
    return f"tables/{table}/write={write}"


def day_folder(table: str, day: dt.date, write: str) -> str:
    return f"{table_folder(table, write)}/day={day}"


def model_folder(write: str) -> str:
    return f"models/{write}"


def run_folder(write: str) -> str:
    return f"runs/{write}"
