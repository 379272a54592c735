import os
from contextlib import nullcontext

import pytest

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="", SPARK_LOCAL_IP="127.0.0.1")
os.environ.pop("MLFLOW_TRACKING_URI", None)


def pytest_addoption(parser):
    parser.addoption("--connect", help="use Spark Connect: a server's address, or `new`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        asks_for_spark = any(isinstance(value, str) and value == "spark" for value in parameters)
        if asks_for_spark or "spark" in item.fixturenames or item.path.parent.name == "spark":
            item.add_marker("spark")


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    """One real session. Commands that run in this process find it and leave it running."""
    from tests.servers import connect_server
    from topiclib.core import settings
    from topiclib.engines.spark import session

    quick_start = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -Xms1g"
    conf = {
        "spark.driver.memory": "2g",  # all tests share it, and Spark hangs if a result finds no room
        "spark.sql.codegen.cache.maxEntries": "1000",
        "spark.sql.shuffle.partitions": "1",
        "spark.driver.extraJavaOptions": f"{quick_start} -Duser.timezone=Pacific/Auckland",
    }
    folder = tmp_path_factory.mktemp("spark")
    remote = request.config.getoption("connect")
    with connect_server(folder) if remote == "new" else nullcontext(remote) as address:
        options = settings.Spark(remote=address) if address else settings.Spark(master="local[2]", conf=conf)
        spark, _ = session.start(options, folder / "spark.log")
        yield spark
        spark.stop()
