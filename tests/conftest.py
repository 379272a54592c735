import os

import pytest

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="", SPARK_LOCAL_IP="127.0.0.1")
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One real session. Commands that run in this process find it and leave it running."""
    from topiclib import settings
    from topiclib.spark import session

    quick_start = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -Xms1g"
    conf = {
        "spark.sql.codegen.cache.maxEntries": "1000",
        "spark.sql.shuffle.partitions": "1",
        "spark.driver.extraJavaOptions": f"{quick_start} -Duser.timezone=Pacific/Auckland",
    }
    log = tmp_path_factory.mktemp("spark") / "spark.log"
    spark, _ = session.start(settings.Spark(master="local[2]", conf=conf), log)
    yield spark
    spark.stop()
