import copy
import datetime as dt
from functools import partial

import numpy as np
import pandas as pd
import pytest

from tests.helpers import lifted
from topiclib import Corpus, InputError
from topiclib.corpus.data import Pruning
from topiclib.corpus.local import local_corpus, validate_pandas
from topiclib.corpus.public import data_of
from topiclib.corpus.spark import spark_corpus, validate_spark
from topiclib.models.hypergraph.base_rates import BaseRates
from topiclib.models.hypergraph.estimator import _window_start


@pytest.fixture(params=["pandas", "spark"])
def native(request):
    """Turns a pandas frame into the kind under test."""
    if request.param == "pandas":
        return lambda frame: frame
    spark = request.getfixturevalue("spark")
    return partial(lifted, spark)


def from_frame(frame, **options):
    return data_of(Corpus.from_frame(frame, **options))


def blocks_of(corpus, window=None):
    return corpus.blocks(window).gather(copy.copy, list)


def entries(corpus):
    by_key = {}
    names = corpus.page_names.to_pylist()
    for block in blocks_of(corpus):
        starts, pages, counts = block.documents
        for document, user in enumerate(block.document_users):
            day = str(np.datetime64(int(block.days[document]), "D"))
            for entry in range(starts[document], starts[document + 1]):
                by_key[day, block.users[user].as_py(), names[pages[entry]]] = counts[entry]
    return by_key


def random_frame():
    rng = np.random.default_rng(0)
    columns = {"user": (rng.random(20_000) ** 2 * 2000).astype(int), "page": rng.integers(500, size=20_000)}
    return pd.DataFrame(
        {"day": np.datetime64("2025-01-01") + rng.integers(40, size=20_000), **columns, "count": 1}
    )


def test_rows_are_taken_as_given_and_repeats_add(native):
    frame = pd.DataFrame(
        {
            " Day": ["2025-01-02", "2025-01-02 23:59", "2025-01-01", "2025-01-01", "2025-01-01"],
            "USER": ["007", "007", "b", None, "b"],
            "page": ["/a.css?x", "/a.css?x", "é", "é", "zero"],
            "count": [1, 2, 4, 8, 0],
        }
    )
    expected = {("2025-01-02", "007", "/a.css?x"): 3, ("2025-01-01", "b", "é"): 4}
    assert entries(from_frame(native(frame))) == expected


def test_blocks_hold_whole_users_and_are_balanced(native):
    frame = random_frame()
    corpus = from_frame(native(frame), partitions=4)
    blocks = blocks_of(corpus)
    assert sorted(user for block in blocks for user in block.users.to_pylist()) == sorted(set(frame["user"]))
    sizes = [len(block.documents.pages) for block in blocks]
    assert len(sizes) == 4
    if native(frame) is frame:  # runs of users, in which a document weighs as much as a non-zero
        work = [np.diff(block.documents.starts[block.user_starts] + block.user_starts) for block in blocks]
        assert np.ptp([users.sum() for users in work]) <= 2 * np.concatenate(work).max()
    else:
        assert max(sizes) < 1.03 * min(sizes)
    assert (
        entries(corpus)
        == frame.astype({"day": str}).groupby(["day", "user", "page"])["count"].sum().to_dict()
    )


def test_blocks_by_window_never_span_one(native):
    blocks = blocks_of(from_frame(native(random_frame())), "week")
    weeks = [
        {(dt.date(1970, 1, 1) + dt.timedelta(int(day))).isocalendar().week for day in block.days}
        for block in blocks
    ]
    assert sorted(map(sorted, weeks)) == [[week] for week in range(1, 7)]
    assert sum(block.documents.counts.sum() for block in blocks) == 20_000


def test_each_group_of_blocks_gets_its_own_task(native):
    frame = random_frame()
    blocks = from_frame(native(frame), partitions=6).blocks("month")
    starts = np.array(["2025-01-01", "2025-02-01"], "datetime64[D]").astype(int).tolist()
    tasks = {
        start: partial(BaseRates.from_block, n_pages=size)
        for start, size in zip(starts, (500, 600), strict=True)
    }
    sums = blocks.groups(partial(_window_start, period="month")).sum(tasks)
    assert [len(sums[start].visits) for start in starts] == [500, 600]
    visits = frame.drop_duplicates()["day"].dt.month.value_counts(sort=False).sort_index()
    assert [sums[start].visits.sum() for start in starts] == visits.tolist()


def test_pruning(native):
    rows = [
        ("a", "one", 99),
        ("a", "x", 1),
        ("b", "x", 1),
        ("a", "y", 1),
        ("b", "y", 2),
        ("c", "y", 1),
        ("d", "z", 1),
    ]
    frame = native(pd.DataFrame(rows, columns=["user", "page", "count"]).assign(day="2025-01-01"))
    if isinstance(frame, pd.DataFrame):
        kind = local_corpus
        checked = validate_pandas
    else:
        kind = spark_corpus
        checked = validate_spark
    corpus = kind(checked(frame), Pruning(min_users=2, max_pages=1))
    assert entries(corpus) == {
        ("2025-01-01", user, "y"): count for user, count in zip("abc", (1, 2, 1), strict=True)
    }
    assert (corpus.size.users, corpus.size.empty_documents) == (4, 1)
    with pytest.raises(InputError, match="min_users"):
        kind(checked(frame), Pruning(min_users=4))
    assert kind(checked(frame), Pruning(min_users=2, max_share=0.5)).page_names.to_pylist() == ["x"]
    with pytest.raises(InputError, match="max_share"):
        kind(checked(frame), Pruning(max_share=0.2))


def test_spark_counts_users_exactly_where_their_bits_collide(spark):
    """Page n has n users, who each come twice."""
    rows = [(day, user, page, 1) for page in range(1, 70) for user in range(page) for day in (1, 2)]
    frame = pd.DataFrame(rows, columns=["day", "user", "page", "count"])
    counts = validate_spark(spark.createDataFrame(frame.assign(day=pd.to_datetime(frame["day"], unit="D"))))
    for min_users in (20, 66):
        vocabulary = spark_corpus(counts, Pruning(min_users=min_users)).vocabulary
        assert (
            vocabulary.pages["page"].to_pylist()
            == list(range(69, min_users - 1, -1))
            == list(vocabulary.views // 2)
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"day": "01/02/2025"}, "column 'day'"),
        ({"count": -1}, "column 'count'"),
        ({"count": 0.5}, "column 'count'"),
        ({"page": np.nan}, "column 'page'"),
        ({"user": ""}, "no row with a user"),
        ({"Page": "x"}, "more than one column 'page'"),
    ],
)
def test_bad_frames(native, change, cause):
    frame = pd.DataFrame([{"day": "2025-01-01", "user": "a", "page": "x", "count": 1} | change])
    with pytest.raises(InputError, match=cause):
        Corpus.from_frame(native(frame))


def test_clones_are_not_drawn_all_together():
    clones = pd.DataFrame({"day": "2025-01-01", "user": np.arange(8000) // 8, "page": np.arange(8000) % 8})
    corpus = from_frame(clones.assign(count=1), partitions=1)
    (block,) = corpus.blocks().dataset.collect()
    for draws in (corpus.draws(0).for_users(block), corpus.draws(0).for_documents(block)):
        assert 0.4 < (draws < 0.5).mean() < 0.6


def test_documents_per_day_counts_days_without_any():
    frame = pd.DataFrame({"day": ["2025-01-01", "2025-01-01", "2025-01-03"], "user": [1, 2, 1]})
    corpus = from_frame(frame.assign(page="x", count=5), partitions=1)
    (block,) = blocks_of(corpus)
    assert block.documents_per_day(*corpus.day_numbers).tolist() == [2, 0, 1]


def test_titles_follow_page_ids_that_became_floats():
    frame = pd.DataFrame({"day": "2025-01-01", "user": 1, "page": [12.0], "count": 1, "title": "Tea"})
    assert from_frame(frame).pages.select(["page", "title"]).to_pylist() == [{"page": 12, "title": "Tea"}]
