"""Tells robots from people by their user agent, and by what they do in a day."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cache

from crawleruseragents import CRAWLER_USER_AGENTS_DATA
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib import settings
from topiclib.ingest import caching
from topiclib.ingest.addresses import PRIVATE
from topiclib.ingest.pages import matches_any
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rows import Reading, first_reason
from topiclib.ingest.scanning.contract import ROBOTS_TXT
from topiclib.ingest.users import BY_ADDRESS, BY_NAME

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

_VISIT = ("source", "day", "address")  # what behaviour is judged in, so that no other file can change it

FEW_AGENTS = 3  # up to here an address is one client, and not a shared one
MANY_AGENTS = 8
FEW_PAGES = 32  # with more, an address of many agents is a proxy

# A phone's make and model can read like a robot's name: CUBOT, ViewSonic. Apps repeat them in their own way.
_DEVICE = r"(Android[ \d.]*+[;(])(?![^)]*(?:compatible|http))[^)]*+|\bFB(?:MF|BD|DV)/[^;\]]*+|(?i:\bcubot)"


def with_robot_reason(reading: Reading, requests: DataFrame) -> DataFrame:
    """Gives the requests of a log's robots a reason."""
    options, marked = reading.settings.robots, with_agent_reason(reading, requests)
    if options.by_behaviour:
        unnamed = requests.where(F.col("known_by") != BY_NAME)
        unusual = reading.cache(_unusual(unnamed, options))
        visits, fetches = unusual.agg(F.count("*"), F.sum("fetches")).collect()[0]
        if visits:
            unnamed = unnamed.join(caching.for_join(unusual, visits), list(_VISIT))
            marked = marked.withColumn("agent", F.coalesce("agent", F.lit("")))
            marked = marked.join(caching.for_join(_fetchers(requests), fetches), [*_VISIT, "agent"], "left")
            marked = marked.join(caching.for_join(_suspects(unnamed, options), visits), list(_VISIT), "left")
            judged = ~F.col("allowed") & (F.col("known_by") == BY_ADDRESS)
            reason = first_reason(
                (judged & (F.col("fetcher") | F.col("crawling")), Reason.ROBOTS_TXT),
                (judged & F.col("changing"), Reason.CHANGING_AGENTS),
                (judged & F.col("tireless"), Reason.TOO_MANY_VIEWS),
                after=F.col("reason"),
            )
            marked = marked.withColumn("reason", reason)
    return marked.select(*requests.columns)


def with_agent_reason(reading: Reading, rows: DataFrame) -> DataFrame:
    """Gives robots a reason, and says who is `allowed`. The patterns run once per distinct agent."""
    options, agent, allowed = reading.settings.robots, F.col("agent"), F.coalesce("allowed", F.lit(False))
    agents = rows.select(agent).distinct()
    agents = agents.select(
        agent,
        robot_reason(agent, options).alias("robot"),
        (F.lit(options.by_agent) & agent.rlike(_EXTINCT)).alias("extinct"),
        matches_any(agent, options.allowed_agents).alias("allowed"),
    )
    agents = reading.cache(agents).where(F.col("robot").isNotNull() | F.col("extinct") | F.col("allowed"))
    extinct = F.col("extinct") & (F.year("day") >= _EXTINCT_BY)
    robot = first_reason((extinct, Reason.EXTINCT_BROWSER), after=F.col("robot"))
    marked = rows.join(caching.for_join(agents, agents.count()), "agent", "left")
    return marked.withColumns({"reason": F.coalesce("reason", F.when(~allowed, robot)), "allowed": allowed})


def robot_reason(agent: Column, options: settings.Robots) -> Column:
    rules = [(matches_any(agent, options.extra_agents), Reason.NAMED_ROBOT)]
    if options.by_agent:
        software = F.regexp_replace(agent, _DEVICE, "$1")
        rules += [
            (software.rlike(_listed()), Reason.LISTED_ROBOT),
            (matches_any(software, _SIGNS), Reason.ROBOT_SIGNS),
        ]
    return first_reason(*rules)


def _fetchers(requests: DataFrame) -> DataFrame:
    """Each address and agent that asked for robots.txt."""
    asked = requests.where((F.col("target") == ROBOTS_TXT) & (F.col("known_by") != BY_NAME))
    agents = asked.select(*_VISIT, F.coalesce("agent", F.lit("")).alias("agent"))
    return agents.distinct().withColumn("fetcher", F.lit(True))


def _unusual(requests: DataFrame, options: settings.Robots) -> DataFrame:
    """The few addresses that may be suspects, by sums that are cheap to take of all."""
    is_view = F.coalesce("reason", "later_reason").isNull() & (F.col("known_by") == BY_ADDRESS)
    days = requests.groupBy(*_VISIT).agg(
        F.count_if(F.col("target") == ROBOTS_TXT).alias("fetches"),
        (F.count_if(F.col("with_assets")) == 0).alias("no_assets"),
        F.count("agent").alias("most_agents"),
        F.sum(F.when(is_view, F.col("views"))).alias("daily_views"),
    )
    many_agents = F.col("no_assets") & (F.col("most_agents") >= MANY_AGENTS)
    return days.where((F.col("fetches") > 0) | many_agents | (F.col("daily_views") > options.max_daily_views))


def _suspects(requests: DataFrame, options: settings.Robots) -> DataFrame:
    """Addresses that behaved as robots do, from the requests of `_unusual` ones, with its sums."""
    own = F.when(F.col("target").isNull(), F.col("members.page")).otherwise(F.array("target"))
    days = (
        requests.withColumn("target", F.explode_outer(own))
        .groupBy(*_VISIT, "fetches", "no_assets", "daily_views")
        .agg(F.count_distinct("agent").alias("agents"), F.count_distinct("target").alias("targets"))
    )
    fetched, agents, no_assets = F.col("fetches") > 0, F.col("agents"), F.col("no_assets")
    public, targets = ~F.col("address").rlike(PRIVATE), F.col("targets")
    changing = (
        public & no_assets & (agents >= F.greatest(F.lit(MANY_AGENTS), 2 * targets)) & (targets <= FEW_PAGES)
    )
    tireless = public & (agents < MANY_AGENTS) & (F.col("daily_views") > options.max_daily_views)
    return days.where(fetched | changing | tireless).select(
        *_VISIT,
        (fetched & no_assets & (agents <= FEW_AGENTS)).alias("crawling"),
        changing.alias("changing"),
        tireless.alias("tireless"),
    )


@cache
def _listed() -> str:
    """The maintained list as one pattern, factored by first letter: Java tries alternatives one by one."""
    by_start = defaultdict(list)
    for entry in CRAWLER_USER_AGENTS_DATA:
        pattern = entry["pattern"]
        cut = 1 if re.match(r"\w\w", pattern) and "|" not in pattern else 0
        by_start[pattern[:cut]].append(pattern[cut:])
    return "|".join(f"{start}(?:{'|'.join(rests)})" for start, rests in by_start.items())
