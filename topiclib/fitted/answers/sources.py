"""Where the visits about each topic come from: in all, and day by day."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from topiclib.core.catalogue import CHANNEL_TRENDS, SOURCES_OF_TOPICS
from topiclib.core.channels import Channel
from topiclib.core.settings.windows import Window, check_window
from topiclib.core.visits import origins
from topiclib.corpus.dates import window_starts
from topiclib.corpus.visits import Visits
from topiclib.engines import Blocks, Table
from topiclib.fitted.answers import visit_topics
from topiclib.fitted.answers.visit_topics import NO_TOPIC, Votes
from topiclib.fitted.saved import Fitted

MAX_SOURCES = 1_000  # the others are added up for each channel, without a source
OWN_HOST_SHARE = 0.2  # of the later views of visits, which a host must refer to be the site's own


def sources(fitted: Fitted) -> Table:
    return fitted.table("users").from_arrow(by_source(visit_topics.blocks(fitted), fitted))


def channel_trends(fitted: Fitted, by: Window) -> Table:
    by = check_window("by", by)
    return fitted.table("users").from_arrow(by_period(visit_topics.blocks(fitted), fitted, by))


def by_source(blocks: Blocks[Visits], fitted: Fitted) -> pa.Table:
    """The table `sources`. Each topic's largest come first."""
    keys = ["channel", "source", "topic"]
    task = partial(_count, votes=Votes.of(fitted), own_hosts=_own_hosts(blocks), keys=keys)
    rows = blocks.gather(task, _largest_sources)
    rows["share"] = rows["visits"] / rows.groupby("topic")["visits"].transform("sum")
    of_all = rows.groupby(["channel", "source"])["visits"].transform("sum") / rows["visits"].sum()
    rows = rows.assign(lift=rows["share"] / of_all, source=rows["source"].where(rows["source"] != ""))
    rows = rows.sort_values(["topic", "visits", "channel", "source"], ascending=[True, False, True, True])
    return _as_table(rows, SOURCES_OF_TOPICS.schema)


def by_period(blocks: Blocks[Visits], fitted: Fitted, by: Window) -> pa.Table:
    """The table `channel_trends`. A share is of all the period's visits."""
    keys = ["day", "channel", "topic"]
    task = partial(_count, votes=Votes.of(fitted), own_hosts=_own_hosts(blocks), keys=keys)
    rows = blocks.gather(task, partial(_add, keys=keys))
    rows = _add([rows.assign(day=window_starts(rows["day"].to_numpy(np.int32), by))], keys)
    rows["share"] = rows["visits"] / rows.groupby("day")["visits"].transform("sum")
    return _as_table(rows.astype({"day": np.int32}), CHANNEL_TRENDS.schema)


def _own_hosts(blocks: Blocks[Visits]) -> list[str]:
    """A frame of events does not name its site. That is the host which refers the later views of visits."""
    return blocks.gather(_referrers_within_visits, _commonest_hosts)


def _as_table(rows: pd.DataFrame, schema: pa.Schema) -> pa.Table:
    columns = [pa.array(rows[field.name], from_pandas=True).cast(field.type) for field in schema]
    return pa.table(columns, schema=schema)


# The rest runs on the workers.


def _count(visits: Visits, votes: Votes, own_hosts: list[str], keys: list[str]) -> pd.DataFrame:
    first = visits.rows.take(visits.starts)
    channel, source = origins(first["channel"], first["source"], own_hosts)
    rows = pd.DataFrame(
        {
            "day": visits.day[visits.starts],
            "channel": channel.to_pandas(),
            "source": source.fill_null("").to_pandas(),
            "topic": votes.winners(visits, visits.is_view),
            "visits": 1,
        }
    )
    return _add([rows[rows["topic"] != NO_TOPIC]], keys)


def _add(parts: list[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    return pd.concat(parts).groupby(keys, as_index=False)["visits"].sum()


def _largest_sources(parts: list[pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat(parts)
    largest = rows.groupby("source")["visits"].sum().nlargest(MAX_SOURCES).index
    rows["source"] = rows["source"].where(rows["source"].isin(largest), "")
    return _add([rows], ["channel", "source", "topic"])


def _referrers_within_visits(visits: Visits) -> pd.Series:
    """The later views of visits, by the host that referred them. Other channels count under no host."""
    is_later = visits.is_view.copy()
    is_later[visits.starts] = False
    hosts = visits.rows["source"].fill_null("").filter(is_later).to_pandas()
    return hosts.where(visits.is_among("channel", [Channel.REFERRAL.value])[is_later], "").value_counts()


def _commonest_hosts(parts: list[pd.Series]) -> list[str]:
    views = pd.concat(parts).groupby(level=0).sum()
    return [host for host in views.index[views >= OWN_HOST_SHARE * views.sum()] if host]
