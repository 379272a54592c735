"""The right kind of `Cluster` for a session."""

from functools import lru_cache

from pyspark.sql import SparkSession

from topiclib.engines.spark.datasets import Cluster
from topiclib.engines.spark.session import is_connect


@lru_cache(maxsize=1)
def cluster_of(spark: SparkSession) -> Cluster:
    if is_connect(spark):
        from topiclib.engines.spark.connect import ConnectCluster

        return ConnectCluster(spark)
    from topiclib.engines.spark.classic import ClassicCluster

    return ClassicCluster(spark)
