"""Finds the fields of a request among named values, and so whether records with those are an access log."""

import re
from collections.abc import Mapping, Sequence

from topiclib.core.log_fields import ANONYMOUS, LOG_FIELDS, TIME
from topiclib.core.settings import Settings
from topiclib.ingest.formats.aliases import names_by_field, normalize_name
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
# Some CDNs also log their own requests. Each column's pattern matches a visitor's request, or an empty value.
_HOPS = {
    "properties.isReceivedFromClient": "true|",  # Azure Front Door
    "ClientRequestSource": "eyeball|1|",  # developers.cloudflare.com/logs/reference/clientrequestsource
    "WorkerSubrequest": "false|0|",  # developers.cloudflare.com/logs/logpush/logpush-job/subrequests
}
COUNTS = ("count", "counts", "views", "pageviews", "hits")
_ADDRESS = r"\d+\.\d+\.\d+\.\d+|\[?[\da-fA-F]*:[\da-fA-F]*:"


def recognise(sample: Sample, settings: Settings) -> Roles | None:
    """Returns the roles of an access log, or None. A log has paths with HTTP's statuses or methods."""
    keys = [*sample, *_caddy_header_keys(sample, settings)]
    fields = paths_by_alias(keys, settings)
    configured = configured_paths(keys, settings)
    fields |= {field: configured[role] for role, field in _FIELD_OF_SETTING.items() if configured.get(role)}
    if user := configured.get("user"):
        fields.pop("name", None)
        fields["client" if _most_match(sample, user, _ADDRESS, share=1) else "name"] = user
    has_table_roles = any(configured.get(role) for role in ("text", "count", "title", "label", "event"))
    has_counts = any(len(path) == 1 and normalize_name(path[0]) in COUNTS for path in keys)
    if has_table_roles or has_counts or not (is_complete(fields) and _is_http(sample, fields)):
        return None
    if "client" not in fields and _most_match(sample, fields.get("name", ()), _ADDRESS, share=1):
        fields["client"] = fields.pop("name")
    date = find_column("date", keys)
    if date and _most_match(sample, fields["time"], r"\d\d?:\d\d"):
        fields["clock"] = fields["time"]
        fields["time"] = date
    filters = {}
    for name, from_client in _HOPS.items():
        if hop := find_column(name, keys):
            fields["hop"] = hop
            filters["hop"] = from_client
            break
    has_w3c_names = bool(find_column("cs-uri-stem", keys))
    is_escaped = "%20" in "".join(_values(sample, fields.get("agent", ())))
    return Roles(
        Kind.LOG,
        dict(sorted(fields.items())),
        missing=tuple(role for role, paths in configured.items() if not paths),
        filters=filters,
        vendor="CloudFront" if has_w3c_names and is_escaped else "",
        is_utc=has_w3c_names or normalize_name(fields["time"][0][-1]).endswith("utc"),
    )


def _caddy_header_keys(sample: Sample, settings: Settings) -> list[Keys]:
    """Where Caddy would log each useful header. It omits absent ones, so a sample need not show them."""
    if ("request", "remote_ip") not in sample and ("request", "remote_addr") not in sample:
        return []
    headers = list(_CADDY_HEADERS)
    if settings.users.field:
        headers.append(settings.users.field.title())
    return [("request", "headers", name) for name in headers]


def configured_paths(keys: Sequence[Keys], settings: Settings) -> dict[str, tuple[Keys, ...]]:
    """For each role that input.columns names, the path of its column, or nothing if that is absent."""
    names = settings.input.columns.model_dump()
    return {role: find_column(name, keys) for role, name in names.items() if name}


def is_complete(fields: Mapping[str, object]) -> bool:
    """Whether the fields give a time, a target and a user."""
    return {"time", "target"} <= fields.keys() and bool({"client", "name", "id"} & fields.keys())


def http_roles(sample: Sample) -> dict[str, tuple[Keys, ...]]:
    """The method, status and agent, if the sample has any under a usual name and with values of HTTP's."""
    fields = paths_by_alias(list(sample), Settings())
    shapes = {"method": _METHOD, "status": _STATUS, "agent": r"[\w. -]+/\d"}
    return {
        field: fields[field]
        for field, shape in shapes.items()
        if _most_match(sample, fields.get(field, ()), shape)
    }


def has_method_or_status(sample: Sample) -> bool:
    return bool(http_roles(sample).keys() & {"method", "status"})


def holds_urls(sample: Sample, paths: Sequence[Keys]) -> bool:
    return _most_match(sample, paths, "/|https?://")


def paths_by_alias(keys: Sequence[Keys], settings: Settings) -> dict[str, tuple[Keys, ...]]:
    """For each log field that some key is an alias of, the paths to read it from."""
    by_last_key = {
        path[-1]: path
        for path in sorted(keys, key=len, reverse=True)
        if _CONTAINERS.issuperset(map(normalize_name, path[:-1]))
    }
    candidates = {
        field: [by_last_key[name] for name in names]
        for field, names in names_by_field(by_last_key, settings.users).items()
    }
    candidates["time"] = [
        path
        for alias in TIME.aliases.split()
        for name, path in by_last_key.items()
        if normalize_name(name) == alias
    ]
    if id_paths := find_column(settings.users.field or "", keys):
        candidates["id"] = list(id_paths)
    anonymous_ids = ANONYMOUS.aliases.split()
    candidates["anonymous"] = [
        path for name, path in by_last_key.items() if normalize_name(name) in anonymous_ids
    ]
    return {
        field: tuple(paths if LOG_FIELDS[field].has_fallbacks else paths[:1])
        for field, paths in candidates.items()
        if paths
    }


def find_column(name: str, keys: Sequence[Keys]) -> tuple[Keys, ...]:
    """The path of that dotted name, or else one that differs only in case and punctuation, or nothing."""
    matches = [path for path in keys if ".".join(path) == name]
    if name and not matches:
        matches = [path for path in keys if normalize_name(".".join(path)) == normalize_name(name)]
    return tuple(matches[:1])


def _is_http(sample: Sample, fields: Mapping[str, tuple[Keys, ...]]) -> bool:
    """Whether the targets are request lines, or else paths beside some other field of HTTP's."""
    target = fields["target"]
    if _most_match(sample, target, f"{_METHOD} "):
        return True
    http_fields = set(http_roles(sample))
    if "client" not in fields:
        http_fields.discard("agent")  # tables of events have agents too
    has_statuses = _most_match(sample, fields.get("status", ()), _STATUS)
    has_methods = _most_match(sample, fields.get("method", ()), _METHOD)
    return holds_urls(sample, target) and (bool(http_fields) or has_statuses or has_methods)


def _values(sample: Sample, paths: Sequence[Keys]) -> Sequence[str]:
    return sample.get(paths[0], ()) if paths else ()


def _most_match(sample: Sample, paths: Sequence[Keys], pattern: str, share: float = 0.51) -> bool:
    values = _values(sample, paths)
    return bool(values) and sum(bool(re.match(pattern, value)) for value in values) >= share * len(values)
