"""The workspace's own MLflow database follows the installed MLflow, and nobody else's does."""

import sqlite3
from contextlib import closing, contextmanager

import pytest
import sqlalchemy
from alembic import command
from alembic.script import ScriptDirectory
from mlflow.store.db.utils import _all_tables_exist, _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base

from topiclib.core.errors import TopiclibError
from topiclib.core.settings import Mlflow
from topiclib.files.opening import open_folder
from topiclib.tracking import schema
from topiclib.tracking.connection import TrackingStore

HEAD, *_, OLD = [
    script.revision for script in ScriptDirectory.from_config(_get_alembic_config("")).walk_revisions()
][:6]


@pytest.fixture(scope="module")
def old_content(tmp_path_factory):
    """A database with one experiment, as MLflow's own migrations left it five revisions ago."""
    file = tmp_path_factory.mktemp("schema") / "old.db"
    engine = sqlalchemy.create_engine(f"sqlite:///{file}")
    sqlalchemy.event.listen(
        engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = OFF")
    )
    Base.metadata.create_all(engine)
    config = _get_alembic_config(f"sqlite:///{file}")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, OLD)
    engine.dispose()
    sql(
        file,
        "INSERT INTO experiments (experiment_id, name, artifact_location, lifecycle_stage)"
        " VALUES (1, 'earlier', '/files', 'active')",
    )
    return file.read_bytes()


@pytest.fixture
def database(old_content, tmp_path):
    file = tmp_path / "work space/mlflow/mlflow.db"
    file.parent.mkdir(parents=True)
    file.write_bytes(old_content)
    return file


def sql(file, statement):
    with closing(sqlite3.connect(file, timeout=0)) as connection, connection:
        return connection.execute(statement).fetchall()


def revision(file):
    return sql(file, "SELECT version_num FROM alembic_version")[0][0]


def store_of(database, **options):
    return TrackingStore(Mlflow(**options), open_folder(database.parents[1]))


@contextmanager
def after_each_revision(act):
    def listener(connection, cursor, statement, *_):
        if statement.startswith("UPDATE alembic_version"):
            act()

    sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", listener)
    try:
        yield
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "after_cursor_execute", listener)


@pytest.mark.parametrize("is_named", [False, True])
def test_an_older_database_is_migrated_at_one_stroke_and_no_copy_is_left(database, is_named):
    seen = []

    def look_from_outside():
        seen.append(revision(database))
        assert list(database.parent.iterdir()) == [database]
        with pytest.raises(sqlite3.OperationalError, match="locked"):  # the change would be lost
            sql(database, "UPDATE experiments SET name = 'renamed'")

    store = store_of(database, tracking_uri=f"sqlite:///{database}" if is_named else None)
    with after_each_revision(look_from_outside):
        assert store.experiment("earlier") == "1"
    assert set(seen) == {OLD}
    assert revision(database) == HEAD
    assert store.client.create_run("1").info.status == "RUNNING"
    assert list(database.parent.iterdir()) == [database]


def test_a_migration_that_is_cut_short_changes_nothing(database, old_content):
    def fail():
        raise MemoryError

    with after_each_revision(fail), pytest.raises(MemoryError):
        store_of(database).experiment("earlier")
    assert database.read_bytes() == old_content
    assert store_of(database).experiment("earlier") == "1"


def test_a_reader_that_never_ends_is_named(database, monkeypatch):
    monkeypatch.setattr(schema, "BUSY_SECONDS", 0.1)
    with closing(sqlite3.connect(database)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM experiments").fetchall()
        with pytest.raises(TopiclibError, match="another program is reading"):
            store_of(database).experiment("earlier")
    assert revision(database) == OLD


def test_a_newer_database_is_refused_as_it_is(database):
    sql(database, "UPDATE alembic_version SET version_num = 'of_next_year'")
    before = database.read_bytes()
    with pytest.raises(TopiclibError, match=r"a newer MLflow than this one.*pip install --upgrade"):
        store_of(database).experiment("earlier")
    assert database.read_bytes() == before


def test_a_database_outside_the_workspace_is_left_to_its_owner(database, tmp_path):
    """It has all tables and an earlier revision, which is when MLflow itself refuses to migrate."""
    schema.upgrade(database)
    outside = database.rename(tmp_path / "mlflow.db")
    if not _all_tables_exist(sqlalchemy.create_engine(f"sqlite:///{outside}", poolclass=sqlalchemy.NullPool)):
        pytest.skip("this MLflow takes every database for a new one, and migrates it by itself")
    sql(outside, f"UPDATE alembic_version SET version_num = '{OLD}'")
    store = store_of(database, tracking_uri=f"sqlite:///{outside}")
    with pytest.raises(TopiclibError, match="mlflow db upgrade"), store.failing_as("{}: {}"):
        store.experiment("earlier")
    assert revision(outside) == OLD
