"""Tells robots from people by their user agent."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cache

from crawleruseragents import CRAWLER_USER_AGENTS_DATA
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib import settings
from topiclib.ingest.pages import matches_any

# What robots that are not on the list have in common: they say so, give an address, or are a bare library.
_SIGNS = (
    r"(?i)bot\b|crawl|spider|scrape|fetch|monitor|feed|rss|https?://|www\.|\w@\w+\.\w",
    r"^(?:Java|Ruby|PHP|Python|python|Dart|node|WordPress|Drupal)\b",
    r"^Mozilla/\d\.0(?: \(compatible;?\))?$",
)

# A phone's make and model, which can read like a robot's name: CUBOT, ViewSonic.
_DEVICE = r"(Android[ \d.]*;)(?![^)]*(?:compatible|http))[^)]*"


def with_robots_marked(rows: DataFrame, options: settings.Robots) -> DataFrame:
    """Adds `robot`. The patterns run once per distinct `agent`, not once per row."""
    if not options.by_agent and not options.extra_agents:
        return rows.withColumn("robot", F.lit(False))
    agents = rows.select("agent").distinct().withColumn("robot", is_robot(F.col("agent"), options))
    return rows.join(agents, "agent", "left").fillna({"robot": False})


def is_robot(agent: Column, options: settings.Robots) -> Column:
    known = matches_any(
        F.regexp_replace(agent, _DEVICE, "$1"), (*_SIGNS, _listed()) if options.by_agent else ()
    )
    return (known | matches_any(agent, options.extra_agents)) & ~matches_any(agent, options.allowed_agents)


@cache
def _listed() -> str:
    """The maintained list as one pattern, factored by first letter: Java tries alternatives one by one."""
    by_start = defaultdict(list)
    for entry in CRAWLER_USER_AGENTS_DATA:
        pattern = entry["pattern"]
        cut = 1 if re.match(r"\w\w", pattern) and "|" not in pattern else 0
        by_start[pattern[:cut]].append(pattern[cut:])
    return "|".join(f"{start}(?:{'|'.join(rests)})" for start, rests in by_start.items())
