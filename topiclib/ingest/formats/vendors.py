"""Exports of analytics and learning systems, known by their columns. Only their page views count."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from topiclib.ingest.formats.aliases import normalize_name
from topiclib.ingest.formats.records import Keys, Kind, Roles


class Vendor(NamedTuple):
    signature: str  # the columns that its exports always have, without case or punctuation
    columns: Mapping[str, str]  # for each role, its columns in order of preference
    views: str = ""  # a pattern for the `event` of a page view
    is_web: bool = True  # whether its pages are URLs, and its times in UTC


VENDORS = {
    # segment.com/docs/connections/spec/page, as it is sent and as a warehouse's table `pages` has it
    "Segment": Vendor(
        "anonymousid",
        {
            "time": "timestamp receivedat originaltimestamp",
            "user": "userid anonymousid",
            "page": "url propertiesurl contextpageurl path propertiespath contextpagepath",
            "title": "title propertiestitle contextpagetitle",
            "agent": "contextuseragent",
            "event": "type event",
        },
        "page|page.?view(ed)?|viewed.page",
    ),
    # docs.snowplow.io/docs/fundamentals/canonical-event
    "Snowplow": Vendor(
        "collectortstamp",
        {
            "time": "derivedtstamp collectortstamp",
            "user": "userid domainuserid networkuserid",
            "page": "pageurl pageurlpath",
            "title": "pagetitle",
            "agent": "useragent",
            "event": "event eventname",
        },
        "page_view",
    ),
    # support.google.com/analytics/answer/7029846, nested or with the parameters as columns
    "GA4": Vendor(
        "userpseudoid eventname",
        {
            "time": "eventtimestamp eventdate",
            "user": "userid userpseudoid",
            "page": "eventparamspagelocationstringvalue pagelocation",
            "title": "eventparamspagetitlestringvalue pagetitle",
            "event": "eventname",
        },
        "page_view",
    ),
    # docs.moodle.org/en/Logs
    "Moodle": Vendor(
        "userfullname eventcontext eventname",
        {"time": "time", "user": "userfullname", "page": "eventcontext", "event": "eventname"},
        ".* viewed",
        is_web=False,
    ),
}

# Snowplow's enriched files have no header, and these columns at fixed positions.
SNOWPLOW_WIDTH = 131
SNOWPLOW_COLUMNS = {
    3: "collector_tstamp",
    5: "event",
    12: "user_id",
    15: "domain_userid",
    17: "network_userid",
    29: "page_url",
    30: "page_title",
    77: "useragent",
    124: "derived_tstamp",
}
_GA4_PARAMETERS = [("event_params", name, "string_value") for name in ("page_location", "page_title")]


def recognise(columns: Sequence[Keys]) -> Roles | None:
    """Returns the roles of the first vendor whose columns these are, or None."""
    if any(keys[0] == "event_params" for keys in columns):
        columns = [*columns, *_GA4_PARAMETERS]
    by_name = {normalize_name("".join(keys)): keys for keys in columns}
    for vendor_name, vendor in VENDORS.items():
        candidates = {
            role: tuple(by_name[name] for name in names.split() if name in by_name)
            for role, names in vendor.columns.items()
        }
        paths_by_role = {role: paths for role, paths in candidates.items() if paths}
        has_signature = by_name.keys() >= set(vendor.signature.split())
        if has_signature and paths_by_role.keys() >= {"time", "user", "page"}:
            return Roles(
                Kind.EVENTS,
                paths_by_role,
                has_urls=vendor.is_web,
                filters={"event": vendor.views} if "event" in paths_by_role else {},
                vendor=vendor_name,
                is_utc=vendor.is_web,
            )
    return None
