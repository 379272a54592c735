"""Commands in processes of their own: the wheel, spark-submit, separate executors, and Java."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pyspark
import pytest
from filelock import FileLock

from tests import faults
from tests.helpers import assert_same_tables, command, done, line
from topiclib.cli import main

ROOT = Path(__file__).parents[2]
COMMAND_JOBS = [path for path in sorted(ROOT.glob("jobs/*.py")) if not path.stem.endswith("_dag")]
FIT = ["--set=model.topics=6", "--set=model.kind=lda"]
QUICK_JVM = "-XX:TieredStopAtLevel=1"

pytestmark = pytest.mark.classic


def start(*arguments, cwd, **environment):
    inherited = {
        name: value for name, value in os.environ.items() if "PYSPARK" not in name and name != "SPARK_HOME"
    }
    arguments = list(map(str, arguments))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(arguments, cwd=cwd, env=inherited | environment, **pipes)


def ended(process):
    said = process.communicate(timeout=600)
    return subprocess.CompletedProcess(process.args, process.returncode, *said)


def run(*arguments, **options):
    return ended(start(*arguments, **options))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment with the built wheel. It borrows the dependencies, but does not see the checkout."""
    home = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home], cwd=ROOT, check=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "env"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "env/bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", "--no-index", *home.glob("*.whl")], check=True)
    (packages,) = home.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = run(home / "env/bin/python", "-c", "import topiclib; print(topiclib.__file__)", cwd=home)
    assert where.stdout.startswith(str(packages))
    return home / "env/bin"


@pytest.fixture(scope="module")
def site(installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    assert run(installed / "topiclib", "simulate", ".", "--users=100", "--days=4", cwd=folder).returncode == 0
    quick = f"--set=spark.conf.spark.driver.extraJavaOptions={QUICK_JVM}"
    return (
        folder,
        run(installed / "topiclib", "ingest", "logs", quick, "--set=engine=spark", cwd=folder),
        run(
            installed / "topiclib",
            "run",
            "logs",
            "--verbose",
            *FIT,
            "--set=evaluate.in_run=false",
            cwd=folder,
        ),
    )


def test_the_wheel_runs_the_job_and_keeps_sparks_noise_in_a_log(site):
    folder, *results = site
    for result in results:
        assert result.returncode == 0, result.stderr
        assert all(
            re.fullmatch(r"[A-Z].* \.\.\.|  iteration .*", text) for text in result.stderr.splitlines()
        )
    assert "Topic 5" in results[1].stdout
    (log,) = folder.glob("workspace/spark-logs/spark-*.log")
    assert "log level" in log.read_text()


def test_separate_executors_match_the_in_process_fit_though_one_is_killed(installed, site):
    folder, *_ = site

    def table(name):
        done("export", name, "-w", folder / "workspace", "-o", folder / "table.parquet")
        return pd.read_parquet(folder / "table.parquet")

    in_process = {name: table(name) for name in ("topics", "mixes", "users")}
    home = Path(pyspark.__file__).parent
    events = folder / "events"
    events.mkdir()
    conf = {
        "spark.ui.enabled": "false",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "true",
        "spark.eventLog.dir": events,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
    }
    driver = start(
        *(home / "bin/spark-submit", "--master", "local-cluster[2,1,1024]"),
        *(f"--conf={key}={value}" for key, value in conf.items()),
        *(ROOT / "jobs/fit.py", *FIT, "--set=engine=spark", "--set=checkpoint_seconds=0"),
        cwd=folder,
        SPARK_HOME=str(home),
        PYSPARK_PYTHON=str(installed / "python"),
    )
    faults.kill_executors(driver, folder / "workspace", [driver], 1)
    result = ended(driver)
    assert result.returncode == 0, result.stdout + result.stderr
    assert (result.stdout + result.stderr).count(" INFO ") < 10  # Spark names itself before it can be quieted
    history = "".join(path.read_text() for path in events.rglob("events_*"))
    assert set(re.findall(r'"SparkListenerTaskEnd".*?"Executor ID":"(\w+)"', history)) >= {"0", "1"}
    assert "SparkListenerExecutorRemoved" in history
    for name, expected in in_process.items():
        assert_same_tables(expected, table(name), tolerance=1e-4)


def submitted(job, *arguments, cwd):
    home = Path(pyspark.__file__).parent
    conf = ["spark.ui.enabled=false", f"spark.driver.extraJavaOptions={QUICK_JVM}"]
    words = [home / "bin/spark-submit", "--master=local[1]", *(f"--conf={pair}" for pair in conf)]
    return start(*words, job, *arguments, cwd=cwd, SPARK_HOME=str(home), PYSPARK_PYTHON=sys.executable)


def test_a_submitted_job_starts_spark_at_once_and_lets_go_of_the_lock_when_it_is_killed(tmp_path):
    """YARN fails a job that starts no session. Airflow ends one by killing spark-submit, and nothing else."""
    (tmp_path / "job.py").write_text("""
import time
from pyspark import SparkContext
from topiclib.cli import main
from topiclib.pipeline import ingesting

def stall(*_):
    print("has a session:", SparkContext._active_spark_context is not None, flush=True)
    time.sleep(120)

ingesting.ingest_into = stall
main(["ingest", "log"])
""")
    (tmp_path / "log").write_text(line())
    with submitted("job.py", cwd=tmp_path) as job:
        assert next(text for text in job.stdout if "has a session" in text) == "has a session: True\n"
        assert "another command" in command("ingest", tmp_path / "log", "-w", tmp_path / "workspace").err
        job.kill()
    with FileLock(tmp_path / "workspace/.lock", timeout=30):
        pass
    done("ingest", tmp_path / "log", "-w", tmp_path / "workspace")


def test_a_command_that_succeeds_returns_to_its_caller(tmp_path):
    assert main(["simulate", str(tmp_path), "--users=10", "--days=1"]) is None


@pytest.mark.parametrize("job", COMMAND_JOBS, ids=lambda job: job.stem)
def test_each_job_is_its_command(job, tmp_path):
    assert f"topiclib {job.stem} [OPTIONS]" in run(sys.executable, job, "--help", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("version", "cause"), [(None, "there is none"), ("1.8.0_402", "Java 8"), ("11.0.2", "Java 11")]
)
def test_missing_or_old_java_gets_one_line(tmp_path, version, cause):
    if version:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/java").write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
        (tmp_path / "bin/java").chmod(0o755)
    (tmp_path / "log").write_text(line())
    ingest = ("-m", "topiclib", "ingest", "log", "--set=engine=spark")
    result = run(sys.executable, *ingest, cwd=tmp_path, JAVA_HOME=str(tmp_path))
    assert result.returncode == 1
    assert re.fullmatch(f"error: .*{cause}.*install Java 17.*", result.stderr.splitlines()[-1])
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_a_full_heap_gets_its_remedy_though_the_jvm_is_gone(tmp_path):
    script = """
from topiclib.core import settings
from topiclib.pipeline.progress import Stages
from topiclib.pipeline.spark_application import SparkApplication

with SparkApplication(settings.Spark(conf={"spark.driver.memory": "500m"}), Stages()) as spark:
    try:
        spark.session.range(1).selectExpr("repeat('x', 1500000000 + cast(id as int))").collect()
    except Exception:
        spark.session.sparkContext._gateway.proc.wait()
        spark.session.range(1).collect()
"""
    result = run(sys.executable, "-c", script, cwd=tmp_path)
    assert "ran out of memory: raise spark.driver.memory" in result.stderr.splitlines()[-1]
