"""Access logs in JSON Lines, as nginx, Caddy and others write them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib.ingest import json_values, rows, times
from topiclib.ingest.columns import plain
from topiclib.ingest.inputs import InputFile
from topiclib.ingest.json_values import Keys
from topiclib.ingest.logs import parts
from topiclib.ingest.reasons import Reason
from topiclib.settings import Settings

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

Values = Mapping[str, list[str]]  # of each key in a sample


@dataclass(frozen=True)
class JsonLog:
    places: tuple[tuple[str, tuple[Keys, ...]], ...]  # of each part. The first that has a value wins
    missing: tuple[str, ...] = field(compare=False)  # roles whose column in input.columns is not there

    @property
    def title(self) -> str:
        shown = (f"{part} from {'.'.join(keys[0])!r}" for part, keys in self.places if part != "cookies")
        return f"access log in JSON, with {', '.join(shown).replace('target from', 'page from')}"

    @property
    def parts(self) -> set[str]:
        return {part for part, _ in self.places}

    def matches(self, line: str) -> bool:
        return not set(dict(self.places)["target"]).isdisjoint(dict(json_values.leaves(_load(line))))

    def fields(self, lines: DataFrame, settings: Settings) -> DataFrame:
        line = F.col("line")
        # By default nginx writes \xHH, which JSON does not allow. Such escapes pass through the parser.
        valid = F.replace(F.replace(line, F.lit("\\\\"), F.lit("\\x5C")), F.lit("\\x"), F.lit("\\\\x"))
        objects = F.try_variant_get(json_values.objects(valid), "$", "array<variant>")
        lines = lines.withColumn("objects", F.when(line.startswith("{"), objects))
        lines = lines.withColumn("object", F.when(F.size("objects") == 1, F.get("objects", 0)))
        lines = lines.withColumns({part: _first_value(keys) for part, keys in self.places})

        found = {part: F.col(part) for part in self.parts}
        method, rest = parts.split_request(found["target"])
        is_request_line = found["target"].rlike("^[A-Za-z]++ ")
        found["target"] = F.when(is_request_line, rest).otherwise(found["target"])
        found["method"] = found.get("method", F.when(is_request_line, method))
        found["target"] = parts.with_query(found)
        is_other = F.concat(F.col("target"), found.get("status", F.lit(""))) == ""
        broken = json_values.failure(line, F.col("object").isNull())
        reason = rows.first_reason(
            (is_other & line.rlike('"GET[ "]'), Reason.NOT_A_LOG_LINE),  # a request under other keys
            (is_other, Reason.MESSAGE),
            after=broken,
        )
        lines = lines.withColumns({name: found[name] for name in ("method", "target")} | {"reason": reason})

        order = settings.input.date_order
        undecided = F.lit(order == "auto") & F.col("time").rlike(times.NUMERIC_DATE)
        lines = lines.withColumn("time", F.when(~undecided, F.btrim("time", F.lit("[] "))))
        return times.with_day(lines, F.lit(order == "day-first"), settings.input.timezone)


def _first_value(places: Sequence[Keys]) -> Column:
    """Caddy gives a list for each header."""
    values = []
    for keys in places:
        path = json_values.path(keys) + "[0]" * (keys[:2] == ("request", "headers"))
        text = F.try_variant_get("object", path, "string")
        if "[0]" in path:
            text = F.coalesce(text, F.try_variant_get("object", json_values.path(keys), "string"))
        values.append(F.nullif(F.nullif(text, F.lit("")), F.lit("-")) if len(places) > 1 else text)
    return F.coalesce(*values, F.lit(""))


def _load(line: str) -> dict[str, object]:
    return json_values.load(line.replace("\\\\", "\\x5C").replace("\\x", "\\\\x")) if line[:1] == "{" else {}


def recognise(file: InputFile, lines: Sequence[str], settings: Settings) -> JsonLog | None:
    """JSON is an access log if it has HTTP's statuses or methods. Any other JSON is a table."""
    asked, keys = settings.input.columns, {}
    values: dict[str, list[str]] = defaultdict(list)
    for place, value in (leaf for line in lines for leaf in json_values.leaves(_load(line))):
        keys[".".join(place)] = place
        values[".".join(place)] += [str(value)] * (value not in (None, "", "-"))
    if "request.remote_ip" in keys or "request.remote_addr" in keys:  # a sample need not have every header
        headers = (*_CADDY_HEADERS, *filter(None, [settings.users.field and settings.users.field.title()]))
        keys |= {f"request.headers.{name}": ("request", "headers", name) for name in headers}
    found = _usual(keys, settings)
    named = {role: _named(name, keys) for role, name in asked.model_dump().items() if name}
    found |= {part: named[role] for role, part in _ASKED.items() if named.get(role)}
    if user := named.get("user"):
        is_address = values[user[0]] and all(re.match(_ADDRESS, value) for value in values[user[0]])
        found = {part: names for part, names in found.items() if part != "name"}
        found["client" if is_address else "name"] = user
    is_table = any(named.get(role) for role in ("text", "count", "title", "label")) or "count" in keys
    complete = {"time", "target"} <= found.keys() and {"client", "name", "id"} & found.keys()
    if not (complete and _has_http(found, values)) or is_table:
        return None
    if settings.input.date_order == "auto":
        for time in values[found["time"][0]]:
            if re.match(times.NUMERIC_DATE, time):
                raise times.AmbiguousDates(file.path, time)
    if (own := settings.users.field) and "id" not in found:  # the first lines may all be anonymous
        keys[own], found["id"] = tuple(own.replace('"', "").split(".")), [own]
    places = tuple((part, tuple(keys[name] for name in names)) for part, names in sorted(found.items()))
    return JsonLog(places, tuple(role for role, names in named.items() if not names))


def _usual(keys: Mapping[str, Keys], settings: Settings) -> dict[str, list[str]]:
    by_last = {
        place[-1]: name
        for name, place in sorted(keys.items(), key=lambda item: -len(item[1]))
        if _CONTAINERS.issuperset(map(plain, place[:-1]))
    }
    found = {
        part: [by_last[last] for last in names]
        for part, names in parts.by_part(by_last, settings.users).items()
    }
    found["time"] = [
        name for usual in _TIMES.split() for last, name in by_last.items() if plain(last) == usual
    ]
    if own := _named(settings.users.field or "", keys):
        found["id"] = own
    several = ("forwarded", "client")  # where a later key may stand in for an empty one
    return {part: names if part in several else names[:1] for part, names in found.items() if names}


def _named(name: str, keys: Mapping[str, Keys]) -> list[str]:
    return [name] if name in keys else [key for key in keys if name and plain(key) == plain(name)][:1]


def _has_http(found: Mapping[str, list[str]], values: Values) -> bool:
    def mostly(part: str, pattern: str) -> bool:
        sample = values[found[part][0]] if part in found else []
        return 2 * sum(bool(re.match(pattern, value)) for value in sample) > len(sample)

    has_paths = mostly("target", "/|https?://")
    return mostly("target", f"{_METHOD} ") or (
        has_paths and (mostly("status", r"[1-5]\d\d$") or mostly("method", _METHOD))
    )
