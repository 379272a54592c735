"""The report as one page of HTML, and a model's summary for a notebook."""

import base64
import hashlib
import re
from functools import cache, partial
from importlib.resources import files
from itertools import chain
from typing import Any

import jinja2
from markupsafe import Markup

from topiclib.core.formatting import pluralize, printable, shorten
from topiclib.core.processes import Workers
from topiclib.core.version import __version__
from topiclib.report import canvas, explorer, figures, findings, plots
from topiclib.report.report_data import ReportData
from topiclib.report.trends import period_name

NAME_CHARACTERS = 70
MAX_DETAILED_TOPICS = 200  # topics; the rest are only listed
PLOTS_PER_TASK = 4

_PLOT_PLACEHOLDER = "<!--plot-->"

# The only script that the page's policy lets run.
_SCRIPT = Markup((files("topiclib.report") / "templates/explore.js").read_text("utf-8"))


class HtmlPage:
    """A page whose plots are drawn in the `background`, until its text is asked for."""

    def __init__(self, template: str, data: ReportData, background: Workers, **extra: Any) -> None:
        self._plots: list[canvas.InlinePlot] = []
        shown = data.topics.by_size[: figures.MAX_TOPICS]
        variables = {"data": data, "record": data.fitted.record, "nouns": data.nouns, "shown": shown}
        self._outline = _templates().get_template(template).render(variables | extra, plot=self._plot)
        self._drawings = [
            background.start(canvas.as_svg, self._plots[start : start + PLOTS_PER_TASK])
            for start in range(0, len(self._plots), PLOTS_PER_TASK)
        ]

    def text(self) -> str:
        """The HTML with its plots. Matplotlib has escaped all text in them."""
        # The workers begin with the first task, so this process draws from the last until they meet.
        last_first = [drawing() for drawing in reversed(self._drawings)]
        pictures = chain.from_iterable(reversed(last_first))
        return re.sub(_PLOT_PLACEHOLDER, lambda _: next(pictures), self._outline)

    def _plot(
        self,
        name: str,
        description: str,
        height: float,
        margins: tuple[float, float, float],
        **arguments: Any,
    ) -> Markup:
        """Queues the function `name` of `plots`, and returns a placeholder for its picture."""
        self._plots.append(canvas.InlinePlot(partial(getattr(plots, name), **arguments), height, margins))
        return Markup('<div class="plot" role="img" aria-label="{}">{}</div>').format(
            description, Markup(_PLOT_PLACEHOLDER)
        )


def begin_report(data: ReportData, background: Workers, with_users: bool = True) -> HtmlPage:
    return HtmlPage("report.html", data, background, with_users=with_users, verdict=findings.verdict(data))


def report(data: ReportData, with_users: bool = True) -> str:
    return begin_report(data, Workers(0), with_users).text()


def summary(data: ReportData) -> str:
    """A model's summary for a notebook. It needs no pass over users."""
    return HtmlPage("summary.html", data, Workers(0)).text()


def _display_name(text: str, max_length: int = NAME_CHARACTERS) -> str:
    return shorten(printable(text), max_length)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("topiclib.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "name": _display_name,
        "counted": pluralize,
        "spec": format,
    }
    environment.globals |= {
        "findings": findings.findings,
        "movement": findings.movement,
        "period_name": period_name,
        "colour": canvas.colour,
        "ink_on": canvas.ink_on,
        "explorer": explorer,
        "max_detailed": MAX_DETAILED_TOPICS,
        "version": __version__,
        "script": _SCRIPT,
        "script_hash": base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode(),
    }
    return environment
