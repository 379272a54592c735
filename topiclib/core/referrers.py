"""Where a request came from: its referrer, and the campaign that its own URL names."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_plus

from topiclib.core.channels import Channel
from topiclib.core.placeholders import is_missing
from topiclib.core.privacy import without_emails
from topiclib.core.referring_hosts import channel_of

MAX_HOST_LENGTH = 253
MAX_CAMPAIGN_LENGTH = 100
HAS_CAMPAIGN = r"(?i)[?&#;](?:utm_(?:source|medium|campaign)|gclid|gbraid|wbraid|msclkid)="  # for RE2

# The host alone is taken, without a user's name and password before it. Some tables give no scheme.
_URL = re.compile(
    r"(?:(?:[a-z][a-z0-9+.-]*+:)?//(?:[^/?#@]*+@)?+|(?=[\w-]++\.[\w-]))"
    r"(?:www\.)?(?P<host>[\w.-]++|\[[0-9a-f:]++\])(?::\d*+)?(?P<target>[/?#].*+)?",
    re.IGNORECASE | re.DOTALL,
)
_UTM = re.compile(r"(?i)[?&#;]utm_(source|medium)=([^&#\s]*+)")
_EMAIL_MEDIUM = re.compile(r"e[-_ ]?mail|newsletter")


class Referrer(NamedTuple):
    channel: Channel = Channel.DIRECT
    host: str | None = None  # without `www.`
    target: str | None = None  # the path and query, if they may be the site's own. They are never stored


class Campaign(NamedTuple):
    channel: Channel
    source: str | None


def parse_referrer(text: str | None) -> Referrer:
    """Until the site's own hosts are known, they are referrals."""
    text = (text or "").strip(' "')
    if is_missing(text):
        return Referrer()
    if text.startswith("/") and not text.startswith("//"):
        return Referrer(Channel.INTERNAL, None, text)
    url = _URL.fullmatch(text)
    if not url or len(url["host"]) > MAX_HOST_LENGTH:
        return Referrer()
    host = url["host"].lower().rstrip(".")
    target = url["target"] or "/"
    return Referrer(_channel_of(host), host, target if target.startswith("/") else f"/{target}")


def host_of(url: str | None) -> str | None:
    """The host of an absolute URL or of a Host header, spelled as a referrer's is."""
    if is_missing(url) or not url or url.startswith("/"):
        return None
    return parse_referrer(url if "//" in url else f"//{url}").host


def parse_campaign(url: str | None) -> Campaign | None:
    """The campaign of a URL that matches `HAS_CAMPAIGN`."""
    if url is None:
        return None
    values = {name.lower(): unquote_plus(value).strip().lower() for name, value in _UTM.findall(url)}
    source = without_emails(values.get("source", ""))[:MAX_CAMPAIGN_LENGTH] or None
    if source and channel_of(source) is Channel.ASSISTANT:  # ChatGPT adds utm_source to its links
        return Campaign(Channel.ASSISTANT, source)
    is_email = _EMAIL_MEDIUM.fullmatch(values.get("medium", ""))
    return Campaign(Channel.EMAIL if is_email else Channel.CAMPAIGN, source)


_channel_of = lru_cache(10_000)(channel_of)
