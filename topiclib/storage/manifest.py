"""What a workspace holds. docs/internals/storage.md describes the format."""

from __future__ import annotations

import datetime as dt
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from topiclib.core.catalogue import COUNTS
from topiclib.core.nouns import Subject
from topiclib.core.settings import Goals, Model, Settings, VocabularySettings
from topiclib.core.settings.encoders import encoder_name
from topiclib.corpus.dates import latest_possible_day
from topiclib.files.records import FORMAT_VERSION


class StoredDay(BaseModel):
    """One day of a daily table."""

    write: str  # the write whose folder holds it
    rows: int
    digest: int = 0  # a hash of the rows as they were ingested. Only days of `counts` have one
    users: int | None = None  # how many there were then, if that is known. Only days of `counts` have it
    erased: bool = False  # whether `forget` has taken rows out since
    judged_on: int = 0  # the requests behind its verdicts, if they were few. Only `address_days` has it


class PageText(BaseModel, frozen=True):
    """The settings of `pages` that decide a fit. The others decide an ingest."""

    catalogue: str | None = None
    encoder: str = "auto"


class FitSettings(BaseModel):
    """The settings that decide a fit."""

    model: Model
    vocabulary: VocabularySettings
    pages: PageText = PageText()

    @classmethod
    def of(cls, settings: Settings) -> FitSettings:
        """Which settings were given, and which are defaults, makes no difference to it."""
        recipe = cls.model_validate(settings.model_dump(include=set(cls.model_fields)))
        # A later command may fit again, from another folder.
        model = recipe.model
        recipe.pages = PageText(
            catalogue=_absolute(recipe.pages.catalogue), encoder=encoder_name(recipe.pages.encoder)
        )
        return recipe.with_model_settings(outcomes=_absolute(model.outcomes), links=_absolute(model.links))

    def applied_to(self, settings: Settings) -> Settings:
        """The settings, with these in place of their own."""
        pages = settings.pages.model_copy(update=dict(self.pages))
        return settings.model_copy(
            update={"model": self.model, "vocabulary": self.vocabulary, "pages": pages}
        )

    def with_model_settings(self, **changes: Any) -> FitSettings:
        """A copy with other values for some settings of the model."""
        return self.model_copy(update={"model": self.model.model_copy(update=changes)})


class StoredModel(BaseModel):
    """A fit or an update in the workspace, and the folders of its tables."""

    id: str
    folder: str  # named by its id, until it is stored anew
    fit: str  # the id of the fit that it goes on from, which may be its own
    last_day: dt.date
    mixes: list[str]  # folders, by rising days: the fit's, and one for each update
    states: list[str] = []  # folders of an update's layers of states. A fit's states lie in its folder
    recipe: FitSettings
    pinned: bool = False  # an MLflow run points to its per-user factors
    pinned_folders: list[str] = []  # earlier copies of those, if the run still points there

    @property
    def is_fit(self) -> bool:
        return self.id == self.fit

    def folders(self) -> list[str]:
        # A fit's states are part of its folder, and stay when no update lies over them any more.
        layers = [name for name in self.states if name.startswith("tables/")]
        return [self.folder, *self.mixes, *layers, *self.pinned_folders]


class Manifest(BaseModel):
    """Names every file that counts. A write's id is also the name of its folders."""

    format_version: int = FORMAT_VERSION
    written_by: str = ""
    timezone: str | None = None
    pseudonymize: str | None = None
    content_query: bool = False  # as the last ingest had it
    subject: Subject = "pages"  # as the last ingest had it
    phrases: list[str] = []  # of text, the most closely bound first
    own_hosts: list[str] = []  # the site's, as ingests have found them
    software: list[int] = []  # that the site has been seen to run, as numbers of `probes.Software`
    daily: dict[str, dict[dt.date, StoredDay]] = {}  # by table, the days on which it has rows, in order
    tables: dict[str, str] = {}  # the write that holds each of the other tables
    evaluated: FitSettings | None = None  # with which the kinds in `evaluation` were fitted
    models: dict[str, StoredModel] = {}
    chain: list[str] = []  # the last fit and its latest updates, ending in the current model
    changed_from: dt.date | None = None  # the first day whose counts differ from those that the chain saw
    dropped_to: dt.date | None = None  # the last day that retention has taken away
    unused_topic: int = 0  # the first id that no topic has had
    topic_names: dict[int, str] = {}
    goals: Goals = Goals()  # as they were last set
    published: list[str] = []  # the places that `publish` has written to; "" is the workspace's own
    tracking_stores: list[str] = []  # and registries, that were logged to, apart from the workspace's own
    id: str = ""  # tags its runs there. A copy of the workspace has the same
    mounts: dict[str, str] = {}  # for each published place on a disk, the mount point that it lay under
    runs: dict[str, str | None] = {}  # the writes that have an MLflow run or wait for one, and their models

    def folders(self) -> set[str]:
        """All the folders that it names, relative to the workspace."""
        folders = {table_folder(table, write) for table, write in self.tables.items()}
        for table, days in self.daily.items():
            folders.update(day_folder(table, day, stored.write) for day, stored in days.items())
        for model in self.models.values():
            folders.update(model.folders())
        return folders | set(map(run_folder, self.runs))

    @property
    def days(self) -> dict[dt.date, StoredDay]:
        """The days that have counts."""
        return self.days_of(COUNTS.name)

    def days_of(self, table: str) -> dict[dt.date, StoredDay]:
        return self.daily.get(table, {})

    @property
    def present_days(self) -> list[dt.date]:
        """The days, without those that a wrong clock has put in the future, unless all are there."""
        latest = latest_possible_day()
        return [day for day in self.days if day <= latest] or list(self.days)

    def with_days(self, table: str, days: dict[dt.date, StoredDay]) -> Manifest:
        daily = self.daily | {table: dict(sorted(days.items()))}
        return self.changed(daily={name: stored for name, stored in daily.items() if stored})

    def with_table(self, table: str, write: str | None) -> Manifest:
        """A copy in which a table lies in another write's folder, or with None is gone."""
        tables = self.tables | {table: write}
        return self.changed(tables={name: write_id for name, write_id in tables.items() if write_id})

    def with_changes_since(self, earlier: dict[dt.date, StoredDay]) -> Manifest:
        """Notes the first day that the model has seen, and whose counts differ from the `earlier` ones."""
        old = {(day, stored.digest) for day, stored in earlier.items()}
        new = {(day, stored.digest) for day, stored in self.days.items()}
        last_seen = self.models[self.chain[-1]].last_day if self.chain else dt.date.min
        changed = [day for day, _ in old ^ new if day <= last_seen]
        if self.changed_from:
            changed.append(self.changed_from)
        return self.changed(changed_from=min(changed, default=None))

    def changed(self, **fields: Any) -> Manifest:
        return self.model_copy(update=fields)


def _absolute(path: str | None) -> str | None:
    return str(Path(path).expanduser().absolute()) if path and ":/" not in path else path


def table_folder(table: str, write: str) -> str:
    return f"tables/{table}/write={write}"


def day_folder(table: str, day: dt.date, write: str) -> str:
    return f"{table_folder(table, write)}/day={day}"


def model_folder(write: str) -> str:
    return f"models/{write}"


def run_folder(write: str) -> str:
    return f"runs/{write}"
