"""Brings the workspace's own MLflow database to the schema of the installed MLflow.

MLflow refuses an older database, or migrates it in steps that no kill may interrupt. So a copy in memory is
migrated, and SQLite writes that back in one transaction. Readers see the old schema or the new one.
"""

import secrets
import sqlite3
from contextlib import closing
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from topiclib.core.errors import TopiclibError

BUSY_SECONDS = 20  # as long as MLflow waits for another program's lock


def upgrade(database: Path) -> None:
    """Migrates a database that an older MLflow wrote, and refuses one that a newer MLflow wrote."""
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(str(files("mlflow.store") / "db_migrations"))
    with closing(sqlite3.connect(database, timeout=BUSY_SECONDS, isolation_level=None)) as connection:
        # Alembic's standard table. MLflow has no public call that reads the revision without migrating.
        (revision,) = connection.execute("SELECT version_num FROM alembic_version").fetchone()
        if revision == scripts.get_current_head():
            return
        if revision not in {script.revision for script in scripts.walk_revisions()}:
            raise TopiclibError(
                f"a newer MLflow than this one, {version('mlflow')}, has written to it, and none migrates "
                "back: run `pip install --upgrade 'mlflow<4'`"
            )
        _exclude_writers(connection)
        _migrate(connection)


def _exclude_writers(connection: sqlite3.Connection) -> None:
    """Keeps the write lock until the connection closes, so that writing back loses nobody's change.

    A transaction would do that too, but SQLite restores no backup within one.
    """
    connection.execute("BEGIN IMMEDIATE")
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    connection.execute("ROLLBACK")  # a commit would shut out the readers too


def _migrate(connection: sqlite3.Connection) -> None:
    from mlflow.db import commands

    memory_uri = f"file:topiclib-{secrets.token_hex(8)}?mode=memory&cache=shared"
    with closing(sqlite3.connect(memory_uri, uri=True)) as copy:
        connection.backup(copy)
        commands.main(["upgrade", f"sqlite:///{memory_uri}&uri=true"], standalone_mode=False)
        copy.backup(connection, progress=_refuse_if_busy)


def _refuse_if_busy(status: int, remaining: int, total: int) -> None:
    """Aborts a backup that meets a lock, which Python would otherwise retry for ever."""
    if status == sqlite3.SQLITE_BUSY:
        raise TopiclibError("it must be migrated to this MLflow, but another program is reading it")
