"""A table that is declared in the catalogue needs no other change."""

from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable

from tests.helpers import KINDS, done, fit_any, holding, refused, rows
from topiclib import LDA, Corpus, load
from topiclib.core import catalogue
from topiclib.core.catalogue import DATE, INT64, TEXT, Access, Home, TableSpec
from topiclib.core.kinds import ESTIMATORS
from topiclib.engines import Table
from topiclib.files.opening import open_folder
from topiclib.fitted import saved
from topiclib.ingest import columns
from topiclib.models.lda import LdaFactors
from topiclib.storage.forgetting import rebuild_labels

FIT = ["model.kind=lda", "model.topics=2", "mlflow.register_model=false"]
VIEWS = pd.DataFrame(
    [
        (f"2025-03-0{day}", f"name{user}x", f"/{user % 2}/{(user + day + step) % 5}", 1 + step)
        for day in range(1, 5)
        for user in range(10)
        for step in range(3)
    ],
    columns=["day", "user", "page", "count"],
)
TOTALS = TableSpec(
    "totals",
    Home.DAYS,
    pa.schema({"day": DATE, "user": TEXT, "count": INT64}),
    grain=("day", "user"),
    users=("user",),
    access=Access.PUBLISHED,
    derived_by=f"{__name__}:totals",
)
GREETINGS = TableSpec(
    "greetings",
    Home.MODEL,
    pa.schema({"user": TEXT, "greeting": TEXT}),
    grain=("user",),
    users=("user",),
    access=Access.PUBLISHED,
)


def totals(judged):
    return columns.sum_duplicates(judged.counts.select(TOTALS.schema.names), "count", by=columns.ranks)


@dataclass(frozen=True)
class GreetingFactors(LdaFactors):
    users: pa.Array = None

    @property
    def user_tables(self):
        greetings = pc.binary_join_element_wise("Hello", self.users, " ")
        table = Table.of(pa.table({"user": self.users, "greeting": greetings}))
        return {"greetings": table, "undeclared": table}

    def tables(self, pages, shares):
        return {
            "sizes": lambda: pa.table({"topic": pa.array(range(len(shares)), pa.int32()), "size": shares})
        }


class GreetingModel(LDA):
    def _fit(self, corpus, n_topics, monitor):
        factors, shares = super()._fit(corpus, n_topics, monitor)
        users = corpus.rows.select(["user"]).arrow()["user"].unique().cast(TEXT)
        return GreetingFactors(factors.counts, users), shares


@pytest.fixture
def declared(monkeypatch):
    for spec in (TOTALS, GREETINGS):
        monkeypatch.setitem(catalogue.TABLES, spec.name, spec)
    monkeypatch.setitem(ESTIMATORS, "lda", f"{__name__}:GreetingModel")


def published(workspace, table, column):
    return set(map(str, pa.table(DeltaTable(workspace / "published" / table).scan())[column].to_pylist()))


def test_made_up_tables_are_saved_exported_published_expired_removed_and_forgotten(declared, tmp_path):
    workspace = tmp_path / "w"
    VIEWS.to_csv(tmp_path / "a.csv", index=False)
    VIEWS.assign(user="spammer").drop_duplicates().to_csv(tmp_path / "spam.csv", index=False)
    done("ingest", tmp_path / "a.csv", tmp_path / "spam.csv", "-w", workspace, settings=["input.overlap=add"])
    done("fit", "-w", workspace, settings=[*FIT, "retention.days=3"])
    for _ in range(2):
        load(workspace).save(tmp_path / "model")
    assert {"greetings", "undeclared", "sizes"} <= set(saved.read(open_folder(tmp_path / "model")).tables)
    assert {row["day"] for row in rows(workspace, "totals")} == {"2025-03-02", "2025-03-03", "2025-03-04"}
    assert {"user": "spammer", "greeting": "Hello spammer"} in rows(workspace, "greetings")
    assert "no table" in refused("export", "undeclared", "-w", workspace)

    done("remove", tmp_path / "spam.csv", "-w", workspace, settings=FIT)
    done("publish", "-w", workspace)
    users = set(VIEWS["user"])
    assert published(workspace, "totals", "user") == published(workspace, "greetings", "user") == users
    assert published(workspace, "totals", "count") == {"6"}
    folders = {path.parent.name for path in holding(workspace / "mlflow", "name3x")}
    assert folders == {"greetings", "mixes", "users"}

    done("forget", "name3x", "-w", workspace)
    assert holding(workspace, "name3x") == []
    for table in ("totals", "greetings"):
        assert {row["user"] for row in rows(workspace, table)} == users - {"name3x"}
        assert published(workspace, table, "user") == users - {"name3x"}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_stores_the_declared_columns_and_grain(kind, tmp_path):
    fit_any(KINDS[kind](2, max_iterations=200), Corpus.from_frame(VIEWS)).save(tmp_path / "model")
    fitted = saved.read(open_folder(tmp_path / "model"))
    for name in fitted.record.tables:
        spec = catalogue.TABLES[name]
        table = fitted.table(name).arrow()
        assert spec.home is Home.MODEL
        assert {field.name: table.schema.field(field.name).type for field in spec.schema} == {
            field.name: field.type for field in spec.schema
        }
        if grain := [column for column in spec.grain if column in table.column_names]:
            assert len(table.group_by(grain).aggregate([])) == len(table), name
    # `forget` and `remove` make the labels anew of what is stored.
    labels = fitted.table("labels").arrow()
    assert rebuild_labels(fitted, labels).equals(labels)


def test_a_daily_total_over_users_is_refused():
    by_page = TableSpec("by_page", Home.DAYS, pa.schema({"day": DATE, "page": TEXT}), grain=("day", "page"))
    with pytest.raises(ValueError, match="its grain must have a user"):
        catalogue.declare(by_page)
