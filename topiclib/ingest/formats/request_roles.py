"""Finds the fields of a request among named values, and so whether records with those are an access log."""

import re
from collections.abc import Mapping, Sequence

from topiclib.core.log_fields import ANONYMOUS, LOG_FIELDS, TIME
from topiclib.core.settings import Settings
from topiclib.ingest.formats.aliases import by_field, plain
from topiclib.ingest.formats.records import Keys, Kind, Roles

Sample = Mapping[Keys, Sequence[str]]  # each key or column, with some of its values that are not empty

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
_CADDY_HEADERS = tuple(header for field in LOG_FIELDS.values() for header in field.headers)
_FIELD_OF_SETTING = {name: name for name in LOG_FIELDS} | {"page": "target"}  # under input.columns
_METHOD = r"(?:GET|HEAD|POST|PUT|DELETE|OPTIONS|PATCH)\b"
_STATUS = r"[1-5]\d\d$"
COUNTS = ("count", "counts", "views", "pageviews", "hits")
_ADDRESS = r"\d+\.\d+\.\d+\.\d+|\[?[\da-fA-F]*:[\da-fA-F]*:"


def recognise(sample: Sample, settings: Settings) -> Roles | None:
    """Records are an access log if they have paths with HTTP's statuses or methods."""
    keys = list(sample)
    if ("request", "remote_ip") in sample or ("request", "remote_addr") in sample:  # Caddy's
        headers = (*_CADDY_HEADERS, *filter(None, [settings.users.field and settings.users.field.title()]))
        keys += [("request", "headers", name) for name in headers]  # a sample need not have them all
    fields = usual(keys, settings)
    asked = {role: named(name, keys) for role, name in settings.input.columns.model_dump().items() if name}
    fields |= {field: asked[role] for role, field in _FIELD_OF_SETTING.items() if asked.get(role)}
    if user := asked.get("user"):
        fields.pop("name", None)
        fields["client" if _mostly(sample, user, _ADDRESS, share=1) else "name"] = user
    is_table = any(asked.get(role) for role in ("text", "count", "title", "label"))
    is_table |= any(len(place) == 1 and plain(place[0]) in COUNTS for place in keys)
    if is_table or not (is_complete(fields) and _is_http(sample, fields)):
        return None
    if "client" not in fields and _mostly(sample, fields.get("name", ()), _ADDRESS, share=1):
        fields["client"] = fields.pop("name")
    if _mostly(sample, fields["time"], r"\d\d?:\d\d") and (date := named("date", keys)):
        fields["clock"] = fields["time"]
        fields["time"] = date
    wanted = {}
    if from_client := named("properties.isReceivedFromClient", keys):  # Front Door also logs its own hops
        fields["hop"] = from_client
        wanted["hop"] = "true|"
    missing = tuple(role for role, places in asked.items() if not places)
    has_w3c_names = bool(named("cs-uri-stem", keys))
    is_escaped = "%20" in "".join(_values(sample, fields.get("agent", ())))
    vendor = "CloudFront" if has_w3c_names and is_escaped else ""
    is_utc = has_w3c_names or plain(fields["time"][0][-1]).endswith("utc")
    return Roles(Kind.LOG, dict(sorted(fields.items())), missing, wanted=wanted, vendor=vendor, is_utc=is_utc)


def is_complete(fields: Mapping[str, object]) -> bool:
    return {"time", "target"} <= fields.keys() and bool({"client", "name", "id"} & fields.keys())


def http_roles(sample: Sample) -> dict[str, tuple[Keys, ...]]:
    """The method, status and agent, if the sample has any under a usual name and with values of HTTP's."""
    fields = usual(list(sample), Settings())
    shapes = {"method": _METHOD, "status": _STATUS, "agent": r"[\w. -]+/\d"}
    return {
        field: fields[field]
        for field, shape in shapes.items()
        if _mostly(sample, fields.get(field, ()), shape)
    }


def has_paths(sample: Sample, places: Sequence[Keys]) -> bool:
    return _mostly(sample, places, "/|https?://")


def usual(keys: Sequence[Keys], settings: Settings) -> dict[str, tuple[Keys, ...]]:
    """For each log field that some key is an alias of, the places to read it from."""
    by_last_key = {
        place[-1]: place
        for place in sorted(keys, key=len, reverse=True)
        if _CONTAINERS.issuperset(map(plain, place[:-1]))
    }
    candidates = {
        field: [by_last_key[name] for name in names]
        for field, names in by_field(by_last_key, settings.users).items()
    }
    candidates["time"] = [
        place for alias in TIME.aliases.split() for name, place in by_last_key.items() if plain(name) == alias
    ]
    if id_places := named(settings.users.field or "", keys):
        candidates["id"] = list(id_places)
    anonymous_ids = ANONYMOUS.aliases.split()
    candidates["anonymous"] = [place for name, place in by_last_key.items() if plain(name) in anonymous_ids]
    return {
        field: tuple(places if LOG_FIELDS[field].has_fallbacks else places[:1])
        for field, places in candidates.items()
        if places
    }


def named(name: str, keys: Sequence[Keys]) -> tuple[Keys, ...]:
    exact = [place for place in keys if ".".join(place) == name]
    return tuple(exact or [place for place in keys if name and plain(".".join(place)) == plain(name)])[:1]


def _is_http(sample: Sample, fields: Mapping[str, tuple[Keys, ...]]) -> bool:
    """An agent is sign enough only beside an address, since tables of events have agents too."""
    target = fields["target"]
    signs = http_roles(sample).keys() - (set() if "client" in fields else {"agent"})
    is_named = _mostly(sample, fields.get("status", ()), _STATUS) or _mostly(
        sample, fields.get("method", ()), _METHOD
    )
    return _mostly(sample, target, f"{_METHOD} ") or (has_paths(sample, target) and bool(signs or is_named))


def _values(sample: Sample, places: Sequence[Keys]) -> Sequence[str]:
    return sample.get(places[0], ()) if places else ()


def _mostly(sample: Sample, places: Sequence[Keys], pattern: str, share: float = 0.51) -> bool:
    values = _values(sample, places)
    return bool(values) and sum(bool(re.match(pattern, value)) for value in values) >= share * len(values)
