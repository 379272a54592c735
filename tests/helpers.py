import csv
import datetime as dt
import io
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql.pandas.types import from_arrow_schema

from topiclib.cli import main
from topiclib.core.kinds import ESTIMATORS, estimator_class
from topiclib.corpus.public import data_of
from topiclib.engines.spark.frames import to_arrow
from topiclib.files.opening import open_folder
from topiclib.ingest import job
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.planning.planner import Planner
from topiclib.ingest.sources import locations
from topiclib.storage.workspace import Snapshot
from topiclib.storage.writing import transaction

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
PLAIN = "users.pseudonymize=none"
KINDS = {kind: estimator_class(kind) for kind in ESTIMATORS}


class Result(NamedTuple):
    status: int
    out: str
    err: str


def command(*arguments, settings=()):
    """Runs the command line in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline=""), io.StringIO()
    status = 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([*map(str, arguments), *(f"--set={pair}" for pair in settings)])
        except SystemExit as end:
            status = end.code
    out.seek(0)
    return Result(status, out.read(), err.getvalue())


def done(*arguments, settings=()):
    result = command(*arguments, settings=settings)
    assert result.status == 0, result.err
    return result


def refused(*arguments, settings=()):
    """The message of a command that must exit with status 2."""
    result = command(*arguments, settings=settings)
    assert result.status == 2, result
    assert "Traceback" not in result.err
    assert "\tat " not in result.err
    return result.err


def rows(workspace, table):
    return list(csv.DictReader(io.StringIO(done("export", table, "-w", workspace).out, newline="")))


def counts(workspace):
    found = rows(workspace, "counts")
    keyed = {(row["day"], row["user"], row["page"]): int(row["count"]) for row in found}
    assert len(keyed) == len(found)
    return keyed


def accounts(workspace):
    """{file name: {reason: lines}}"""
    found = {}
    for row in rows(workspace, "ingest"):
        found.setdefault(row["file"].rpartition("/")[2], Counter())[row["reason"]] += int(row["lines"])
    return {name: dict(reasons) for name, reasons in found.items()}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def holding(folder, *markers):
    """The files under a folder that spell out any of the markers. Parquet is decoded first."""

    def content(path):
        return (
            str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else path.read_bytes()
        )

    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in files if re.search("|".join(map(re.escape, markers)).encode(), content(path))]


def line(
    target="/",
    client="192.0.2.1",
    name="-",
    time="10/Jun/2025:12:00:00 +0000",
    method="GET",
    status=200,
    agent=FIREFOX,
    extra="",
    referrer="-",
):
    request = f"{method} {target} HTTP/1.1"
    return f'{client} - {name} [{time}] "{request}" {status} 512 "{referrer}" "{agent}"{extra}\n'


def logged_at(seconds):
    """A log's time, so many seconds after the start of 10 June 2025."""
    return f"{dt.datetime(2025, 6, 10) + dt.timedelta(seconds=seconds):%d/%b/%Y:%H:%M:%S} +0000"


def assert_same_tables(left, right, tolerance):
    """For pandas frames in any order of rows: equal keys, and floats within an absolute tolerance."""
    assert list(left.columns) == list(right.columns)
    keys = [name for name in left if not pd.api.types.is_float_dtype(left[name])]
    left, right = (
        frame.astype(dict.fromkeys(keys, str)).sort_values(keys, ignore_index=True) for frame in (left, right)
    )
    assert left[keys].equals(right[keys])
    np.testing.assert_allclose(left.drop(columns=keys), right.drop(columns=keys), atol=tolerance, rtol=0)


def lifted(spark, frame):
    """A pandas frame's rows as a Spark frame, with the types that Arrow gives them."""
    rows = pa.Table.from_pandas(frame, preserve_index=False)
    kinds = [
        pa.string() if pa.types.is_large_string(kind) or pa.types.is_null(kind) else kind
        for kind in rows.schema.types
    ]
    schema = from_arrow_schema(pa.schema(zip(rows.schema.names, kinds, strict=True)))
    return spark.createDataFrame(
        list(zip(*(column.to_pylist() for column in rows.columns), strict=True)), schema
    )


def collected(frame):
    """A Spark frame's rows, as pandas."""
    return to_arrow(frame).to_pandas()


def views_by_file(workspace):
    """{file name: Counter of (day, user, page)}"""
    snapshot, found = Snapshot(open_folder(workspace)), defaultdict(Counter)
    names = {source.id: source.file.rpartition("/")[2] for source in snapshot.sources()}
    for batch in snapshot.daily_batches("requests"):
        for row in (row for row in batch.to_pylist() if row["views"]):
            found[names[row["source"]]][str(row["day"]), row["user"], row["page"]] += row["views"]
    return found


def read(path, settings):
    """The views in a file or folder under their real names, and what became of its lines."""
    settings = settings.model_copy(
        update={"users": settings.users.model_copy(update={"pseudonymize": "none"})}
    )
    with tempfile.TemporaryDirectory() as scratch, closing(IngestEngine.in_process(None)) as engine:
        with transaction(open_folder(scratch)) as write:
            plan = Planner(locations.find([str(path)], lambda _: False, None), [], settings).plan(
                engine.examine
            )
            result = job.ingest(engine, write, plan, settings)
        return sum(views_by_file(scratch).values(), Counter()), result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(*arguments, cwd, python=sys.executable, **environment):
    """Runs a server of MLflow's on loopback, and yields its address."""
    port = free_port()
    path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.Popen(
        [python, "-m", "mlflow", *map(str, arguments), "--host=127.0.0.1", f"--port={port}"],
        cwd=cwd,
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PATH": path} | environment,
        start_new_session=True,
    )
    try:
        for _ in range(600):
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                break
            assert process.poll() is None
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def side_table(kind, users):
    """Made-up outcomes or links for these users, if the kind needs any."""
    users = sorted(set(users) - {"bot"}, key=str)
    if kind == "supervised":
        return [pd.DataFrame({"user": users, "outcome": np.arange(len(users)) % 2})]
    if kind == "relational":
        return [pd.DataFrame({"source": users, "target": users[1:] + users[:1]})]
    return []


def fit_any(model, corpus, **options):
    """Fits any kind of model."""
    users = data_of(corpus).rows.select(["user"]).arrow()["user"].unique().to_pylist()
    return model.fit(corpus, *side_table(model.kind, users), **options)
