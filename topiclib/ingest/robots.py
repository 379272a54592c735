"""Tells robots from people by their user agent, and by what they do in a day."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cache

from crawleruseragents import CRAWLER_USER_AGENTS_DATA
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib import settings
from topiclib.ingest.pages import matches_any
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rows import first_reason

# What robots that are not on the list have in common: they say so, give an address, or are a bare library.
_SIGNS = (
    r"(?i)bot\b|crawl|spider|scrape|fetch|monitor|feed|rss|https?://|www\.|\w@\w+\.\w",
    r"^(?:Java|Ruby|PHP|Python|python|Dart|node|WordPress|Drupal)\b",
    r"^Mozilla(?:/\d\.0)?$|\(compatible(?!; ?(?:MSIE \d|Konqueror))",
)

# Browsers that had died out by this year live on as the disguises of spam scripts.
_EXTINCT_BY = 2015
_EXTINCT = (
    r"^Mozilla/(?:[1-3]\.|4\.[5-8])|MSIE [1-6]\.|Windows (?:9[58x]|ME|CE)\b|Opera[/ ](?:[1-8]\.|9\.[0-2])"
)

ROBOTS_TXT = "/robots.txt"
FEW_AGENTS = 3  # up to here an address is one client, and not a shared one
MANY_AGENTS = 8

# A phone's make and model, which can read like a robot's name: CUBOT, ViewSonic.
_DEVICE = r"(Android[ \d.]*;)(?![^)]*(?:compatible|http))[^)]*"


def with_robot_reason(requests: DataFrame, options: settings.Robots) -> DataFrame:
    """Gives robots' requests a reason. The patterns run once per distinct agent."""
    agent = F.col("agent")
    agents = (
        requests.select(agent)
        .distinct()
        .select(
            agent,
            is_robot(agent, options).alias("listed"),
            (F.lit(options.by_agent) & agent.rlike(_EXTINCT)).alias("extinct"),
            matches_any(agent, options.allowed_agents).alias("allowed"),
        )
    )
    marked = requests.join(agents, "agent", "left")
    rules = [(F.col("listed") | (F.col("extinct") & (F.year("day") >= _EXTINCT_BY)), Reason.ROBOT)]
    if options.by_behaviour:
        marked = marked.join(_suspects(requests), ["source", "day", "user"], "left")
        fetcher = F.xxhash64(agent).isin(F.col("first_fetcher"), F.col("last_fetcher"))
        rules += [
            (fetcher | F.col("crawling"), Reason.ROBOTS_TXT),
            (F.col("changing"), Reason.CHANGING_AGENTS),
        ]
    reason = first_reason(*((~F.col("allowed") & holds, why) for holds, why in rules), after=F.col("reason"))
    return marked.withColumn("reason", reason).select(*requests.columns)


def is_robot(agent: Column, options: settings.Robots) -> Column:
    patterns = (*_SIGNS, _listed()) if options.by_agent else ()
    return matches_any(F.regexp_replace(agent, _DEVICE, "$1"), patterns) | matches_any(
        agent, options.extra_agents
    )


def _suspects(requests: DataFrame) -> DataFrame:
    """Addresses that behaved as robots do. Judged per file and day, so that no other file can change it."""
    fetcher = F.when(F.col("target") == ROBOTS_TXT, F.xxhash64("agent"))
    days = (
        requests.where("is_address")
        .groupBy("source", "day", "user")
        .agg(
            F.min(fetcher).alias("first_fetcher"),
            F.max(fetcher).alias("last_fetcher"),
            (F.count_if(F.col("reason") == Reason.ASSET.value) == 0).alias("no_assets"),
            _roughly_distinct("agent").alias("agents"),
            _roughly_distinct("target").alias("targets"),
        )
    )
    fetched, agents, no_assets = F.col("first_fetcher").isNotNull(), F.col("agents"), F.col("no_assets")
    changing = no_assets & (agents >= MANY_AGENTS) & (agents >= 2 * F.col("targets"))
    return days.where(fetched | changing).select(
        *("source", "day", "user", "first_fetcher", "last_fetcher"),
        (fetched & no_assets & (agents <= FEW_AGENTS)).alias("crawling"),
        changing.alias("changing"),
    )


def _roughly_distinct(name: str) -> Column:
    """Each value sets one of 64 bits: close for small numbers, and no second shuffle."""
    return F.bit_count(F.bit_or(F.expr(f"if({name} is null, 0L, shiftleft(1L, hash({name})))")))


@cache
def _listed() -> str:
    """The maintained list as one pattern, factored by first letter: Java tries alternatives one by one."""
    by_start = defaultdict(list)
    for entry in CRAWLER_USER_AGENTS_DATA:
        pattern = entry["pattern"]
        cut = 1 if re.match(r"\w\w", pattern) and "|" not in pattern else 0
        by_start[pattern[:cut]].append(pattern[cut:])
    return "|".join(f"{start}(?:{'|'.join(rests)})" for start, rests in by_start.items())
