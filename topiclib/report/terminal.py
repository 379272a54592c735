"""Topics, and one user's path, as text."""

import pyarrow as pa

from topiclib.core.formatting import counted, printable, shortened
from topiclib.core.nouns import Nouns
from topiclib.report.people import Path
from topiclib.report.topics import Topics

NAME_CHARACTERS = 90
PATH_TOPICS = 4
BAR = 10  # characters, for the whole of a mix


def topics(found: Topics, nouns: Nouns, n_pages: int, distinctive: bool = False) -> str:
    whole = f"{nouns.view}s"
    spec = "6.1%"
    lines = []
    if not found.are_probabilities:
        whole = "the variance"
        spec = "6.3f"
        lines.append(f"It has no probabilities: {nouns.page}s are shown with their loadings.")
    for topic in sorted(found.by_size):
        lines += ["", f"Topic {topic.id}, {topic.share:.1%} of {whole}: {printable(topic.label)}"]
        for row in found.leading(topic, distinctive, n_pages).itertuples():
            name = shortened("  ".join(filter(None, (row.page, row.title))), NAME_CHARACTERS)
            lines.append(f"  {row.value:{spec}}  {printable(name)}")
    return "\n".join(lines)


def effects(rows: pa.Table, found: Topics, heading: str) -> str:
    cells = [("effect", "80% interval", "topic")]
    for row in rows.sort_by([("effect", "descending")]).to_pylist():
        name = shortened(printable(found.by_id[row["topic"]].label), NAME_CHARACTERS)
        cells.append(
            (f"{row['effect']:+.3g}", f"{row['low']:+.3g} to {row['high']:+.3g}", f"{row['topic']}: {name}")
        )
    first, second = (max(len(line[column]) for line in cells) for column in (0, 1))
    lines = [
        heading,
        *(f"  {effect:>{first}}  {interval:>{second}}  {name}" for effect, interval, name in cells),
    ]
    return "\n".join(lines)


def path(found: Path, known: Topics) -> str:
    shown = found.leading(PATH_TOPICS)
    lines = [
        f"{printable(found.user)} came on {counted(len(found.weight), 'day')}. Their main topics:",
        *(f"  {topic}: {printable(known.by_id[topic].label)}" for topic in shown),
        "" if found.low is None else "In brackets is the 80% interval.\n",
    ]
    columns = [["day", *found.weight.index.strftime("%Y-%m-%d")]]
    for topic in shown:
        cells = [
            f"{'█' * round(BAR * weight):{BAR}} {weight:4.0%}"
            if known.are_probabilities
            else f"{weight:7.3f}"
            for weight in found.weight[topic]
        ]
        if found.low is not None and found.high is not None:
            parts = zip(cells, 100 * found.low[topic], 100 * found.high[topic], strict=True)
            cells = [f"{cell} ({low:.0f}–{high:.0f})" for cell, low, high in parts]
        columns.append([f"topic {topic}", *cells])
    padded = ([cell.ljust(max(map(len, column))) for cell in column] for column in columns)
    return "\n".join([*lines, *("  ".join(row).rstrip() for row in zip(*padded, strict=True))])
