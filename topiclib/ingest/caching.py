"""Keeps the frames that are read more than once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame


@contextmanager
def cached(frame: DataFrame) -> Iterator[DataFrame]:
    """In one process the plan is cut too, or every later query would plan it again.

    On a cluster it stays, since what a lost executor held has to be computed anew.
    """
    if frame.sparkSession.sparkContext._jsc.sc().isLocal():
        frame = frame.localCheckpoint(eager=False)
        held = frame._jdf.logicalPlan().rdd()
    else:
        held = frame = frame.persist()
    try:
        yield frame
    finally:
        held.unpersist(False)
