"""The look that all plots share, and figures as SVG and PNG. No plot touches pyplot's global state."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from topiclib.wording import printable, shortened

Draw = Callable[[Axes], None]

# Paul Tol's muted scheme, which people with any common colour blindness can tell apart. Colours repeat after
# nine topics, so a topic's id always stands beside its colour.
PALETTE = ("#332288", "#cc6677", "#44aa99", "#ddcc77", "#882255", "#88ccee", "#117733", "#aa4499", "#999933")
INK, GREY = "#222222", "#bbbbbb"
WIDTH = 4.0  # inches, at which text can still be read on a phone

_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "date.converter": "concise",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "topiclib",
}


class Plot(Figure):
    """A figure that a notebook shows by itself."""

    def _repr_png_(self) -> bytes:
        return _saved(self, format="png", dpi=110)


def colour(topic: int) -> str:
    return PALETTE[topic % len(PALETTE)]


def ink_on(topic: int) -> str:
    red, green, blue = to_rgb(colour(topic))
    return "#000000" if 0.3 * red + 0.6 * green + 0.1 * blue > 0.5 else "#ffffff"


def plain(text: str, most: int) -> str:
    """Keeps matplotlib from reading a name as mathematics."""
    return shortened(printable(text), most).replace("$", r"\$")


def panels(draws: Sequence[tuple[str, Draw]], height: float, columns: int = 3, width: float = WIDTH) -> Plot:
    """Side by side, each under its title."""
    columns = min(columns, len(draws))
    n_rows = -(-len(draws) // columns)
    with _styled():
        figure = Plot((width * columns, height * n_rows), layout="constrained")
        for number, (title, draw) in enumerate(draws, 1):
            draw(figure.add_subplot(n_rows, columns, number, title=plain(title, round(10 * width))))
    return figure


def svg(draw: Draw, height: float, margins: tuple[float, float, float] = (0.5, 0.3, 0.1)) -> str:
    """The margins are left, below and above, in inches. Fixed ones take a third of the time of a layout."""
    left, below, above = margins
    with _styled():
        figure = Figure((WIDTH, height))
        draw(
            figure.add_axes((left / WIDTH, below / height, 0.96 - left / WIDTH, 1 - (below + above) / height))
        )
        text = _saved(
            figure, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        ).decode()
    return text[text.index("<svg") :]


def _styled() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", _STYLE])


def _saved(figure: Figure, **options: Any) -> bytes:
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(stream, **options)
    return stream.getvalue()
