"""What the report says, against data whose story is known."""

import re
from functools import partial
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.helpers import KINDS, fit_any
from topiclib import LDA, Corpus, DriftModel, HypergraphModel, InputError
from topiclib.report import canvas, figures, findings, page, people
from topiclib.report.report_data import ReportData
from topiclib.report.topics import Topic
from topiclib.report.trends import MAX_POINTS, Trends

pytestmark = pytest.mark.long

DAYS = pd.date_range("2025-01-01", periods=24)
HOSTILE = "<script>x</script>$\\frac$\x1b{{7*7}}日本"


def visits(name=str):
    """Three topics of five pages. Users 0 to 29 jump from the first to the second in a week; 30 glides.

    Nine keep to a mix of both. Without them, that move could as well be the whole site's trend.
    """
    rng = np.random.default_rng(0)
    rows = []
    for user in range(90):
        for number, day in enumerate(DAYS):
            moved = (number >= 9 + user % 7) if user < 30 else number / 23
            mix = (
                [1 - moved, moved, 0]
                if user <= 30
                else [0.7, 0.3, 0]
                if user > 80
                else np.eye(3)[1 + user % 2]
            )
            views = rng.multinomial(60, np.repeat(mix, 5) / 5)
            rows += [
                (day, name(user), name(f"{'abc'[page // 5]}{page % 5}"), n) for page, n in enumerate(views)
            ]
    return pd.DataFrame(rows, columns=["day", "user", "page", "count"])


@pytest.fixture(scope="module")
def model():
    return DriftModel(3).fit(Corpus.from_frame(visits()))


@pytest.fixture(scope="module")
def story(model):
    return ReportData(model._fitted)


def letter(topic):
    return topic.label[0]


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_findings(story):
    sentences = findings.findings(story)
    assert [letter(sentences[heading][1]) for heading in ("Largest", "Rising", "Falling")] == ["b", "b", "a"]
    assert list(sentences)[:2] == ["Rising", "Falling"]
    assert re.match(
        r" fell to [67]\.\d% between 2025-01-18 and 2025-01-24, from \d\d\.\d% between 2025-01-04 and",
        sentences["Falling"][2],
    )
    share, _, earlier, _, later, _ = sentences["Who is changing"]
    assert (share[:1], letter(earlier), letter(later)) == ("3", "a", "b")


def test_the_flow_and_the_examples(story):
    by_id = story.topics.by_id
    flow = {letter(by_id[a]) + letter(by_id[b]): users for (a, b), users in story.people.flow.items()}
    assert flow == {"ab": 31, "aa": 9, "bb": 25, "cc": 25}
    users = {manner: [int(path.user) for path in paths] for manner, paths in story.people.examples.items()}
    assert min(users["steady"]) > 30 == users["moving"][0] > max(users["jumping"])


def test_shares_that_hold_still_are_seldom_said_to_move():
    rng = np.random.default_rng(0)
    alarms = 0
    for number in range(200):
        days = pd.date_range("2025-01-01", periods=[6, 24, 100, 300][number % 4])
        views = rng.gamma(5 * rng.uniform(0.2, 2, (len(days), 1)), size=(len(days), 10)).ravel()
        rows = {"day": np.repeat(days.date, 10), "topic": np.tile(range(10), len(days)), "views": views}
        alarms += bool(Trends(pa.table(rows)).changes)
    assert alarms <= 8


@pytest.mark.parametrize(
    ("days", "periods"),
    [
        (DAYS, ["day", "week"]),
        (pd.date_range("2024-12-01", "2025-03-01"), ["day", "week", "month"]),
        (pd.date_range("2020", periods=2, freq="YS"), ["year"]),
        (DAYS[:1], []),
    ],
)
def test_periods_suit_the_days(days, periods):
    assert (
        Trends(pa.table({"day": days.date, "topic": [0] * len(days), "views": [1.0] * len(days)})).periods
        == periods
    )


@pytest.mark.slow
def test_samples_are_bounded_and_the_same_on_spark(spark, monkeypatch):
    monkeypatch.setattr(people, "SAMPLED", 20)
    frame = visits().query("day < '2025-01-05'")
    local, large = (
        ReportData(LDA(3).fit(Corpus.from_frame(rows))._fitted).people
        for rows in (frame, spark.createDataFrame(frame))
    )
    assert local.flow.sum() == 20
    pd.testing.assert_frame_equal(local.sample, large.sample)
    assert local.flow.to_dict() == large.flow.to_dict()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_has_a_page_in_which_names_stay_text(kind):
    frame = visits(lambda name: f"{HOSTILE}{name}").query("day >= '2025-01-10' and day < '2025-01-16'")
    model = fit_any(KINDS[kind](3), Corpus.from_frame(frame.assign(title="</td>" + frame["page"])))
    story = ReportData(model._fitted)
    for html in (page.report(story), model._repr_html_()):
        parsed = Parsed(html)
        assert [tag for tag, _ in parsed.tags].count("script") == (2 if html.startswith("<!doctype") else 0)
        assert "</td><script>x</script>$\\frac$\\x1b" in parsed.text
        chips = set(re.findall(r'class="chip" style="background:(#\w+);[^>]*>(\d+)<', html))
        assert chips == {(canvas.colour(topic), str(topic)) for topic in range(3)}
    expected = {"topics", "convergence"} | (set() if kind == "lsi" else {"trends", "flow"})
    expected |= {"drift": {"mobility"}, "hypergraph": {"repetition"}}.get(kind, set())
    assert {name for name, figure in figures.without_users(story).items() if figure.png()} == set(expected)
    assert model.plot_user(f"{HOSTILE}3")._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", [DriftModel, HypergraphModel])
def test_one_view_is_enough_for_a_page(kind):
    frame = pd.DataFrame({"day": ["2025-01-01"], "user": [1], "page": [2], "count": [1]})
    model = fit_any(kind(1), Corpus.from_frame(frame))
    assert "takes 100% of all views" in Parsed(page.report(ReportData(model._fitted))).text
    for plot in (model.plot_trends, model.plot_flow, partial(model.plot_user, 7)):
        with pytest.raises(InputError):
            plot()


def test_a_topic_that_rose_long_ago_and_has_fallen_since_is_said_to_fall():
    years = np.arange(1790, 2027)
    rng = np.random.default_rng(0)
    share = (0.01 + 0.25 * np.exp(-(((years - 1975) / 22) ** 2))) * rng.lognormal(0, 0.1, len(years))
    days = np.repeat(pd.to_datetime(years.astype(str)).date, 2)
    trends = Trends(
        pa.table(
            {"day": days, "topic": [0, 1] * len(years), "views": 5000 * np.ravel([share, 1 - share], "F")}
        )
    )
    assert re.fullmatch(
        r"fell to \d\.\d% between 20\d\d and 2026, from .* peaked at 2\d\.\d% in the 1970s\.",
        findings.movement(trends, 0),
    )


def trends_of(topic_views, first="2025-01-06"):
    """Topic 0 has these views on each day, and four others have 300."""
    views = np.random.default_rng(0).poisson(
        np.column_stack([topic_views, np.full((len(topic_views), 4), 300)])
    )
    days = np.repeat(pd.date_range(first, periods=len(topic_views)).date, 5)
    return Trends(
        pa.table({"day": days, "topic": np.tile(range(5), len(topic_views)), "views": views.ravel() / 1})
    )


@pytest.mark.parametrize(
    ("topic_views", "is_news"),
    [
        ([300] * 5 + [600] * 2, False),  # a weekend
        ([300] * 5 + [600] * 2 + [300] * 3, False),
        ([300] * 7 + [600] * 3, True),
        ([0] * 23 + [2] * 7, False),  # a handful of views
        ([0] * 23 + [15] * 7, True),
        ([2] * 83 + [10, 10, 10, 200, 10, 10, 10], False),  # mostly one day
    ],
)
def test_what_is_no_trend(topic_views, is_news):
    assert (0 in trends_of(topic_views).changes) == is_news


def test_no_two_lines_of_a_chart_share_a_colour():
    assert len(set(canvas.colours([0, 9, 18, 1]))) == 4
    assert canvas.colours([0, 9, 1])[::2] == [canvas.colour(0), canvas.colour(1)]


def test_a_shaky_topic_is_marked_however_short_its_name_is_cut():
    topic = Topic(0, "/a · /b", 1, 0, "Hot Water Bottle", is_shaky=True)
    assert [topic.brief(max_length) for max_length in (40, 4)] == [
        "Hot Water Bottle (shaky)",
        "Hot Water… (shaky)",
    ]
    assert topic._replace(is_shaky=False).brief(40) == "Hot Water Bottle"


@pytest.mark.parametrize(
    "model",
    [DriftModel(32, tolerance=1), HypergraphModel(32, window="day", time_penalty=1, tolerance=1)],
    ids=repr,
)
def test_the_fullest_page_is_under_ten_megabytes(model):
    """All the topics and days that are drawn, with the longest names and the widest characters."""
    rng = np.random.default_rng(0)
    rows = 60_000
    names = pd.Series([f"{number}" + "&😀" * 200 for number in range(400)])
    pages = names[rng.integers(400, size=rows)].to_numpy()
    days = pd.date_range("2023-01-01", periods=MAX_POINTS)[rng.integers(MAX_POINTS, size=rows)]
    frame = pd.DataFrame({"day": days, "user": rng.integers(12, size=rows), "page": pages, "title": pages})
    fit_any(model, Corpus.from_frame(frame.assign(count=rng.integers(1, 4, rows))))
    assert 5e5 < len(page.report(ReportData(model._fitted)).encode()) < 10e6


def test_a_copy_without_users_names_none(story):
    user = story.people.examples["steady"][0].user
    assert [f"<bdi>{user}</bdi>" in page.report(story, with_users) for with_users in (True, False)] == [
        True,
        False,
    ]


def test_plots_draw_the_model_s_own_numbers(model):
    lines = {line.get_label(): line for line in model.plot_user("30").axes[0].lines}
    assert len(lines) == 2
    for topic, rows in model.mixes().query("user == '30'").groupby("topic"):
        if line := lines.get(f"topic {topic}"):
            np.testing.assert_allclose(line.get_ydata(), rows["weight"])
            assert line.get_color() == canvas.colour(topic)
    weekly = model.trends("week").groupby("topic")["share"]
    for topic, axes in enumerate(model.plot_trends("week").axes):
        np.testing.assert_allclose(axes.lines[0].get_ydata(), weekly.get_group(topic))
    assert DriftModel()._repr_html_() is None
