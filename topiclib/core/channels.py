"""The channels through which a visit can come. These words are stored, so they do not change."""

from collections.abc import Collection
from enum import StrEnum


class Channel(StrEnum):
    SEARCH = "search"
    SOCIAL = "social"
    EMAIL = "email"
    ASSISTANT = "assistant"
    CAMPAIGN = "campaign"
    REFERRAL = "referral"
    DIRECT = "direct"
    UNKNOWN = "unknown"  # the input records no referrer. Requests store it as null
    INTERNAL = "internal"  # a request from the site's own pages. A visit that starts with one is direct


def is_own_host(host: str | None, own_hosts: Collection[str]) -> bool:
    """Whether the host is one of the site's own, or a subdomain of one."""
    labels = (host or "").split(".")
    return any(".".join(labels[start:]) in own_hosts for start in range(len(labels)))
