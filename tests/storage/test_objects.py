"""A workspace and its inputs on S3. TOPICLIB_S3 names another server on loopback, with the made-up keys."""

import gzip
import os
import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import pairwise

import boto3
import pandas as pd
import pytest
from deltalake import DeltaTable

from tests import faults
from tests.helpers import PLAIN, assert_same_tables, command, counts, done, free_port, line, refused, rows
from tests.servers import MADE_UP_KEYS, s3_server
from topiclib import InputError, load
from topiclib.core.errors import TopiclibError
from topiclib.files import lease, objects
from topiclib.files.opening import open_folder

pytestmark = pytest.mark.long

SETTINGS = [PLAIN, "model.topics=3", "model.kind=lda", "mlflow.register_model=false"]


@pytest.fixture(scope="module")
def endpoint():
    external_url = os.environ.get("TOPICLIB_S3")
    with nullcontext(external_url) if external_url else s3_server() as url:
        yield url


def new_bucket(url, monkeypatch):
    for name, value in (MADE_UP_KEYS | {"AWS_ENDPOINT_URL": url}).items():
        monkeypatch.setenv(name, value)
    name = f"site-{secrets.token_hex(4)}"
    boto3.session.Session().client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def bucket(endpoint, monkeypatch):
    return new_bucket(endpoint, monkeypatch)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    done("simulate", folder, "--users=60", "--days=4")
    return sorted(folder.glob("logs/*"))


def upload(files, uri):
    for file in files:
        open_folder(uri).write(file.name, file.read_bytes())


def run_two_nights(first, later, workspace, settings):
    def night(*arguments):
        return done(*arguments, "-w", workspace, settings=[*SETTINGS, *settings])

    night("ingest", *first)
    night("fit")
    stderr = night("ingest", *later).err + night("update").err
    night("forget", "--in-mlflow", min(row["user"] for row in rows(workspace, "users")))
    assert "Nothing new" in night("ingest", *later).out
    return stderr


@pytest.fixture(scope="module")
def expected(logs, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("local")
    run_two_nights(logs[:3], logs, workspace, [])
    return faults.state(workspace)


def test_the_whole_night_in_process(bucket, logs, expected, tmp_path):
    upload(logs, f"{bucket}/logs")
    workspace = f"{bucket}/logs/my topics"  # within the input, which must not take in its files
    tracking = [f"mlflow.tracking_uri=sqlite:///{tmp_path}/db", f"mlflow.artifact_location={tmp_path}/files"]
    assert "Spark" not in run_two_nights(
        [f"{bucket}/logs/*-0[1-3].log*"], [f"{bucket}/logs"], workspace, tracking
    )
    faults.assert_same_state(faults.state(workspace), expected)
    assert len(list(tmp_path.glob("files/*/artifacts/factors/mixes"))) == 2
    done("report", "-w", workspace, settings=tracking)
    assert open_folder(workspace).children() == {
        "manifest",
        "models",
        "report.html",
        "runs",
        "secret.key",
        "tables",
    }

    load(workspace).save(f"{bucket}/saved")
    assert_same_tables(load(f"{bucket}/saved").users(), expected["users"], 0)
    no_java = os.environ | {"PATH": str(tmp_path), "JAVA_HOME": str(tmp_path)}
    for arguments, text in ((["status"], "lda, with 3 topics"), (["export", "labels"], "topic,label,share")):
        words = [sys.executable, "-m", "topiclib", *arguments, "-w", workspace]
        assert text in subprocess.check_output(words, env=no_java, text=True)


def test_the_whole_night_on_spark_with_no_connector(spark, bucket, logs, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "topiclib.engines.spark.classic.ClassicEngine.is_this_machine", False
    )  # so paths are copied
    upload(logs[:3], f"{bucket}/logs")
    workspace = f"{bucket}/topics"
    first = [f"{bucket}/logs"]
    assert run_two_nights(first, [*first, logs[3]], workspace, ["engine=spark"]).count("on Spark") == 2
    faults.assert_same_state(faults.state(workspace), expected, faults.TOLERANCE)
    done("recommend", "--top=2", "-w", workspace, "-o", tmp_path / "next.parquet", settings=["engine=spark"])
    assert len(pd.read_parquet(tmp_path / "next.parquet")) == 2 * len(expected["users"])


def test_tables_are_published_to_a_bucket_and_forget_reaches_them(bucket, logs, tmp_path):
    done("ingest", *logs, "-w", tmp_path, settings=SETTINGS)
    done("fit", "-w", tmp_path, settings=SETTINGS)
    done("publish", "--to", f"{bucket}/tables", "-w", tmp_path, settings=SETTINGS)
    gone, *others = sorted(row["user"] for row in rows(tmp_path, "users"))
    done("forget", gone, "-w", tmp_path, settings=SETTINGS)
    table = DeltaTable(f"{bucket}/tables/profiles", storage_options={"allow_http": "true"})
    assert sorted(table.to_pyarrow_dataset().to_table()["user"].to_pylist()) == others
    assert sum(name.endswith(".parquet") for name in open_folder(f"{bucket}/tables/profiles").list()) == 1


def test_a_listing_of_several_pages(bucket):
    folder = open_folder(f"{bucket}/many")
    names = [f"{number:04d}/a.log" for number in range(1050)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: folder.write(name, line(f"/{name[:4]}").encode()), names))
    assert (folder.list(), len(folder.children())) == (names, len(names))
    done("ingest", f"{bucket}/many/104?", "-w", f"{bucket}/w")
    assert len(counts(f"{bucket}/w")) == 10
    folder.delete()
    assert folder.list() == []


def test_names_globs_and_large_files(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(objects, "ONE_REQUEST_BYTES", 200)
    folder = open_folder(f"{bucket}/logs")
    files = ("a b%41[1].log", "web1/2025/é.log", "web2/2025/_c.gz", "web3/old/d.log")
    for number, name in enumerate(files):
        content = line(f"/{number}").encode() * 2
        with folder.create(name) as stream:
            stream.write(gzip.compress(content) if name.endswith(".gz") else content)
        with pytest.raises(FileExistsError), folder.create(name) as stream:
            stream.write(content)
        with pytest.raises(FileExistsError):
            folder.write(name, b"another writer's")
    boto3.session.Session().client("s3").put_object(Bucket=bucket[5:], Key="logs/web1/", Body=b"")
    globs = {"": "0123", "a b%41[1].log": "0", "{web1,web2}/*": "12", "*/2025": "12", "**/*.log": "013"}
    globs |= {"**/2025": "12", "**/web?/**/*.log": "13", "web*/*/*.gz": "2"}
    for number, (glob, pages) in enumerate(globs.items()):
        done("ingest", f"{bucket}/logs/{glob}", "-w", tmp_path / str(number))
        assert "".join(sorted(page[1] for _, _, page in counts(tmp_path / str(number)))) == pages
    assert "no file matches" in refused("ingest", f"{bucket}/logs/x*", "-w", tmp_path / "w")


def test_an_object_that_is_replaced_within_a_second_is_read_again(bucket, tmp_path):
    for page in ("/a", "/b"):
        open_folder(bucket).delete("log")
        open_folder(bucket).write("log", line(page).encode())
        done("ingest", f"{bucket}/log", "-w", tmp_path)
    assert {page for _, _, page in counts(tmp_path)} == {"/a", "/b"}


def test_a_second_writer_is_refused_and_a_killed_one_is_cleared_up_after(bucket, logs, monkeypatch):
    workspace = f"{bucket}/w"
    folder = open_folder(workspace)
    done("ingest", *logs[:3], "-w", workspace, settings=SETTINGS)
    before = counts(workspace)
    script = """
import sys
from topiclib.cli import main
from topiclib.storage.workspace import Transaction
Transaction.commit = lambda _: input("written\\n")
main(sys.argv[1:])
"""
    words = [sys.executable, "-c", script, "ingest", logs[3], "-w", workspace, f"--set={PLAIN}"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as first:
        assert first.stdout.readline() == "written\n"
        second = command("ingest", logs[3], "-w", workspace, settings=SETTINGS)
        first.kill()
    assert (second.status, "another command is writing" in second.err) == (1, True)
    assert counts(workspace) == before
    (dead,) = (folder / "tmp").children()
    assert any(dead in name for name in (folder / "tables").list())

    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1)
    done("ingest", logs[3], "-w", workspace, settings=SETTINGS)
    assert len({day for day, _, _ in counts(workspace)}) == 4
    assert not any(dead in name or name.startswith(".") for name in folder.list())


def test_of_writers_that_start_together_one_at_a_time_has_the_lock(bucket):
    def write(_):
        try:
            with open_folder(f"{bucket}/w").lock():
                began = time.monotonic()
                time.sleep(0.5)
                return began, time.monotonic()
        except TopiclibError:
            return None

    with ThreadPoolExecutor(6) as pool:
        spans = sorted(filter(None, pool.map(write, range(6))))
    assert spans
    assert all(earlier[1] < later[0] for earlier, later in pairwise(spans))


def test_a_store_that_overwrites_is_refused_before_anything_is_written(logs, tmp_path, monkeypatch):
    done("run", logs[0], "-w", tmp_path, settings=SETTINGS)
    with s3_server(conditional=False) as url:
        bucket = new_bucket(url, monkeypatch)
        assert "needs conditional writes" in refused("ingest", logs[0], "-w", f"{bucket}/w")
        with pytest.raises(InputError, match="needs conditional writes"):
            load(tmp_path).save(f"{bucket}/model")
        assert open_folder(bucket).list() == []


def test_failures_take_one_line_and_show_no_key(bucket, logs, monkeypatch):
    results = [command("ingest", logs[0], "-w", where) for where in ("s3://absent/w", "s3://me:hunter2@b/w")]
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    results.append(command("status", "-w", f"{bucket}/w"))
    for result, cause in zip(
        results, ("bucket does not exist", "bucket's name", "cannot reach"), strict=True
    ):
        assert result.status
        assert (cause in result.err, result.err.count("\n")) == (True, 1), result.err
        assert "hunter2" not in result.err
        assert "made-up" not in result.err
