"""What every estimator promises."""

import inspect
import json
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

import topiclib
from tests.helpers import KINDS, assert_same_tables, collected, contents, fit_any
from topiclib import ConvergenceWarning, Corpus, InputError, TopiclibError, load
from topiclib.core.settings import Model
from topiclib.files.opening import open_folder
from topiclib.simulation.site import PAGES, simulate_site

TOLERANCE = 1e-4  # as docs/methods/topics.md states


@pytest.fixture(scope="module")
def frame():
    counts = simulate_site(users=120, days=8, seed=1).counts
    return counts.assign(user="u" + counts["user"].astype(str), page=PAGES[counts["page"]])


@pytest.fixture(
    scope="module",
    params=[*KINDS.values(), partial(topiclib.DriftModel, form="bursty")],
    ids=[*KINDS, "bursty"],
)
def make(request):
    return partial(request.param, n_topics=6, seed=3)


@pytest.fixture(scope="module")
def model(make, frame):
    return fit_any(make(), Corpus.from_frame(frame, partitions=1))


def tables_of(model):
    return ["topics", "mixes", "users", *["trends"] * model._has_probabilities]


def every_page(frame, users, day="2025-01-12"):
    return pd.DataFrame(
        [(day, user, page) for user in users for page in frame["page"].unique()],
        columns=["day", "user", "page"],
    )


def test_tables(model, frame):
    topics = model.topics()
    mixes = model.mixes()
    users = model.users()
    views = frame.groupby(["day", "user"])["count"].sum()
    assert model.converged
    assert set(topics["page"]) == set(frame["page"])
    assert len(mixes) == 6 * len(views)
    assert (
        users.set_index("user")["active_days"].to_dict() == frame.groupby("user")["day"].nunique().to_dict()
    )
    if not model._has_probabilities:
        assert (list(topics), list(mixes)) == (
            ["topic", "page", "loading"],
            ["day", "user", "topic", "coordinate"],
        )
        assert model.labels()["share"].is_monotonic_decreasing
        return
    assert list(topics.columns[:3]) == ["topic", "page", "probability"]
    np.testing.assert_allclose(
        topics.groupby(list({"topic", "window"} & set(topics)))["probability"].sum(), 1
    )
    assert list(mixes.columns[:4]) == ["day", "user", "topic", "weight"]
    assert min(topics["probability"].min(), mixes["weight"].min()) >= 0
    np.testing.assert_allclose(mixes.groupby(["day", "user"])["weight"].sum(), np.ones(len(views)), atol=1e-6)
    sizes = views.to_numpy() @ mixes.pivot(index=["day", "user"], columns="topic", values="weight").to_numpy()
    assert (np.diff(sizes) < 0.01 * views.sum()).all()


def test_rows_and_partitions_do_not_matter(make, model, frame):
    corpus = Corpus.from_frame(frame.sample(frac=1, random_state=0), partitions=5)
    other_model = fit_any(make(), corpus)
    for table in tables_of(model):
        assert_same_tables(getattr(model, table)(), getattr(other_model, table)(), TOLERANCE)


@pytest.fixture(scope="module")
def spark_rows(frame, spark):
    return spark.createDataFrame(
        frame.astype({"day": str}).to_records(index=False).tolist(), list(frame.columns)
    )


@pytest.fixture(scope="module")
def spark_model(make, spark_rows):
    return fit_any(make(), Corpus.from_frame(spark_rows, partitions=3))


def assert_same_forecasts(model, other_models, frame, tolerance):
    asked = every_page(frame, ["u1", "u2", "nobody"])
    for other_model in other_models:
        if model._has_probabilities:
            np.testing.assert_allclose(other_model.forecast(asked), model.forecast(asked), rtol=tolerance)
        else:
            with pytest.raises(InputError, match="no probabilities"):
                other_model.forecast(asked)


def test_spark_loads_and_forecasts(model, frame, spark, tmp_path):
    model.save(tmp_path)
    assert_same_forecasts(model, [load(tmp_path, spark)], frame, 1e-9)


def test_spark_agrees_and_saves_from_the_executors(model, spark_model, spark_rows, frame, spark, tmp_path):
    if model.kind != "drift" or model.form == "bursty":  # the next test saves every kind
        for table in ("topics", "mixes"):
            assert_same_tables(getattr(model, table)(), collected(getattr(spark_model, table)()), TOLERANCE)
        return
    spark_model.save(tmp_path / "a [model]")
    lazy = load(tmp_path / "a [model]", spark)
    eager = load(tmp_path / "a [model]")
    lazy.save(tmp_path / "a [model]")
    assert len(list(tmp_path.glob("*/*/mixes/part-*.parquet"))) == 3
    for table in tables_of(model):
        expected = getattr(model, table)()
        assert_same_tables(expected, getattr(eager, table)(), TOLERANCE)
        for on_spark in (spark_model, lazy):
            assert_same_tables(expected, collected(getattr(on_spark, table)()), TOLERANCE)
    assert_same_forecasts(model, [spark_model, lazy, eager], frame, 0.01)
    assert_same_tables(collected(lazy.recommend(3)), eager.recommend(3), 1e-9)
    corpus = Corpus.from_frame(spark_rows.where("user = 'u1'"))
    assert_same_tables(
        collected(eager.transform(corpus)),
        model.transform(Corpus.from_frame(frame.query("user == 'u1'"))),
        TOLERANCE,
    )


@pytest.mark.slow
def test_a_fit_on_spark_is_saved_loaded_and_forecasts(model, spark_model, frame, spark, tmp_path):
    spark_model.save(tmp_path)
    eager = load(tmp_path)
    for table in tables_of(model):
        assert_same_tables(getattr(model, table)(), getattr(eager, table)(), TOLERANCE)
    assert_same_forecasts(model, [spark_model, load(tmp_path, spark), eager], frame, 0.01)


def test_save_and_load(model, tmp_path):
    model.save(tmp_path)
    loaded = load(tmp_path)
    loaded.save(tmp_path)
    for copy in (loaded, load(tmp_path), pickle.loads(pickle.dumps(model))):
        assert (type(copy), copy.n_topics, copy.seed, copy.objectives) == (
            type(model),
            6,
            3,
            model.objectives,
        )
        for table in tables_of(model):
            pd.testing.assert_frame_equal(getattr(copy, table)(), getattr(model, table)())
    assert {path.suffix for path in tmp_path.rglob("*.*")} == {".json", ".parquet"}
    assert len(list(tmp_path.iterdir())) == 2


def test_intervals_hold_their_values(model):
    for table, value in ((model.topics(), "probability"), (model.mixes(), "weight")):
        assert ("low" in table) == (model.kind == "drift")
        assert "low" not in table or table.eval(f"0 <= low <= {value} <= high <= 1").all()
    assert ("jump" in model.mixes()) == (getattr(model, "form", None) == "bursty")


def test_a_forecast_is_a_distribution_and_recommend_is_its_top(model, frame):
    asked = every_page(frame, ["u0", "u7", "nobody", None])
    if not model._has_probabilities:
        for refused in (partial(model.forecast, asked), model.recommend, model.trends):
            with pytest.raises(InputError, match="no probabilities"):
                refused()
        return
    asked["probability"] = model.forecast(asked)
    by_user = asked.groupby("user", dropna=False)["probability"]
    np.testing.assert_allclose(by_user.sum(), np.ones(4), rtol=1e-6)
    np.testing.assert_array_equal(*np.split(asked["probability"].to_numpy(), 4)[2:])
    assert model.forecast(asked[:1].assign(page="/unknown")).tolist() == [0]
    nobody = asked[-1:].assign(user=pd.array([None], "Int64"))
    assert model.forecast(nobody) == asked["probability"].iloc[-1]

    user_rows = asked.query("user == 'u7'")
    opened = frame.query("user == 'u7'")["page"]
    for seen, candidates in ((True, user_rows), (False, user_rows[~user_rows["page"].isin(opened)])):
        recommended = model.recommend(5, seen=seen, day="2025-01-12", navigation=True).query("user == 'u7'")
        best = candidates.nlargest(5, "probability")
        assert (recommended["rank"].tolist(), recommended["page"].tolist()) == (
            [1, 2, 3, 4, 5],
            best["page"].tolist(),
        )
        np.testing.assert_allclose(recommended["probability"], best["probability"], rtol=1e-6)
    assert (
        len(model.recommend(1000, seen=False, navigation=True).query("user == 'u7'"))
        == len(user_rows) - opened.nunique()
    )
    with pytest.raises(InputError, match="days after the fit"):
        model.forecast(asked.assign(day="2025-01-08"))


def test_transform_gives_new_users_the_mixes_of_their_twins(model, frame):
    twins = frame[frame["user"].str.len() == 2].assign(user=lambda rows: "new " + rows["user"])
    transformed = model.transform(Corpus.from_frame(pd.concat([twins, twins[:1].assign(page="/unknown")])))
    expected = model.mixes()[model.mixes()["user"].str.len() == 2].assign(
        user=lambda rows: "new " + rows["user"]
    )
    assert_same_tables(transformed.iloc[:, :4], expected.iloc[:, :4], 0.05)


def test_trends_weigh_mixes_by_views(model, frame):
    if not model._has_probabilities:
        pytest.skip("it has no trends")
    if model.kind == "drift":
        pytest.skip("its mixes are the lasting ones, and test_habits.py has its trends")
    mixes = model.mixes().merge(frame.groupby(["day", "user"], as_index=False)["count"].sum())
    mixes["views"] = mixes["weight"] * mixes["count"]
    for by, period in (("day", "D"), ("week", "W"), ("month", "M")):
        views = mixes.groupby([mixes["day"].dt.to_period(period).dt.start_time, "topic"])["views"].sum()
        expected = (views / views.groupby("day").transform("sum")).rename("share").reset_index()
        assert_same_tables(model.trends(by)[["day", "topic", "share"]], expected, 1e-6)


def test_labels_name_distinctive_pages_by_title(make, frame):
    titles = frame["page"].str.split("/").str[1].str.title().replace("", "Home")
    labels = fit_any(make(), Corpus.from_frame(frame.assign(Title=titles))).labels()
    assert labels["label"][0].split(" · ")[-1] in set(titles)
    assert not labels["label"].str.contains("/").any()


def test_saving_destroys_nothing(model, tmp_path):
    for name in ("20250301/topics/a.parquet", "00000001/photos/a.jpg", "notes.txt"):
        folder = tmp_path / name[:3]
        open_folder(folder).write(name, b"")
        with pytest.raises(InputError, match="other files"):
            model.save(folder)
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
            model = fit_any(
                kind(6, max_iterations=2), Corpus.from_frame(frame), callback=lambda *step: seen.append(step)
            )
        assert not model.converged
        assert seen == list(enumerate(model.objectives, 1))

    @pytest.mark.parametrize("n_topics", [1, 2])
    def test_two_views_far_apart_and_a_huge_count(self, kind, n_topics):
        rows = {"day": ["1999-01-01", "2030-01-01"], "user": [1, 1], "page": [7, 8], "count": [1, 10**9]}
        if kind in (topiclib.SupervisedLDA, topiclib.RelationalLDA):  # one user has nobody to differ from
            with pytest.raises(topiclib.InputError, match="nothing to"):
                fit_any(kind(n_topics), Corpus.from_frame(pd.DataFrame(rows)))
            return
        model = fit_any(kind(n_topics), Corpus.from_frame(pd.DataFrame(rows)))
        users = model.users()
        assert users.filter(like="mobility").isna().all(axis=None)  # one user is too few to tell
        for table in (users.drop(columns=users.filter(like="mobility")), model.mixes(), model.topics()):
            assert np.isfinite(table.select_dtypes("number").to_numpy(float)).all()
        if model._has_probabilities:
            np.testing.assert_allclose(model.mixes().groupby("day")["weight"].sum(), 1, atol=1e-6)
            assert model.recommend()["probability"].sum() == pytest.approx(1)
            assert model.recommend()["page"][0] == 8
        assert len(fit_any(kind(), Corpus.from_frame(pd.DataFrame(rows))).labels()) == 2

    @pytest.mark.parametrize("pages", [[0, 1, 2] * 4, [0, 1, 2, 3, 4, 5] * 2], ids=["clones", "islands"])
    def test_more_topics_than_different_documents(self, kind, pages):
        rows = pd.DataFrame({"day": "2025-01-01", "user": np.arange(12) // 3, "page": pages, "count": 2})
        model = fit_any(kind(3), Corpus.from_frame(rows))
        for table in (model.mixes(), model.topics()):
            assert np.isfinite(table.select_dtypes("number").to_numpy(float)).all()
        mixes = model.mixes().iloc[:, 3].to_numpy().reshape(4, 3)
        np.testing.assert_allclose(mixes[:2], mixes[2:], atol=1e-5)
        assert (np.abs(mixes[0] - mixes[1]).sum() > 0.5) == (5 in pages)

    def test_each_argument_is_a_setting_and_no_other_attribute_is_one(self, kind):
        assert set(inspect.signature(kind).parameters) - set(Model.model_fields) == {"n_topics"}
        model = kind(2)
        model.note = "mine"
        assert repr(model) == f"{kind.__name__}(n_topics=2, seed=0)"

    def test_misuse(self, kind, frame):
        with pytest.raises(InputError, match="more than the data can hold"):
            fit_any(kind(1000), Corpus.from_frame(frame))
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
