"""The report as one page of HTML, and a model's summary for a notebook."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from topiclib.core.formatting import percent, pluralize, printable, shorten
from topiclib.core.version import __version__
from topiclib.report import charts, findings
from topiclib.report.page_index import page_index
from topiclib.report.report_data import ReportData

NAME_CHARACTERS = 90
MAX_DETAILED_TOPICS = 200  # the rest are only listed
SCRIPTS = ("dom.js", "charts.js", "search.js", "places.js")


def report(data: ReportData, with_users: bool = True) -> str:
    """Without users, it has no example documents."""
    topics = data.topics
    detailed = topics.by_size[:MAX_DETAILED_TOPICS]
    drawn = charts.all_charts(data, detailed)
    names = {topic.id: _display_name(topic.brief(60)) for topic in topics.by_size}
    # The only script that the page's policy lets run.
    script = "".join((files("topiclib.report") / "templates" / name).read_text("utf-8") for name in SCRIPTS)
    return _render(
        "report.html",
        data,
        answers=findings.answers(data),
        detailed=detailed,
        chart_keys=drawn["charts"].keys(),
        examples=data.examples if with_users else {},
        embedded=drawn | page_index(topics, detailed) | {"names": names, "noun": data.nouns.page},
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def summary(data: ReportData) -> str:
    """A model's summary for a notebook. It needs no pass over users."""
    return _render("summary.html", data)


def _render(template: str, data: ReportData, **variables: object) -> str:
    common = {"data": data, "record": data.fitted.record, "nouns": data.nouns, "topics": data.topics}
    return _templates().get_template(template).render(common | variables)


def _display_name(text: str, max_length: int = NAME_CHARACTERS) -> str:
    return shorten(printable(text), max_length)


def _last_step(page: str) -> str:
    """The part of a path that says the most, unless that is a bare number."""
    step = page.rstrip("/").rpartition("/")[2]
    return step if any(map(str.isalpha, step)) else page


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("topiclib.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"name": _display_name, "counted": pluralize, "spec": format, "percent": percent}
    environment.filters["last_step"] = _last_step
    environment.globals |= {"findings": findings, "sparkline": charts.sparkline, "version": __version__}
    return environment
