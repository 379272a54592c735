"""The report as one page of HTML, and a model's summary for a notebook."""

from __future__ import annotations

import base64
import hashlib
from functools import cache, partial
from typing import Any

import jinja2
from markupsafe import Markup

from topiclib import __version__
from topiclib.report import canvas, figures, findings, plots
from topiclib.report.story import Story
from topiclib.wording import counted, printable, shortened

NAME_CHARACTERS = 70

# The only script that the page's policy lets run. MLflow's frame refuses links to a place in the page.
_SCRIPT = Markup("""
for (const link of document.querySelectorAll("nav a")) link.onclick = () => {
  document.querySelector(link.hash).scrollIntoView();
  return false;
};
""")


def report(story: Story, with_users: bool = True) -> str:
    return _rendered("report.html", story, with_users=with_users, verdict=findings.verdict(story))


def summary(story: Story) -> str:
    """Needs no pass over users."""
    return _rendered("summary.html", story)


def _rendered(template: str, story: Story, **more: Any) -> str:
    shown = story.topics.by_size[: figures.MOST_TOPICS]
    named = {"story": story, "record": story.fitted.record, "nouns": story.nouns, "shown": shown}
    return _templates().get_template(template).render(named | more)


def _name(text: str, most: int = NAME_CHARACTERS) -> str:
    return shortened(printable(text), most)


def _plot(
    name: str, about: str, height: float, margins: tuple[float, float, float], **arguments: Any
) -> Markup:
    """Matplotlib has escaped all text in the picture."""
    picture = Markup(canvas.svg(partial(getattr(plots, name), **arguments), height, margins))
    return Markup('<div class="plot" role="img" aria-label="{}">{}</div>').format(about, picture)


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
        "plot": _plot,
        "findings": findings.findings,
        "colour": canvas.colour,
        "ink_on": canvas.ink_on,
        "most_bands": plots.MOST_BANDS,
        "version": __version__,
        "script": _SCRIPT,
        "script_hash": base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode(),
    }
    return environment
