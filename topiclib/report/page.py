"""The report as one page of HTML, and a model's summary for a notebook."""

from __future__ import annotations

import base64
import hashlib
import re
from functools import cache, partial
from itertools import chain
from typing import Any

import jinja2
from markupsafe import Markup

from topiclib import __version__
from topiclib.processes import Workers
from topiclib.report import canvas, figures, findings, plots
from topiclib.report.story import Story
from topiclib.wording import counted, printable, shortened

NAME_CHARACTERS = 70
PLOTS_IN_A_TASK = 4

_GAP = "<!--plot-->"

# The only script that the page's policy lets run. MLflow's frame refuses links to a place in the page.
_SCRIPT = Markup("""
for (const link of document.querySelectorAll("nav a")) link.onclick = () => {
  document.querySelector(link.hash).scrollIntoView();
  return false;
};
""")


class Page:
    """Its plots are drawn in the `background`, until its text is asked for."""

    def __init__(self, template: str, story: Story, background: Workers, **more: Any) -> None:
        self._plots: list[canvas.Inline] = []
        shown = story.topics.by_size[: figures.MOST_TOPICS]
        named = {"story": story, "record": story.fitted.record, "nouns": story.nouns, "shown": shown}
        self._outline = _templates().get_template(template).render(named | more, plot=self._plot)
        self._drawings = [
            background.start(canvas.as_svg, self._plots[start : start + PLOTS_IN_A_TASK])
            for start in range(0, len(self._plots), PLOTS_IN_A_TASK)
        ]

    def text(self) -> str:
        """Matplotlib has escaped all text in the pictures."""
        backwards = [drawing() for drawing in reversed(self._drawings)]  # to meet the background halfway
        pictures = chain.from_iterable(reversed(backwards))
        return re.sub(_GAP, lambda _: next(pictures), self._outline)

    def _plot(
        self, name: str, about: str, height: float, margins: tuple[float, float, float], **arguments: Any
    ) -> Markup:
        self._plots.append(canvas.Inline(partial(getattr(plots, name), **arguments), height, margins))
        return Markup('<div class="plot" role="img" aria-label="{}">{}</div>').format(about, Markup(_GAP))


def begin_report(story: Story, background: Workers, with_users: bool = True) -> Page:
    return Page("report.html", story, background, with_users=with_users, verdict=findings.verdict(story))


def report(story: Story, with_users: bool = True) -> str:
    return begin_report(story, Workers(0), with_users).text()


def summary(story: Story) -> str:
    """Needs no pass over users."""
    return Page("summary.html", story, Workers(0)).text()


def _name(text: str, most: int = NAME_CHARACTERS) -> str:
    return shortened(printable(text), most)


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
        "name": _name,
        "counted": counted,
        "spec": format,
    }
    environment.globals |= {
        "findings": findings.findings,
        "colour": canvas.colour,
        "ink_on": canvas.ink_on,
        "most_bands": plots.MOST_BANDS,
        "version": __version__,
        "script": _SCRIPT,
        "script_hash": base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode(),
    }
    return environment
