"""Finds the fields of a request among named values, and so whether records with those are an access log."""

import re
from collections.abc import Mapping, Sequence

from topiclib.ingest.formats import parts
from topiclib.ingest.formats.parts import plain
from topiclib.ingest.formats.records import Keys, Kind, Roles
from topiclib.settings import Settings

Sample = Mapping[Keys, Sequence[str]]  # each key or column, with some of its values that are not empty

_TIMES = (
    "timeiso8601 timelocal timestamp time ts msec datetime startutc startlocal edgestarttimestamp "
    "timeiso timegenerated timegeneratedutc starttime date"
)
_CONTAINERS = {
    "request",
    "req",
    "httprequest",
    "http",
    "headers",
    "response",
    "res",
    "nginx",
    "access",
    "properties",
}
_CADDY_HEADERS = (
    "User-Agent",
    "X-Forwarded-For",
    "X-Real-Ip",
    "Cf-Connecting-Ip",
    "Cookie",
    "Sec-Purpose",
    "Purpose",
)
_ASKED = {"time": "time", "page": "target"} | {
    role: role for role in ("method", "status", "agent", "forwarded", "host")
}
_METHOD = r"(?:GET|HEAD|POST|PUT|DELETE|OPTIONS|PATCH)\b"
_STATUS = r"[1-5]\d\d$"
ANONYMOUS_IDS = (
    "anonymousid",
    "anonid",
    "userpseudoid",
    "domainuserid",
    "visitorid",
    "cookieid",
    "deviceid",
    "clientid",
)  # in a log, the last is an application
COUNTS = ("count", "counts", "views", "pageviews", "hits")
_ADDRESS = r"\d+\.\d+\.\d+\.\d+|\[?[\da-fA-F]*:[\da-fA-F]*:"


def recognise(sample: Sample, settings: Settings) -> Roles | None:
    """Records are an access log if they have paths with HTTP's statuses or methods."""
    keys = list(sample)
    if ("request", "remote_ip") in sample or ("request", "remote_addr") in sample:  # Caddy's
        headers = (*_CADDY_HEADERS, *filter(None, [settings.users.field and settings.users.field.title()]))
        keys += [("request", "headers", name) for name in headers]  # a sample need not have them all
    found = usual(keys, settings)
    asked = {role: named(name, keys) for role, name in settings.input.columns.model_dump().items() if name}
    found |= {part: asked[role] for role, part in _ASKED.items() if asked.get(role)}
    if user := asked.get("user"):
        found.pop("name", None)
        found["client" if _mostly(sample, user, _ADDRESS, share=1) else "name"] = user
    is_table = any(asked.get(role) for role in ("text", "count", "title", "label"))
    is_table |= any(len(place) == 1 and plain(place[0]) in COUNTS for place in keys)
    if is_table or not (is_complete(found) and _is_http(sample, found)):
        return None
    if "client" not in found and _mostly(sample, found.get("name", ()), _ADDRESS, share=1):
        found["client"] = found.pop("name")
    if _mostly(sample, found["time"], r"\d\d?:\d\d") and (date := named("date", keys)):
        found["time"], found["clock"] = date, found["time"]
    wanted = {}
    if from_client := named("properties.isReceivedFromClient", keys):  # Front Door also logs its own hops
        found["hop"], wanted["hop"] = from_client, "true|"
    missing = tuple(role for role, places in asked.items() if not places)
    has_w3c_names = bool(named("cs-uri-stem", keys))
    is_escaped = "%20" in "".join(_values(sample, found.get("agent", ())))
    vendor = "CloudFront" if has_w3c_names and is_escaped else ""
    is_utc = has_w3c_names or plain(found["time"][0][-1]).endswith("utc")
    return Roles(Kind.LOG, dict(sorted(found.items())), missing, wanted=wanted, vendor=vendor, is_utc=is_utc)


def is_complete(found: Mapping[str, object]) -> bool:
    return {"time", "target"} <= found.keys() and bool({"client", "name", "id"} & found.keys())


def http_roles(sample: Sample) -> dict[str, tuple[Keys, ...]]:
    """The method, status and agent, if the sample has any under a usual name and with values of HTTP's."""
    found = usual(list(sample), Settings())
    shapes = {"method": _METHOD, "status": _STATUS, "agent": r"[\w. -]+/\d"}
    return {
        part: found[part] for part, shape in shapes.items() if _mostly(sample, found.get(part, ()), shape)
    }


def has_paths(sample: Sample, places: Sequence[Keys]) -> bool:
    return _mostly(sample, places, "/|https?://")


def usual(keys: Sequence[Keys], settings: Settings) -> dict[str, tuple[Keys, ...]]:
    by_last = {
        place[-1]: place
        for place in sorted(keys, key=len, reverse=True)
        if _CONTAINERS.issuperset(map(plain, place[:-1]))
    }
    found = {
        part: [by_last[last] for last in names]
        for part, names in parts.by_part(by_last, settings.users).items()
    }
    found["time"] = [
        place for name in _TIMES.split() for last, place in by_last.items() if plain(last) == name
    ]
    if own := named(settings.users.field or "", keys):
        found["id"] = list(own)
    found["anonymous"] = [place for last, place in by_last.items() if plain(last) in ANONYMOUS_IDS[:-1]]
    several = ("forwarded", "client", "purpose")  # where a later key may stand in for an empty one
    return {
        part: tuple(places if part in several else places[:1]) for part, places in found.items() if places
    }


def named(name: str, keys: Sequence[Keys]) -> tuple[Keys, ...]:
    exact = [place for place in keys if ".".join(place) == name]
    return tuple(exact or [place for place in keys if name and plain(".".join(place)) == plain(name)])[:1]


def _is_http(sample: Sample, found: Mapping[str, tuple[Keys, ...]]) -> bool:
    """An agent is sign enough only beside an address, since tables of events have agents too."""
    target, signs = found["target"], http_roles(sample).keys() - (set() if "client" in found else {"agent"})
    is_named = _mostly(sample, found.get("status", ()), _STATUS) or _mostly(
        sample, found.get("method", ()), _METHOD
    )
    return _mostly(sample, target, f"{_METHOD} ") or (has_paths(sample, target) and bool(signs or is_named))


def _values(sample: Sample, places: Sequence[Keys]) -> Sequence[str]:
    return sample.get(places[0], ()) if places else ()


def _mostly(sample: Sample, places: Sequence[Keys], pattern: str, share: float = 0.51) -> bool:
    values = _values(sample, places)
    return bool(values) and sum(bool(re.match(pattern, value)) for value in values) >= share * len(values)
