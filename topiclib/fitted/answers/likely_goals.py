"""Suggests goals by the names of a site's events and pages, for the answer `goals` to fall back on."""

from __future__ import annotations

import re
from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from topiclib.core.formatting import pluralize
from topiclib.corpus.events import view_names
from topiclib.corpus.visits import Visits
from topiclib.engines import Blocks, Table
from topiclib.fitted.answers import goals, user_names, visit_topics
from topiclib.fitted.answers.goals import Goal
from topiclib.fitted.saved import Fitted

MAX_SUGGESTIONS = 3
MAX_CANDIDATES = 200  # of the events, and of the pages
MAX_SHARE = 0.5  # of the visits. What most of them do is no goal

# By rank: a completed action, then the way to one. The end of a page's path must match, or its title.
_PAGES = (
    r"""thanks | thank.?you(.for.*)? | danke | merci | gracias | obrigado
    | (order|checkout|purchase|payment|booking|register|registration|sign.?up|subscription|contact
       |application)
      .?(complet(ed?|ion)|confirm(ed|ation)|received|success(ful)?|done|thanks|thank.?you|sent)
    | confirmation | success""",
    r"""check.?out | kasse | payment(.methods?)? | register | registration | sign.?up | subscribe | enrol+
    | apply | donate | download | (book|request|get).(a.)?(demo|quote|call) | (free.)?trial
    | contact(.(us|me|sales))? | kontakt | pricing""",
)
_EVENTS = (
    r"purchase|order|transaction|conver|sign.?up|regist|subscri|lead|donat|enrol|booking",
    r"checkout|cart|basket|submit|download|contact|comment|bookmark|like|follow|share|save",
)
_PASSIVE_EVENT = re.compile(
    r"view|scroll|session|first.?visit|engagement|ping|heartbeat|click|impression|leave|load|error|capture|"
    r"vitals|identify|search|video|^\$",
    re.IGNORECASE,
)
_LAST_FOLDERS = re.compile(r"(?:/([^/?]+))?/([^/?.]+)(?:\.\w+)?/?(?:\?.*)?$")


class Suggestion(NamedTuple):
    goal: Goal
    visits: int

    def __str__(self) -> str:
        return f"goals.{self.goal.kind}s={self.goal.name} ({pluralize(self.visits, 'visit')})"


def answer(fitted: Fitted, pages: Any, events: Any) -> Table:
    chosen = goals.given_goals(pages, events, fitted.record.goals)
    blocks = visit_topics.blocks(fitted)
    if not chosen:
        suggestions = suggest(blocks, fitted)
        chosen = [suggestion.goal for suggestion in suggestions]
        user_names.warn(f"no goal is set{_advice(suggestions, ', so these likely ones stand in')}")
    rows, unreached = goals.conversions(blocks, fitted, chosen)
    for goal in unreached:
        user_names.warn(
            f"no visit has the {goal.kind} {goal.name!r}{_advice(suggest(blocks, fitted), '. Likely goals')}"
        )
    blocks.release()
    return fitted.table("users").from_arrow(rows)


def _advice(suggestions: list[Suggestion], lead: str) -> str:
    if not suggestions:
        return ", and no page or event looks like a goal: set goals.pages or goals.events"
    return f"{lead}: {', '.join(map(str, suggestions))}"


def suggest(blocks: Blocks[Visits], fitted: Fitted) -> list[Suggestion]:
    """The likeliest first: by the rank of their names, then events before pages, then by their visits."""
    pages = fitted.pages(["title"]).to_pydict()
    titles = {
        str(page): rank
        for page, title in zip(*pages.values(), strict=True)
        if (rank := _page_rank([title or ""])) < len(_PAGES)
    }
    n_visits, counts = blocks.gather(partial(_candidates, titles=titles), _add)
    ranked = sorted(
        (rank, goal.kind, -visits, goal)
        for (rank, goal), visits in counts.items()
        if visits <= MAX_SHARE * n_visits
    )
    return [Suggestion(goal, -minus_visits) for _, _, minus_visits, goal in ranked[:MAX_SUGGESTIONS]]


def _page_rank(texts: list[str]) -> int:
    matches = (
        rank
        for rank, pattern in enumerate(_PAGES)
        if any(re.fullmatch(pattern, text, re.IGNORECASE | re.VERBOSE) for text in texts)
    )
    return next(matches, len(_PAGES))


def _event_rank(name: str) -> int | None:
    """None for what a visitor does not choose to do. An event of no usual name comes last."""
    if view_names([name]):
        return None
    rank = next(
        (rank for rank, pattern in enumerate(_EVENTS) if re.search(pattern, name, re.IGNORECASE)), None
    )
    is_passive = _PASSIVE_EVENT.search(name) and rank != 0
    return None if is_passive else len(_EVENTS) if rank is None else rank


Candidates = tuple[int, Counter[tuple[int, Goal]]]  # all visits, and those that reach each ranked goal


def _candidates(visits: Visits, titles: dict[str, int]) -> Candidates:
    counts = Counter[tuple[int, Goal]]()
    for name in visits.distinct("event")[:MAX_CANDIDATES]:
        if (rank := _event_rank(name)) is not None:
            counts[rank, Goal("event", name)] = _visits_with(visits, "event", name)
    pages = {}
    for page in visits.distinct("page"):
        folders = _LAST_FOLDERS.search(page)
        by_name = _page_rank([folders[2], f"{folders[1]}/{folders[2]}"]) if folders else len(_PAGES)
        if (rank := min(by_name, titles.get(page, by_name))) < len(_PAGES):
            pattern = "^" + re.sub(r"([\\^$.|?*+()\[\]{}])", r"\\\1", page) + "$"
            pages[rank, Goal("page", pattern)] = page
    for key in sorted(pages)[:MAX_CANDIDATES]:
        counts[key] = _visits_with(visits, "page", pages[key])
    return len(visits.starts), counts


def _visits_with(visits: Visits, column: str, value: str) -> int:
    mask = visits.is_among(column, [value]) & (visits.is_view | (column == "event"))
    return len(np.unique(visits.visit[mask]))


def _add(parts: list[Candidates]) -> Candidates:
    return sum(n_visits for n_visits, _ in parts), sum((counts for _, counts in parts), Counter())
