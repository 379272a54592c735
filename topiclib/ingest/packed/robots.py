"""Tells robots from people by their user agent, and by what they do in a day."""

from __future__ import annotations

import datetime as dt
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from topiclib import settings
from topiclib.dates import day_number
from topiclib.ingest.addresses import PRIVATE
from topiclib.ingest.packed import coded
from topiclib.ingest.reasons import Reason
from topiclib.ingest.users import BY_ADDRESS

ROBOTS_TXT = "/robots.txt"

# What robots that are not on the list have in common: they say so, give an address, or are a bare library.
_SIGNS = (
    r"(?i)bot\b|crawl|spider|scrape|fetch|monitor|feed|rss|https?://|www\.|\w@\w+\.\w",
    r"^(?:Java|Ruby|PHP|Python|python|Dart|node|WordPress|Drupal)\b",
    r"^Mozilla(?:/\d\.0)?$|\(compatible(?!; ?(?:MSIE \d|Konqueror))",
)

# Browsers that had died out by this day live on as the disguises of spam scripts.
_EXTINCT_BY = dt.date(2015, 1, 1)
_EXTINCT = (
    r"^Mozilla/(?:[1-3]\.|4\.[5-8])|MSIE [1-6]\.|Windows (?:9[58x]|ME|CE)\b|Opera[/ ](?:[1-8]\.|9\.[0-2])"
)

FEW_AGENTS = 3  # up to here an address is one client, and not a shared one
MANY_AGENTS = 8
FEW_PAGES = 32  # with more, an address of many agents is a proxy

# A phone's make and model can read like a robot's name: CUBOT, ViewSonic. Apps repeat them in their own way.
_DEVICE = r"(Android[ \d.]*+[;(])(?![^)]*(?:compatible|http))[^)]*+|\bFB(?:MF|BD|DV)/[^;\]]*+|(?i:\bcubot)"

_REASONS = [reason.value for reason in Reason]

Rule = tuple[np.ndarray, Reason]


def reasons(requests: pa.RecordBatch, options: settings.Robots) -> pa.DictionaryArray:
    """Why each request is no view, in the end. Null if it is one."""
    rules = [(np.asarray(requests["named"]), Reason.NAMED_ROBOT)]
    if options.by_agent:
        rules += _by_agent(requests)
    if options.by_behaviour and len(requests["address"].dictionary):
        rules += _by_behaviour(requests, options.max_daily_views)
    early, late = (
        coded.spread(requests[name], pc.index_in(requests[name].dictionary, pa.array(_REASONS)), -1)
        for name in ("reason", "later_reason")
    )
    found = np.select(
        [early >= 0, np.asarray(requests["allowed"]), *(holds for holds, _ in rules)],
        [early, late, *(_REASONS.index(reason) for _, reason in rules)],
        late,
    )
    return pa.DictionaryArray.from_arrays(pa.array(found, pa.int32(), mask=found < 0), _REASONS)


def _by_agent(requests: pa.RecordBatch) -> list[Rule]:
    """The maintained list suits RE2 too. Sorted, its patterns share their starts and run in one pass."""
    agent, device = requests["agent"], re.compile(_DEVICE, re.ASCII)
    signs = [re.compile(sign, re.ASCII) for sign in _SIGNS]
    software = [device.sub(r"\1", text) for text in agent.dictionary.to_pylist()]
    listed = "|".join(sorted(f"(?:{entry['pattern']})" for entry in CRAWLER_USER_AGENTS_DATA))
    said = np.array([any(sign.search(text) for sign in signs) for text in software], bool)
    too_late = np.asarray(requests["day"]) >= day_number(_EXTINCT_BY)
    return [
        (
            coded.spread(agent, pc.match_substring_regex(pa.array(software, pa.string()), listed)),
            Reason.LISTED_ROBOT,
        ),
        (coded.spread(agent, said), Reason.ROBOT_SIGNS),
        (coded.matches(agent, _EXTINCT) & too_late, Reason.EXTINCT_BROWSER),
    ]


def _by_behaviour(requests: pa.RecordBatch, most_views: int) -> list[Rule]:
    """A visit is an address's day in one file, so that no other file can change the verdict."""
    address, agent, target = (coded.codes(requests[name]) for name in ("address", "agent", "target"))
    visits = coded.Groups(np.asarray(requests["source"]), np.asarray(requests["day"]), address)
    visit = visits.numbers()
    judged = coded.equals(requests["known_by"], BY_ADDRESS) & (address > 0)
    is_view = judged & (coded.codes(requests["reason"]) == 0) & (coded.codes(requests["later_reason"]) == 0)
    fetches = coded.equals(requests["target"], ROBOTS_TXT)

    fetched, no_assets = (
        visits.sums(fetches) > 0,
        visits.sums(coded.equals(requests["reason"], Reason.ASSET)) == 0,
    )
    busy = visits.sums(np.asarray(requests["count"]) * is_view) > most_views
    public = ~coded.matches(requests["address"], PRIVATE)[visits.rows()]

    def distinct(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        own = np.flatnonzero(wanted[visit] & (values > 0))
        return np.bincount(visit[own[coded.Groups(visit[own], values[own]).rows()]], minlength=len(visits))

    agents = distinct(agent, busy | no_assets)
    targets = distinct(target, no_assets & (agents >= MANY_AGENTS))
    crawling = fetched & no_assets & (agents <= FEW_AGENTS)
    changing = public & no_assets & (agents >= np.maximum(MANY_AGENTS, 2 * targets)) & (targets <= FEW_PAGES)
    tireless = public & busy & (agents < MANY_AGENTS)

    client = visit * (agent.max() + 1) + agent * ~coded.equals(requests["agent"], "")
    fetcher = fetched[visit]
    fetcher[fetcher] = np.isin(client[fetcher], client[fetches])
    return [
        (judged & (fetcher | crawling[visit]), Reason.ROBOTS_TXT),
        (judged & changing[visit], Reason.CHANGING_AGENTS),
        (judged & tireless[visit], Reason.TOO_MANY_VIEWS),
    ]
