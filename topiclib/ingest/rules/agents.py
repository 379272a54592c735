"""Tells robots from people by their user agent."""

import datetime as dt
import json
import re
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core import settings
from topiclib.ingest.limits import FIELD_CHARACTERS
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rules.pages import Patterns

CACHED_AGENTS = 100_000

# What robots that are not on the list have in common: they say so, give an address, or are a bare library.
# Uptime monitors mostly give just their product's name.
SIGNS = (
    r"(?i)bot\b|crawl|spider|scrape|fetch|monitor|feed|rss|https?://|www\.|\w@\w+\.\w",
    r"(?i)uptime|health.?check|kube-probe|statping|blackbox.exporter|synthetic|check_http|site24x7|statuscake"
    r"|zabbix|nagios|icinga|prometheus|gatus|checkly|pinger|googlehc|\bprtg|nodeping|hetrix|updown\.io",
    # Cache warmers, and the tools that fetch a page for an AI assistant.
    r"(?i)preload|cache.?warm|warm(?:er|.?up)\b|wp.?rocket|nitro.?pack|lscache|litespeed.?cache|flyingpress"
    r"|(?:total|super|fastest).?cache|swift.?performance|\bprerender\b",
    r"(?i)\bclaude-(?:web|user|code)|anthropic-ai|(?:chatgpt|perplexity|mistralai|kimi|manus)-(?:user|agent)|cohere-"
    r"|meta-external|google-(?:extended|agent|notebooklm)|gemini-deep-research|novaact|\bdevin/|jina.?reader",
    r"^(?:Java|Ruby|PHP|Python|python|Dart|node|WordPress|Drupal)\b",
    r"^Mozilla(?:/\d\.0)?$|\(compatible(?!; ?(?:MSIE \d|Konqueror))",
)

# Browsers that had died out by this day live on as the disguises of spam scripts.
EXTINCT_BY = dt.date(2015, 1, 1)
EXTINCT = (
    r"^Mozilla/(?:[1-3]\.|4\.[5-8])|MSIE [1-6]\.|Windows (?:9[58x]|ME|CE)\b|Opera[/ ](?:[1-8]\.|9\.[0-2])"
)

# A phone's make and model can read like a robot's name: CUBOT, ViewSonic. Apps repeat them in their own way.
DEVICE = re.compile(
    r"(Android[ \d.]*+[;(])(?![^)]*(?:compatible|http))[^)]*+|\bFB(?:MF|BD|DV)/[^;\]]*+|(?i:\bcubot)",
    re.ASCII,
)

# The list's package would read it in the locale's encoding, and fail where that is ASCII.
_LIST = distribution("crawler-user-agents").locate_file("crawleruseragents/crawler-user-agents.json")
_CRAWLERS = json.loads(Path(str(_LIST)).read_bytes())
# For Arrow's RE2, which runs them all in one pass. Sorted, they share their starts.
_LISTED = "|".join(sorted(f"(?:{entry['pattern']})" for entry in _CRAWLERS))


class Agent(NamedTuple):
    """The verdict on a user agent."""

    robot: Reason | None = None
    is_allowed: bool = False  # by robots.allowed_agents, whatever it does


class AgentRules:
    def __init__(self, options: settings.Robots) -> None:
        self._options = options
        self._cache = dict[str | None, Agent]()
        self._allowed = Patterns(options.allowed_agents)
        self._extra = Patterns(options.extra_agents)
        self._signs = Patterns(SIGNS)
        self._extinct = Patterns([EXTINCT])

    def judge(self, agents: Sequence[str | None]) -> list[Agent]:
        """Judges several agents at once, since the list's pattern is compiled for each call."""
        if len(self._cache) > CACHED_AGENTS:
            self._cache.clear()
        new_agents = [agent for agent in agents if agent not in self._cache]
        if new_agents:
            texts = [(agent or "")[:FIELD_CHARACTERS] for agent in new_agents]
            software = [DEVICE.sub(r"\1", text) for text in texts]
            is_listed = [False] * len(new_agents)
            if any(new_agents):
                is_listed = pc.match_substring_regex(pa.array(software), _LISTED).to_pylist()
            self._cache.update(zip(new_agents, map(self._classify, texts, software, is_listed), strict=True))
            self._cache[None] = Agent()
        return [self._cache[agent] for agent in agents]

    def _classify(self, agent: str, software: str, is_listed: bool) -> Agent:
        """`software` is the agent without the name of its device."""
        if self._allowed.match(agent):
            return Agent(is_allowed=True)
        if self._extra.match(agent):
            return Agent(Reason.NAMED_ROBOT)
        if not self._options.by_agent:
            return Agent()
        if is_listed:
            return Agent(Reason.LISTED_ROBOT)
        if self._signs.match(software):
            return Agent(Reason.ROBOT_SIGNS)
        return Agent(Reason.EXTINCT_BROWSER if self._extinct.match(agent) else None)
