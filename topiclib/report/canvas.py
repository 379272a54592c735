"""The look that all plots share, and figures as PNG. No plot touches pyplot's global state."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_hex, to_rgb
from matplotlib.figure import Figure

from topiclib.core.formatting import printable, shorten

Draw = Callable[[Axes], None]

# Paul Tol's muted scheme, which people with any common colour blindness can tell apart.
PALETTE = ("#332288", "#cc6677", "#44aa99", "#ddcc77", "#882255", "#88ccee", "#117733", "#aa4499", "#999933")
INK = "#222222"
GREY = "#bbbbbb"
WIDTH = 4.0  # inches, at which text can still be read on a phone
COLUMNS = 3

_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # finding a place for it would lay out all ticks again
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "date.converter": "concise",
    "legend.frameon": False,
}


class Plot(Figure):
    """A figure that a notebook shows by itself."""

    def _repr_png_(self) -> bytes:
        return _render(self, format="png", dpi=110)


def colour(topic: int) -> str:
    """Past the palette, hues are a golden angle apart, so that none repeats."""
    if topic < len(PALETTE):
        return PALETTE[topic]
    hue = topic * 0.381966 % 1
    red, green, blue = hsv_to_rgb((hue, 0.45 + 0.2 * (topic % 3), 0.55 + 0.25 * (topic % 2)))
    return to_hex((red, green, blue))


def ink_on(background: str) -> str:
    """Black or white, whichever is legible on this colour."""
    red, green, blue = to_rgb(background)
    return "#000000" if 0.3 * red + 0.6 * green + 0.1 * blue > 0.5 else "#ffffff"


def safe_label(text: str, max_length: int) -> str:
    """A name for a plot: printable, shortened, and escaped so that matplotlib reads no mathematics."""
    return shorten(printable(text), max_length).replace("$", r"\$")


class Panels(NamedTuple):
    """Plots side by side, each under its title."""

    draws: Sequence[tuple[str, Draw]]
    height: float
    width: float = WIDTH

    def figure(self) -> Plot:
        columns = min(COLUMNS, len(self.draws))
        n_rows = -(-len(self.draws) // columns)
        with _styled():
            figure = Plot((self.width * columns, self.height * n_rows))
            for number, (title, draw) in enumerate(self.draws, 1):
                draw(
                    figure.add_subplot(
                        n_rows, columns, number, title=safe_label(title, round(10 * self.width))
                    )
                )
            with _without_glyph_warnings():
                figure.tight_layout(pad=0.6)
        figure.set_layout_engine(None)  # or saving would draw it all twice
        return figure

    def png(self) -> bytes:
        return self.figure()._repr_png_()


def _styled() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", _STYLE])


def _render(figure: Figure, **options: Any) -> bytes:
    stream = io.BytesIO()
    with _without_glyph_warnings():
        figure.savefig(stream, **options)
    return stream.getvalue()


@contextmanager
def _without_glyph_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield
