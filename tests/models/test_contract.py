"""What every estimator promises."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import topiclib
from tests.helpers import assert_same_tables, contents
from topiclib import ConvergenceWarning, Corpus, InputError, TopiclibError, load
from topiclib.evaluation.site import PAGES, simulate_site
from topiclib.models.kinds import KINDS

TABLES = ("topics", "mixes", "users")
TOLERANCE = 1e-4  # as docs/models.md states


@pytest.fixture(scope="module")
def frame():
    counts = simulate_site(users=120, days=8, seed=1).counts
    return counts.assign(user="u" + counts["user"].astype(str), page=PAGES[counts["page"]])


@pytest.fixture(scope="module", params=KINDS)
def model(request, frame):
    return KINDS[request.param](n_topics=6, seed=3).fit(Corpus.from_frame(frame, partitions=1))


def test_tables(model, frame):
    topics, mixes, users = model.topics(), model.mixes(), model.users()
    assert list(topics.columns[:3]) == ["topic", "page", "probability"]
    assert set(topics["page"]) == set(frame["page"])
    np.testing.assert_allclose(topics.groupby("topic")["probability"].sum(), np.ones(6))
    assert list(mixes.columns[:4]) == ["day", "user", "topic", "weight"]
    views = frame.groupby(["day", "user"])["count"].sum()
    np.testing.assert_allclose(mixes.groupby(["day", "user"])["weight"].sum(), np.ones(len(views)), atol=1e-6)
    assert (
        users.set_index("user")["active_days"].to_dict() == frame.groupby("user")["day"].nunique().to_dict()
    )
    sizes = views.to_numpy() @ mixes.pivot(index=["day", "user"], columns="topic", values="weight").to_numpy()
    assert (np.diff(sizes) < 0.01 * views.sum()).all()
    assert model.converged


def test_rows_and_partitions_do_not_matter(model, frame):
    corpus = Corpus.from_frame(frame.sample(frac=1, random_state=0), partitions=5)
    other = type(model)(6, 3).fit(corpus)
    for table in TABLES:
        assert_same_tables(getattr(model, table)(), getattr(other, table)(), TOLERANCE)


def test_spark_agrees_and_saves_from_the_executors(model, frame, spark, tmp_path):
    rows = spark.createDataFrame(
        frame.astype({"day": str}).to_records(index=False).tolist(), list(frame.columns)
    )
    other = type(model)(6, 3).fit(Corpus.from_frame(rows, partitions=3))
    other.save(tmp_path / "a [model]")
    lazy, eager = load(tmp_path / "a [model]", spark), load(tmp_path / "a [model]")
    lazy.save(tmp_path / "a [model]")
    assert len(list(tmp_path.glob("*/*/mixes/part-*.parquet"))) == 3
    for table in TABLES:
        expected = getattr(model, table)()
        assert_same_tables(expected, getattr(eager, table)(), TOLERANCE)
        for on_spark in (other, lazy):
            assert_same_tables(expected, getattr(on_spark, table)().toArrow().to_pandas(), TOLERANCE)


def test_save_and_load(model, tmp_path):
    model.save(tmp_path)
    loaded = load(tmp_path)
    loaded.save(tmp_path)
    for copy in (loaded, load(tmp_path)):
        assert (type(copy), copy.n_topics, copy.seed, copy.objectives) == (
            type(model),
            6,
            3,
            model.objectives,
        )
        for table in TABLES:
            pd.testing.assert_frame_equal(getattr(copy, table)(), getattr(model, table)())
    assert sorted(path.suffix for path in tmp_path.rglob("*.*")) == [".json"] + [".parquet"] * 3


def test_saving_destroys_nothing(model, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="other files"):
        model.save(tmp_path)
    with pytest.raises(InputError, match="no saved model"):
        load(tmp_path)
    model.save(tmp_path / "new")
    (record,) = tmp_path.glob("new/*.json")
    record.write_text(json.dumps({"format_version": 99}))
    before = contents(tmp_path)
    for action in (load, model.save):
        with pytest.raises(InputError, match="format version 99"):
            action(tmp_path / "new")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", KINDS.values())
class TestEdges:
    def test_the_cap_is_reported(self, kind, frame):
        seen = []
        with pytest.warns(ConvergenceWarning, match="cap of 2 iterations"):
            model = kind(6, max_iterations=2).fit(
                Corpus.from_frame(frame), callback=lambda *step: seen.append(step)
            )
        assert not model.converged
        assert seen == list(enumerate(model.objectives, 1))

    @pytest.mark.parametrize("n_topics", [1, 2])
    def test_two_views_far_apart_and_a_huge_count(self, kind, n_topics):
        rows = {"day": ["1999-01-01", "2030-01-01"], "user": [1, 1], "page": [7, 8], "count": [1, 10**9]}
        model = kind(n_topics).fit(Corpus.from_frame(pd.DataFrame(rows)))
        np.testing.assert_allclose(model.mixes().groupby("day")["weight"].sum(), 1, atol=1e-6)
        assert np.isfinite(model.users().to_numpy(float)).all()
        assert model.topics()["page"][0] == 8

    def test_misuse(self, kind, frame):
        with pytest.raises(InputError, match="more than the data can hold"):
            kind(1000).fit(Corpus.from_frame(frame))
        with pytest.raises(InputError, match="n_topics must be a whole number"):
            kind(2.5)
        with pytest.raises(InputError, match="from_frame"):
            kind(2).fit(frame)
        with pytest.raises(TopiclibError, match="not fitted"):
            kind(2).topics()


def test_pandas_needs_neither_spark_nor_mlflow():
    script = (
        "import sys, pandas, topiclib;"
        "frame = pandas.DataFrame(dict(day='2025-01-01', user=[1, 2], page=[1, 2], count=1));"
        "topiclib.LDA(2).fit(topiclib.Corpus.from_frame(frame)).mixes();"
        "print(sorted({'pyspark', 'mlflow'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
    assert all(getattr(topiclib, name) for name in topiclib.__all__)
