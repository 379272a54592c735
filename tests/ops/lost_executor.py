"""Updates a model on two executors, kills one before the last day, and compares with an update in process.

Its arguments are the number of days, and any address of Spark Connect. check_faults.py runs it.
"""

import os
import signal
import sys
from pathlib import Path

from pyspark.sql import SparkSession

from tests.helpers import assert_same_tables, collected, lifted
from topiclib import LDA, Corpus
from topiclib.fitted.updates.updater import OnlineUpdater
from topiclib.simulation.site import simulate_site

FIT_DAYS = 3


def executor_of(_):
    """The JVM that runs this task: the parent of the daemon that forked this worker."""
    status = Path(f"/proc/{os.getppid()}/status").read_text()
    return [int(status.partition("PPid:")[2].split()[0])]


def main(days, remote=None):
    counts = simulate_site(users=60, days=FIT_DAYS + days, seed=3).counts.astype({"day": str})
    is_first = counts["day"].isin(sorted(set(counts["day"]))[:FIT_DAYS])
    first = Corpus.from_frame(counts[is_first])
    expected = LDA(3).fit(first).update(Corpus.from_frame(counts[~is_first]))

    killed = []
    open_day = OnlineUpdater.open

    def open_after_a_loss(updater, number):
        if number == updater.later.day_numbers[1]:
            holders = list(updater.work.dataset.flat_map(executor_of).collect())
            killed.append(holders[0])
            os.kill(holders[0], signal.SIGKILL)
        open_day(updater, number)

    OnlineUpdater.open = open_after_a_loss
    spark = (SparkSession.builder.remote(remote) if remote else SparkSession.builder).getOrCreate()
    try:
        later = Corpus.from_frame(lifted(spark, counts[~is_first]), partitions=2)
        found = LDA(3).fit(first).update(later)
        assert len(killed) == 1
        assert_same_tables(collected(found.topics()), expected.topics(), 1e-4)
        assert_same_tables(collected(found.users()), expected.users(), 1e-4)
    finally:
        spark.stop()


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
