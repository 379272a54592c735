"""The report's answers, the topics, and one user's path, as text."""

from itertools import zip_longest
from textwrap import wrap

import pyarrow as pa

from topiclib.core.formatting import pluralize, printable, shorten
from topiclib.core.nouns import Nouns
from topiclib.report import findings, trust
from topiclib.report.people import Path
from topiclib.report.report_data import ReportData
from topiclib.report.topics import Topics

SCREEN_WIDTH = 100
BRIEF_TOPICS = 12
BRIEF_SENTENCES = {"changes": 2}  # the other answers have one
HEADINGS = {
    "changes": "Changing",
    "sources": "Sources",
    "goals": "Goal",
    "opportunities": "More of",
    "trust": "Trust",
}
NAME_CHARACTERS = 90
MAX_NAME = 210  # any name that a user may give, and its mark
PATH_TOPICS = 4
BAR_CHARACTERS = 10  # for a weight of 1


def format_brief(data: ReportData) -> str:
    """What `run` prints: who was counted, the interests, and the first sentences of the other answers."""
    lines = [f"Counted {data.counted}, {data.span}.", *trust.robots(data), "", *_largest_topics(data), ""]
    for answer in findings.answers(data)[1:]:
        for sentence in answer.sentences[: BRIEF_SENTENCES.get(answer.key, 1)] if answer.is_known else ():
            text = f"{HEADINGS[answer.key] + ':':<11}{findings.as_text(sentence)}"
            lines += wrap(text, SCREEN_WIDTH, subsequent_indent=" " * 11, break_on_hyphens=False)
    return "\n".join(lines)


def _largest_topics(data: ReportData) -> list[str]:
    interests = data.topics.interests
    width = len(str(max(data.topics.by_id)))
    cells = [
        f"{topic.id:>{width + 2}}  {topic.share:5.1%}  {printable(topic.brief(32))}"
        for topic in interests[:BRIEF_TOPICS]
    ]
    n_rows = -(-len(cells) // 2)
    rows = [
        f"{left:<46}{right}".rstrip()
        for left, right in zip_longest(cells[:n_rows], cells[n_rows:], fillvalue="")
    ]
    heading = pluralize(len(interests), data.nouns.topic)
    if len(interests) > BRIEF_TOPICS:
        heading = f"The largest of {heading}"
    total = f"{data.nouns.view}s" if data.topics.are_probabilities else "the variance"
    return [f"{heading}, with their ids and their shares of {total}:", *rows]


def format_topics(topics: Topics, nouns: Nouns, n_pages: int, distinctive: bool = False) -> str:
    total = f"{nouns.view}s"
    spec = "6.1%"
    lines = []
    if not topics.are_probabilities:
        total = "the variance"
        spec = "6.3f"
        lines.append(f"It has no probabilities: {nouns.page}s are shown with their loadings.")
    for topic in sorted(topics.by_size):
        lines += ["", f"Topic {topic.id}, {topic.share:.1%} of {total}: {printable(topic.brief(MAX_NAME))}"]
        for row in topics.leading(topic, distinctive, n_pages).itertuples():
            name = shorten("  ".join(filter(None, (row.page, row.title))), NAME_CHARACTERS)
            lines.append(f"  {row.value:{spec}}  {printable(name)}")
    return "\n".join(lines)


def format_effects(rows: pa.Table, topics: Topics, heading: str) -> str:
    cells = [("effect", "80% interval", "topic")]
    for row in rows.sort_by([("effect", "descending")]).to_pylist():
        name = printable(topics.by_id[row["topic"]].brief(NAME_CHARACTERS))
        cells.append(
            (f"{row['effect']:+.3g}", f"{row['low']:+.3g} to {row['high']:+.3g}", f"{row['topic']}: {name}")
        )
    effect_width = max(len(effect) for effect, _, _ in cells)
    interval_width = max(len(interval) for _, interval, _ in cells)
    lines = [
        heading,
        *(
            f"  {effect:>{effect_width}}  {interval:>{interval_width}}  {name}"
            for effect, interval, name in cells
        ),
    ]
    return "\n".join(lines)


def format_path(path: Path, topics: Topics) -> str:
    shown = path.leading(PATH_TOPICS)
    lines = [
        f"{printable(path.user)} came on {pluralize(len(path.weight), 'day')}. Their main topics:",
        *(f"  {topic}: {printable(topics.by_id[topic].brief(MAX_NAME))}" for topic in shown),
        "" if path.low is None else "In brackets is the 80% interval.\n",
    ]
    columns = [["day", *path.weight.index.strftime("%Y-%m-%d")]]
    for topic in shown:
        cells = [
            f"{'█' * round(BAR_CHARACTERS * weight):{BAR_CHARACTERS}} {weight:4.0%}"
            if topics.are_probabilities
            else f"{weight:7.3f}"
            for weight in path.weight[topic]
        ]
        if path.low is not None and path.high is not None:
            parts = zip(cells, 100 * path.low[topic], 100 * path.high[topic], strict=True)
            cells = [f"{cell} ({low:.0f}–{high:.0f})" for cell, low, high in parts]
        columns.append([f"topic {topic}", *cells])
    padded = ([cell.ljust(max(map(len, column))) for cell in column] for column in columns)
    return "\n".join([*lines, *("  ".join(row).rstrip() for row in zip(*padded, strict=True))])
