"""Where the visits about each topic come from: in all, and day by day."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.catalogue import CHANNEL_TRENDS, SOURCES_OF_TOPICS
from topiclib.core.channels import Channel
from topiclib.core.settings.values import check_integer
from topiclib.core.settings.windows import Window, check_window
from topiclib.core.visits import origins
from topiclib.corpus.dates import window_starts
from topiclib.corpus.visits import Visits
from topiclib.engines import Blocks, Table
from topiclib.fitted.answers import visit_topics
from topiclib.fitted.answers.visit_topics import NO_TOPIC, Votes
from topiclib.fitted.saved import Fitted

MAX_SOURCES = 1_000  # the others are added up for each channel, without a source
MIN_STORED_USERS = 2  # a source that is one user's alone could name them, so no stored copy has it
OWN_HOST_SHARE = 0.2  # of the later views of visits, which a host must refer to be the site's own


_PAGE_HOST = r"(?i)^https?://(?:www\.)?(?P<host>[^/:?#]+)"


def sources(fitted: Fitted, min_users: int) -> Table:
    min_users = check_integer("min_users", min_users, least=1)
    return fitted.table("users").from_arrow(by_source(visit_topics.blocks(fitted), fitted, min_users))


def channel_trends(fitted: Fitted, by: Window) -> Table:
    by = check_window("by", by)
    return fitted.table("users").from_arrow(by_period(visit_topics.blocks(fitted), fitted, by))


def by_source(blocks: Blocks[Visits], fitted: Fitted, min_users: int) -> pa.Table:
    """The table `sources`. Each topic's largest come first. A source with fewer users loses its name."""
    keys = ["channel", "source", "topic"]
    task = partial(_count, votes=Votes.of(fitted), own_hosts=_own_hosts(blocks, fitted), keys=keys)
    rows = blocks.gather(task, partial(_largest_sources, min_users=min_users))
    rows["share"] = rows["visits"] / rows.groupby("topic")["visits"].transform("sum")
    of_all = rows.groupby(["channel", "source"])["visits"].transform("sum") / rows["visits"].sum()
    rows = rows.assign(lift=rows["share"] / of_all, source=rows["source"].where(rows["source"] != ""))
    rows = rows.sort_values(["topic", "visits", "channel", "source"], ascending=[True, False, True, True])
    return _as_table(rows, SOURCES_OF_TOPICS.schema)


def by_period(blocks: Blocks[Visits], fitted: Fitted, by: Window) -> pa.Table:
    """The table `channel_trends`. A share is of all the period's visits."""
    keys = ["day", "channel", "topic"]
    task = partial(_count, votes=Votes.of(fitted), own_hosts=_own_hosts(blocks, fitted), keys=keys)
    rows = blocks.gather(task, partial(_add, keys=keys))
    rows = _add([rows.assign(day=window_starts(rows["day"].to_numpy(np.int32), by))], keys)
    rows["share"] = rows["visits"] / rows.groupby("day")["visits"].transform("sum")
    return _as_table(rows.astype({"day": np.int32}), CHANNEL_TRENDS.schema)


def _own_hosts(blocks: Blocks[Visits], fitted: Fitted) -> list[str]:
    """A frame of events does not name its site. That is its pages' host, or one that refers later views."""
    in_names = pc.struct_field(pc.extract_regex(fitted.page_names.cast(pa.string()), _PAGE_HOST), "host")
    of_pages = pc.utf8_lower(in_names).unique().drop_null().to_pylist()
    return [*of_pages, *blocks.gather(_referrers_within_visits, _commonest_hosts)]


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
            "user": visits.user[visits.starts],
            "visits": 1,
        }
    )
    rows = rows[rows["topic"] != NO_TOPIC]
    return _add([rows.assign(users=~rows.duplicated(["source", "user"]))], keys)


def _add(parts: list[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    """A source's `users` add up to the number of its different ones."""
    return pd.concat(parts).groupby(keys, as_index=False)[["visits", "users"]].sum()


def _largest_sources(parts: list[pd.DataFrame], min_users: int) -> pd.DataFrame:
    rows = pd.concat(parts)
    totals = rows.groupby("source")[["visits", "users"]].sum()
    largest = totals["visits"][totals["users"] >= min_users].nlargest(MAX_SOURCES).index
    rows["source"] = rows["source"].where(rows["source"].isin(largest), "")
    return _add([rows], ["channel", "source", "topic"])


def _referrers_within_visits(visits: Visits) -> pd.Series:
    """The later views of visits, by the host that referred them.

    Other channels count under no host. So does the visit's own source, which some exports repeat throughout.
    """
    is_later = visits.is_view.copy()
    is_later[visits.starts] = False
    hosts = visits.rows["source"].fill_null("")
    is_other_host = np.asarray(pc.not_equal(hosts, hosts.take(visits.starts[visits.visit])))
    is_referred = visits.is_among("channel", [Channel.REFERRAL.value]) & is_other_host
    return hosts.filter(is_later).to_pandas().where(is_referred[is_later], "").value_counts()


def _commonest_hosts(parts: list[pd.Series]) -> list[str]:
    views = pd.concat(parts).groupby(level=0).sum()
    return [host for host in views.index[views >= OWN_HOST_SHARE * views.sum()] if host]
