"""Blocks that are lost can be rebuilt, however many steps have led to them."""

import operator
from functools import partial

import pytest

from topiclib.engines import Blocks
from topiclib.engines.spark.classic import MAX_CACHED_STEPS
from topiclib.engines.spark.engines import engine_of

pytestmark = pytest.mark.classic


def test_blocks_are_rebuilt_after_all_copies_are_gone_a_few_steps_at_a_time(spark):
    blocks = Blocks(engine_of(spark).distribute([0, 100]))
    steps = MAX_CACHED_STEPS + 2
    for _ in range(steps):
        earlier = blocks
        blocks = earlier.map(partial(operator.add, 1))
        earlier.release()
    blocks.dataset.rdd.unpersist(blocking=True)
    assert list(blocks.dataset.with_partition_index().collect()) == [(0, steps), (1, 100 + steps)]
    stages = blocks.dataset.rdd.toDebugString().decode().split("+-")
    assert len(stages) == 2
    assert stages[0].count("PythonRDD[") == 3  # the shuffle's reader, and two steps
