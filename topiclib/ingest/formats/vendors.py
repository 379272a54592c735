"""Exports of analytics and learning systems, known by their columns. Only their page views count.

`event` is an event's own name. Where another column says whether it is a page view, that is `event_kind`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from topiclib.ingest.formats.aliases import normalize_name
from topiclib.ingest.formats.records import Keys, Kind, Roles
from topiclib.ingest.formats.table_roles import USUAL_IN_EVENTS


class Vendor(NamedTuple):
    signature: str  # the columns that its exports always have, without case or punctuation
    columns: Mapping[str, str]  # for each role, its columns in order of preference
    views: str = ""  # a pattern for the `event_kind` of a page view, or else for its `event`
    is_web: bool = True  # whether its pages are URLs, and its times in UTC


_PAGE_VIEW = "page.?view(ed)?|viewed.page"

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
            "referrer": "referrer propertiesreferrer contextpagereferrer",
            "query": "search propertiessearch contextpagesearch",
            "event": "event type",
            "event_kind": "type event",
        },
        f"page|{_PAGE_VIEW}",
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
            "host": "pageurlhost",
            "query": "pageurlquery",
            "referrer": "pagereferrer refrurlhost",
            "event": "seaction eventname event",
            "event_kind": "event eventname",
        },
        "page_view",
    ),
    # support.google.com/analytics/answer/7029846, nested or with the parameters as columns
    "GA4": Vendor(
        "userpseudoid eventname",
        {
            "time": "eventtimestamp timestamp datetime eventtime eventdate date",
            "user": "userid userpseudoid",
            "page": "eventparamspagelocationstringvalue pagelocation pagepath",
            "title": "eventparamspagetitlestringvalue pagetitle title",
            "host": "devicewebinfohostname hostname pagehostname",
            "referrer": "eventparamspagereferrerstringvalue pagereferrer",
            "event": "eventname",
        },
        "page_view",
    ),
    # The table `website_event`, which is also what Umami Cloud exports
    "Umami": Vendor(
        "websiteid urlpath",
        {
            "time": "createdat",
            "user": "distinctid sessionid",
            "page": "urlpath",
            "title": "pagetitle",
            "host": "hostname",
            "query": "urlquery",
            "referrer": "referrerdomain",
            "referrer_path": "referrerpath",
            "event": "eventname",
            "event_kind": "eventtype",
        },
        "1",
    ),
    # The events of a batch export or of the API, and the CSV of the activity view
    "PostHog": Vendor(
        "event timestamp",
        {
            "time": "timestamp",
            "user": "distinctid",
            "page": "propertiescurrenturl propertiespathname currenturl",
            "title": "propertiestitle",
            "agent": "propertiesrawuseragent",
            "host": "propertieshost",
            "referrer": "propertiesreferrer propertiesreferringdomain referrer",
            "event": "event",
        },
        r"\$pageview",
    ),
    # The raw export, in which all but the event is a property, and the flat tables of its CSV and pipelines
    "Mixpanel": Vendor(
        "",
        {
            "time": "propertiestime time",
            "user": "propertiesdistinctid distinctid",
            "page": "propertiescurrenturl propertiescurrenturlpath currenturl mpcurrenturl currenturlpath",
            "title": "propertiescurrentpagetitle currentpagetitle",
            "host": "propertiescurrentdomain currentdomain",
            "query": "propertiescurrenturlsearch currenturlsearch",
            "referrer": "propertiesreferrer propertiesreferringdomain referrer mpreferrer referringdomain",
            "event": "event eventname mpeventname",
        },
        rf"\$?mp_web_page_view|{_PAGE_VIEW}",
    ),
    # The Export API, and its tables in a warehouse. The browser's SDK names the properties
    "Amplitude": Vendor(
        "eventtype",
        {
            "time": "eventtime clienteventtime",
            "user": "userid deviceid amplitudeid",
            "page": "eventpropertiesamplitudepagelocation eventpropertiesamplitudepageurl "
            "eventpropertiesamplitudepagepath eventpropertiespagelocation eventpropertiespageurl "
            "eventpropertiespagepath amplitudepagelocation amplitudepageurl amplitudepagepath",
            "title": "eventpropertiesamplitudepagetitle eventpropertiespagetitle amplitudepagetitle",
            "host": "eventpropertiesamplitudepagedomain amplitudepagedomain",
            "referrer": "eventpropertiesamplitudepreviouspagelocation eventpropertiesreferrer "
            "eventpropertiesreferringdomain",
            "event": "eventtype",
        },
        rf"\[Amplitude\] Page Viewed|{_PAGE_VIEW}",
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
    31: "page_referrer",
    54: "se_action",
    77: "useragent",
    124: "derived_tstamp",
    126: "event_name",
}

# The values in a column of pairs or of JSON text. Each event has only some, so a sample need not show them.
_NESTED: dict[str, list[Keys]] = {
    "event_params": [(name, "string_value") for name in ("page_location", "page_title", "page_referrer")],
    "properties": [
        (name,)
        for name in (
            "$current_url",
            "$pathname",
            "$host",
            "$referrer",
            "$raw_user_agent",
            "title",
            "current_page_title",
        )
    ],
    "event_properties": [
        *((f"[Amplitude] Page {name}",) for name in ("Location", "URL", "Path", "Title", "Domain")),
        ("[Amplitude] Previous Page Location",),
        ("referrer",),
    ],
}
_PLAIN_PAGES = {*USUAL_IN_EVENTS["page"].split(), "text"}


def recognise(columns: Sequence[Keys]) -> Roles | None:
    """Returns the roles of the first vendor whose columns these are, or None."""
    columns = [*_nested_values(columns), *columns]
    by_name = {normalize_name("".join(keys)): keys for keys in columns}
    for vendor_name, vendor in VENDORS.items():
        candidates = {
            role: tuple(by_name[name] for name in names.split() if name in by_name)
            for role, names in vendor.columns.items()
        }
        paths_by_role = {role: paths for role, paths in candidates.items() if paths}
        has_signature = by_name.keys() >= set(vendor.signature.split())
        if has_signature and paths_by_role.keys() >= {"time", "user", "page"}:
            view_role = "event_kind" if "event_kind" in vendor.columns else "event"
            return Roles(
                Kind.EVENTS,
                paths_by_role,
                has_urls=vendor.is_web,
                filters={view_role: vendor.views} if view_role in paths_by_role else {},
                vendor=vendor_name,
                is_utc=vendor.is_web,
            )
    return None


def _nested_values(columns: Sequence[Keys]) -> list[Keys]:
    """Where a vendor's values would be. A table with a page column of its own has its own properties too."""
    name_by_lower = {keys[0].lower(): keys[0] for keys in columns}
    has_own_pages = not _PLAIN_PAGES.isdisjoint(map(normalize_name, name_by_lower))
    containers = ["event_params"] if has_own_pages else list(_NESTED)
    return [
        (name_by_lower[container], *keys)
        for container in containers
        if container in name_by_lower
        for keys in _NESTED[container]
    ]
