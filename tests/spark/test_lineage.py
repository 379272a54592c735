"""Blocks that are lost can be rebuilt, however many steps have led to them."""

import operator
from functools import partial

import pytest

from topiclib.engines.spark.clusters import cluster_of
from topiclib.engines.spark.engine import MOST_STEPS, SparkEngine

pytestmark = pytest.mark.classic


def test_blocks_are_rebuilt_after_all_copies_are_gone_a_few_steps_at_a_time(spark):
    cluster = cluster_of(spark)
    engine = SparkEngine(cluster, cluster.spread([0, 100]), 2)
    steps = MOST_STEPS + 2
    for _ in range(steps):
        earlier = engine
        engine = earlier.map(partial(operator.add, 1))
        earlier.release()
    engine.blocks.rdd.unpersist(blocking=True)
    assert engine.blocks.numbered().collect() == [(0, steps), (1, 100 + steps)]
    stages = engine.blocks.rdd.toDebugString().decode().split("+-")
    assert len(stages) == 2
    assert stages[0].count("PythonRDD[") == 3  # the shuffle's reader, and two steps
