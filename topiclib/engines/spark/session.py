"""Starts a Spark session, alone, under spark-submit or on a Spark Connect server."""

from __future__ import annotations

import logging
import os
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from topiclib.core import settings
from topiclib.core.errors import InputError, TopiclibError
from topiclib.core.processes import available_cores
from topiclib.engines.spark import java

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

CONNECT_PORT = 15002
CONNECT_SECONDS = 20
PARENT_SECONDS = 0.2  # between looks at whether spark-submit is still there

_JAVA_OPTIONS = (
    "-XX:+UseParallelGC -XX:InitialRAMPercentage=25 -XX:MetaspaceSize=256m",  # no full collections to grow
    "-XX:+IgnoreUnrecognizedVMOptions -XX:TrimNativeHeapInterval=2000",  # gives back what the compiler freed
    # Optimising Spark's planner costs more than it saves, so only what runs for each row is to qualify.
    "-XX:Tier4InvocationThreshold=100000 -XX:Tier4MinInvocationThreshold=20000",
    "-XX:Tier4CompileThreshold=200000 -XX:Tier4BackEdgeThreshold=400000",
)

_LOCAL_CONF = {
    "spark.driver.memory": "1g",  # with the JVM's overhead and this process, under 2 GB
    "spark.driver.extraJavaOptions": " ".join(_JAVA_OPTIONS),
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.execution.arrow.maxBytesPerBatch": "4m",  # outside the heap, in pools that never shrink
    "spark.sql.shuffle.partitions": str(4 * available_cores()),
}

_LOG4J = """\
rootLogger.level = warn
rootLogger.appenderRef.file.ref = file
appender.file.type = File
appender.file.name = file
appender.file.fileName = {path}
appender.file.layout.type = PatternLayout
appender.file.layout.pattern = %d %p %c{{1}}: %m%n%ex
"""


def is_submitted() -> bool:
    """Whether spark-submit started this process, and so chose the master and the cluster's settings."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def has_cluster(options: settings.Spark) -> bool:
    """Whether somebody has said where Spark runs."""
    return is_submitted() or bool(_remote(options) or options.master or "spark.master" in options.conf)


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def active() -> SparkSession | None:
    """The session of this thread or of this process, if it has one."""
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    with suppress(PySparkRuntimeError):
        return SparkSession.active()
    return None


def start(options: settings.Spark, log: Path) -> tuple[SparkSession, bool]:
    """The session, and whether this call started it. One that was there is used as it is.

    What Spark has to say goes to `log`.
    """
    if not find_spec("pyspark"):
        raise TopiclibError("pyspark is not installed: install it, or set engine=local")
    if found := active():
        return found, False
    if remote := _remote(options):
        spark = _connect(remote, options)
    else:
        spark = _join_submitted(log) if is_submitted() else _launch(options, log)
    for name in ("py4j", "DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True  # they print again what is raised
    return spark, True


def _remote(options: settings.Spark) -> str | None:
    return options.remote or (None if options.master else os.environ.get("SPARK_REMOTE"))


def _connect(remote: str, options: settings.Spark) -> SparkSession:
    from pyspark import __version__
    from pyspark.sql import SparkSession

    if __version__.startswith("3.") or not find_spec("grpc"):
        raise TopiclibError(
            "Spark Connect needs pyspark 4 and gRPC: install topiclib with its extra `connect`"
        )
    if address := re.match(r"sc://([\w.-]+)(?::(\d+))?", remote):  # the client would try for ten minutes
        try:
            socket.create_connection((address[1], int(address[2] or CONNECT_PORT)), CONNECT_SECONDS).close()
        except OSError as error:
            raise TopiclibError(f"no Spark Connect server answers at {address[0]}: {error}") from None
    return SparkSession.builder.remote(remote).config(map=dict(options.conf)).getOrCreate()


def _launch(options: settings.Spark, log: Path) -> SparkSession:
    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway
    from pyspark.sql import SparkSession

    if problem := java.problem():
        raise TopiclibError(problem)
    master = options.master or options.conf.get("spark.master") or "local[*]"
    values = {
        "spark.app.name": "topiclib",
        "spark.ui.showConsoleProgress": "false",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }
    if master.startswith("local"):
        values |= _LOCAL_CONF
        _use_own_python()
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("SPARK_HOME", str(Path(sys.modules["pyspark"].__path__[0])))
    conf = SparkConf(loadDefaults=False).setAll([*values.items(), *options.conf.items()]).setMaster(master)
    try:
        with log.open("ab") as stream:
            gateway = SparkContext._gateway or launch_gateway(conf, {"stdout": stream, "stderr": stream})
    except RuntimeError:
        said = log.read_text(errors="replace").strip().partition("\n")[0]
        if options.conf:
            raise InputError(f"Spark does not start with these spark.conf settings: {said}") from None
        raise TopiclibError(f"Spark does not start: {said}") from None
    return SparkSession(SparkContext(conf=conf, gateway=gateway))


def _join_submitted(log: Path) -> SparkSession:
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    SparkContext._ensure_initialized()
    jvm = SparkContext._jvm
    conf = SparkConf()
    assert jvm is not None
    if str(conf.get("spark.master", "local")).startswith("local"):
        _use_own_python()
    context = jvm.org.apache.logging.log4j.LogManager.getContext(False)
    source = context.getConfiguration().getConfigurationSource().getLocation()
    if (source and "log4j2-defaults" not in source) or conf.contains("spark.log.level"):
        return SparkSession.builder.getOrCreate()  # logging that somebody chose is left alone
    # Spark loads its default logging again as it starts, so until then it can only be turned down.
    spark = SparkSession.builder.config("spark.log.level", "ERROR").getOrCreate()
    properties = log.with_suffix(".properties")
    properties.write_text(_LOG4J.format(path=log))
    context.setConfigLocation(jvm.java.net.URI(properties.as_uri()))
    return spark


def _end_with_parent(parent: int) -> None:
    """A scheduler ends a job by killing spark-submit. This process would work on, and keep the lock."""
    while os.getppid() == parent:
        time.sleep(PARENT_SECONDS)
    os._exit(1)


def _use_own_python() -> None:
    """Workers on this machine would otherwise run whichever python3 is first on the PATH."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
