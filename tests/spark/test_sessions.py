"""What must hold on any session, classic or Connect, whoever started it."""

from functools import partial

import numpy as np
import pytest
from pyspark.sql import functions as F

from tests import faults
from tests.helpers import PLAIN, assert_same_tables, collected, done, lifted
from topiclib import LDA, Corpus, DriftModel, HypergraphModel
from topiclib.engines import blocks, by_page
from topiclib.engines.spark import frames
from topiclib.engines.spark.engines import engine_of
from topiclib.simulation.site import simulate_site

FRAME = simulate_site(users=80, days=5, seed=3).counts.astype({"day": str})
FIRST, LATER = FRAME[FRAME["day"] < "2025-01-05"], FRAME[FRAME["day"] >= "2025-01-05"]
ODD_SETTINGS = {
    "spark.sql.session.timeZone": "Pacific/Kiritimati",
    "spark.sql.legacy.timeParserPolicy": "LEGACY",
    "spark.sql.files.ignoreCorruptFiles": "true",
    "spark.sql.files.ignoreMissingFiles": "true",
    "spark.sql.execution.arrow.useLargeVarTypes": "true",
    "spark.sql.ansi.enabled": "true",
}


@pytest.mark.parametrize("partitions", [1, 2, 7, 40])
def test_rows_land_in_the_partition_of_their_number(spark, partitions):
    rows = frames.partition_by_index(spark.range(partitions), partitions, F.col("id").cast("int"))
    assert [tuple(row) for row in rows.select("id", F.spark_partition_id()).collect()] == [
        (number, number) for number in range(partitions)
    ]


def test_a_task_and_a_result_larger_than_a_message(spark):
    engine = engine_of(spark)
    large = np.arange(17_000_000)
    with engine.broadcast_briefly(partial(np.add, large)) as task:
        (found,) = engine.distribute([1]).map(task).collect()
    assert np.array_equal(found, large + 1)


@pytest.mark.parametrize(
    ("kind", "by_pages"), [(LDA, True), (partial(HypergraphModel, window="day", time_penalty=1.0), False)]
)
def test_a_fit_and_an_update_agree_with_those_in_process(spark, kind, by_pages, monkeypatch):
    def fitted(lift):
        first, later = (Corpus.from_frame(lift(rows), partitions=3) for rows in (FIRST, LATER))
        return kind(3, tolerance=10).fit(first).update(later)

    expected = fitted(lambda rows: rows)
    if by_pages:
        monkeypatch.setattr(blocks, "MAX_DENSE_WORK", 0)
    found = fitted(partial(lifted, spark))
    for table in ("topics", "mixes"):
        assert_same_tables(collected(getattr(found, table)()), getattr(expected, table)(), 1e-4)


@pytest.mark.slow
def test_the_drift_model_agrees_where_blocks_get_only_their_own_pages(spark, monkeypatch):
    expected = DriftModel(3, tolerance=10).fit(Corpus.from_frame(FIRST)).update(Corpus.from_frame(LATER))
    monkeypatch.setattr(blocks, "MAX_DENSE_WORK", 0)
    monkeypatch.setattr(by_page, "RANGE_BYTES", 1000)
    first, later = (Corpus.from_frame(spark.createDataFrame(rows)) for rows in (FIRST, LATER))
    assert_same_tables(
        collected(DriftModel(3, tolerance=10).fit(first).update(later).topics()), expected.topics(), 1e-4
    )


def test_commands_leave_a_sessions_settings_alone_and_do_not_depend_on_them(spark, tmp_path):
    done("simulate", tmp_path, "--users=40", "--days=3")

    def night(engine):
        settings = [PLAIN, f"engine={engine}", "model.kind=lda", "model.topics=3", "model.tolerance=10"]
        for arguments in (["ingest", tmp_path / "logs"], ["fit", "--day=2025-01-02"], ["update"]):
            done(*arguments, "-w", tmp_path / engine, settings=[*settings, "mlflow.register_model=false"])
        return faults.state(tmp_path / engine)

    before = {key: spark.conf.get(key) for key in ODD_SETTINGS}
    try:
        for key, value in ODD_SETTINGS.items():
            spark.conf.set(key, value)
        everything = spark.sql("SET").collect()
        found = night("spark")
        assert spark.sql("SET").collect() == everything
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)
    faults.assert_same_state(found, night("local"), faults.TOLERANCE)
