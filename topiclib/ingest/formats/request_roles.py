"""Finds the fields of a request among named values, and so whether records with those are an access log."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from topiclib.ingest.formats import parts
from topiclib.ingest.formats.parts import plain
from topiclib.ingest.formats.records import Keys, Kind, Roles
from topiclib.settings import Settings

Sample = Mapping[Keys, Sequence[str]]  # each key or column, with some of its values that are not empty

_TIMES = (
    "timeiso8601 timelocal timestamp time ts msec datetime startutc startlocal edgestarttimestamp "
    "timeiso date"
)
_CONTAINERS = {"request", "req", "httprequest", "http", "headers", "response", "res", "nginx", "access"}
_CADDY_HEADERS = ("User-Agent", "X-Forwarded-For", "X-Real-Ip", "Cf-Connecting-Ip", "Cookie")
_ASKED = {"time": "time", "page": "target"} | {
    role: role for role in ("method", "status", "agent", "forwarded", "host")
}
_METHOD = r"(?:GET|HEAD|POST|PUT|DELETE|OPTIONS|PATCH)\b"
_ADDRESS = r"\d+\.\d+\.\d+\.\d+|\[?[\da-fA-F]*:[\da-fA-F]*:"


def recognise(sample: Sample, settings: Settings) -> Roles | None:
    """Records are an access log if they have paths with HTTP's statuses or methods."""
    keys = list(sample)
    if ("request", "remote_ip") in sample or ("request", "remote_addr") in sample:  # Caddy's
        headers = (*_CADDY_HEADERS, *filter(None, [settings.users.field and settings.users.field.title()]))
        keys += [("request", "headers", name) for name in headers]  # a sample need not have them all
    found = _usual(keys, settings)
    named = {role: _named(name, keys) for role, name in settings.input.columns.model_dump().items() if name}
    found |= {part: named[role] for role, part in _ASKED.items() if named.get(role)}
    if user := named.get("user"):
        found.pop("name", None)
        found["client" if _mostly(sample, user, _ADDRESS, share=1) else "name"] = user
    is_table = any(named.get(role) for role in ("text", "count", "title", "label")) or ("count",) in sample
    is_complete = {"time", "target"} <= found.keys() and {"client", "name", "id"} & found.keys()
    if is_table or not (is_complete and _has_http(sample, found)):
        return None
    missing = tuple(role for role, places in named.items() if not places)
    return Roles(Kind.LOG, dict(sorted(found.items())), missing)


def _usual(keys: Sequence[Keys], settings: Settings) -> dict[str, tuple[Keys, ...]]:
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
        place for usual in _TIMES.split() for last, place in by_last.items() if plain(last) == usual
    ]
    if own := _named(settings.users.field or "", keys):
        found["id"] = list(own)
    several = ("forwarded", "client")  # where a later key may stand in for an empty one
    return {
        part: tuple(places if part in several else places[:1]) for part, places in found.items() if places
    }


def _named(name: str, keys: Sequence[Keys]) -> tuple[Keys, ...]:
    exact = [place for place in keys if ".".join(place) == name]
    return tuple(exact or [place for place in keys if name and plain(".".join(place)) == plain(name)])[:1]


def _has_http(sample: Sample, found: Mapping[str, tuple[Keys, ...]]) -> bool:
    target, status, method = (found.get(part, ()) for part in ("target", "status", "method"))
    return _mostly(sample, target, f"{_METHOD} ") or (
        _mostly(sample, target, "/|https?://")
        and (_mostly(sample, status, r"[1-5]\d\d$") or _mostly(sample, method, _METHOD))
    )


def _mostly(sample: Sample, places: Sequence[Keys], pattern: str, share: float = 0.51) -> bool:
    values = sample.get(places[0], ()) if places else ()
    return bool(values) and sum(bool(re.match(pattern, value)) for value in values) >= share * len(values)
