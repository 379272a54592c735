"""Keeps the frames that are read more than once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark import StorageLevel
from pyspark.sql import DataFrame


@contextmanager
def cached(frame: DataFrame) -> Iterator[DataFrame]:
    """In one process the plan is cut too, or every later query would plan it again.

    On a cluster it stays, since what a lost executor held has to be computed anew.
    """
    if frame.sparkSession.sparkContext._jsc.sc().isLocal():
        # In memory, Spark guesses the size from a sample of rows, and misses the few that are packets.
        frame = frame.localCheckpoint(eager=False, storageLevel=StorageLevel.DISK_ONLY)
        held = frame._jdf.logicalPlan().rdd()
    else:
        held = frame = frame.persist()
    try:
        yield frame
    finally:
        held.unpersist(False)
