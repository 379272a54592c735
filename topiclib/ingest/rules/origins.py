"""Fills the requests' columns `channel`, `referrer`, `referrer_page` and `campaign`."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from topiclib.core import referrers
from topiclib.core.channels import Channel
from topiclib.core.referrers import Referrer
from topiclib.ingest import columns
from topiclib.ingest.columns import Text, keep_where, map_distinct
from topiclib.ingest.formats.records import Records, Roles
from topiclib.ingest.rules.pages import Page

_ABSOLUTE = r"(?i)^https?://"
# A program seldom comes through these, and a reader who does has seldom been to the site before.
_READERS_CHANNELS = (Channel.SEARCH, Channel.SOCIAL, Channel.EMAIL, Channel.ASSISTANT)

_parse_referrer = lru_cache(100_000)(referrers.parse_referrer)
_host_of = lru_cache(100_000)(referrers.host_of)


class Origins(NamedTuple):
    """Where each of a batch's records came from."""

    columns: dict[str, Text]  # of `requests`
    is_evident_reader: np.ndarray
    has_referrer: np.ndarray
    site_hosts: Text  # the host that each page was asked of, if the input says


def find_origins(
    records: Records,
    roles: Roles,
    url: Text,
    is_page: np.ndarray,
    is_other: np.ndarray,
    name_page: Callable[[str, str | None], Page],
) -> Origins:
    """Reads the referrers and the campaigns.

    Args:
        records: Their fields `referrer` and `host` are read.
        roles: Those of their file.
        url: What each record asked for, as it is written.
        is_page: The records that get all four columns.
        is_other: Those that get only the referring host, such as assets.
        name_page: The pages' rules, which take a target and a host.
    """
    text = keep_where(records["referrer"], is_page | is_other)
    referrer = map_distinct(_parse_referrer, text)
    url = keep_where(url, is_page)
    absolute_url = keep_where(url, columns.match_regex(url, _ABSOLUTE))
    site_host = map_distinct(_site_host, absolute_url, keep_where(records["host"], is_page)).text()

    def describe(text: str | None, site_host: str | None) -> tuple[Channel, str | None]:
        return _channel_and_page(_parse_referrer(text), site_host, name_page)

    described = map_distinct(describe, keep_where(text, is_page), site_host)
    channel = described.apply(lambda pair: pair[0].value).text()
    is_internal = columns.equals(channel, Channel.INTERNAL)

    # In a column or under a key, no value means no referrer. In a line, it means that none is logged.
    is_recorded = np.asarray(text.is_valid()) | bool(roles.paths.get("referrer"))
    channel = keep_where(channel, is_page & is_recorded)
    campaign = map_distinct(
        referrers.parse_campaign, keep_where(url, columns.match_regex(url, referrers.HAS_CAMPAIGN))
    )
    campaign_channel = campaign.apply(lambda campaign: campaign and campaign.channel.value).text()
    values = {
        "channel": columns.coalesce(campaign_channel, channel),
        "referrer": keep_where(referrer.field("host").text(), ~is_internal),
        "referrer_page": described.apply(lambda pair: pair[1]).text(),
        "campaign": campaign.apply(lambda campaign: campaign and campaign.source).text(),
    }
    return Origins(
        values,
        is_evident_reader=referrer.apply(lambda parsed: parsed.channel in _READERS_CHANNELS).numbers(bool),
        has_referrer=referrer.apply(lambda parsed: parsed.channel is not Channel.DIRECT).numbers(bool),
        site_hosts=site_host,
    )


def _site_host(absolute_url: str | None, host: str | None) -> str | None:
    return _host_of(absolute_url) or _host_of(host)


def _channel_and_page(
    referrer: Referrer, site_host: str | None, name_page: Callable[[str, str | None], Page]
) -> tuple[Channel, str | None]:
    """A referral keeps its page until counting, which knows whether its host is the site's own."""
    channel = Channel.INTERNAL if site_host and referrer.host == site_host else referrer.channel
    if referrer.target is None or channel not in (Channel.INTERNAL, Channel.REFERRAL):
        return channel, None
    page = name_page(referrer.target, referrer.host or site_host)
    return channel, None if page.refusal or page.exclusion else page.name
