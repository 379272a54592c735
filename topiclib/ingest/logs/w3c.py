"""The W3C extended format of IIS and CloudFront, in which a #Fields line names the fields below it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from topiclib.errors import InputError
from topiclib.ingest import rows, times
from topiclib.ingest.columns import Positions
from topiclib.ingest.inputs import InputFile
from topiclib.ingest.logs import parts
from topiclib.ingest.reasons import Reason
from topiclib.settings import Settings, Users

MAX_HEADERS = 100  # different ones in one file
_DIRECTIVE = r"(?i)^#Fields:\s*+"
_TIME = r"^(\d{4})-(\d\d)-(\d\d)(?: (\d\d):(\d\d)(?::\d\d(?:\.\d*+)?)?)?$"


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    positions: Positions


@dataclass(frozen=True)
class W3c:
    headers: tuple[Header, ...]

    @property
    def title(self) -> str:
        return "W3C extended log" + " from CloudFront" * self._is_cloudfront

    @property
    def parts(self) -> set[str]:
        """Those that every header has."""
        return set.intersection(*({part for part, _ in header.positions} for header in self.headers))

    @property
    def _is_cloudfront(self) -> bool:
        return any(name.startswith("x-edge-") for name in self.headers[0].names)

    def fields(self, lines: DataFrame, settings: Settings) -> DataFrame:
        line = F.rtrim("line", F.lit(" \r"))
        lines = lines.withColumn("header", self._header_number(line))
        width = self._for_header([len(header.names) for header in self.headers])
        spaced = F.regexp_extract_all(line, F.lit(r'"(?:[^"]|""){0,8192}+"(?!\S)|\S++'), 0)
        cells = F.split(line, "\t" if self._is_cloudfront else "[ \t]")
        lines = lines.withColumn("cells", cells)
        lines = lines.withColumn("cells", F.when(F.size("cells") == width, F.col("cells")).otherwise(spaced))

        found = {}
        for part in sorted({part for header in self.headers for part, _ in header.positions}):
            cell = F.get("cells", self._for_header([dict(one.positions).get(part) for one in self.headers]))
            cell = F.when(cell.startswith('"'), F.btrim(cell, F.lit('"'))).otherwise(cell)
            found[part] = self._as_logged(part, cell)
        found["target"] = parts.with_query(found)
        time = F.concat_ws(" ", found["date"], found.get("time", F.lit(None)))
        lines = lines.withColumn(
            "time", F.split(F.regexp_replace(time, _TIME, "$1\n$2\n$3\n$4\n$5\nZ"), "\n")
        )
        pieces = {name: F.get("time", at) for at, name in enumerate(times.PIECES)}
        reason = rows.first_reason(
            (line.startswith("#"), Reason.HEADER), (~F.size("cells").eqNullSafe(width), Reason.NOT_A_LOG_LINE)
        )
        return lines.withColumns(
            {name: found[name] for name in parts.PARTS if name in found}
            | {"day": times.logged_day(pieces, settings.input.timezone), "reason": reason}
        )

    def _header_number(self, line: Column) -> Column:
        """From 1. Only a file whose fields change has to be read in order."""
        if len(self.headers) == 1:
            return F.lit(1)
        names = F.regexp_replace(F.regexp_replace(line, _DIRECTIVE, ""), r"\s++", " ")
        known = F.lit([" ".join(header.names) for header in self.headers])
        number = F.when(line.rlike(_DIRECTIVE), F.array_position(known, F.trim(names)).cast("int"))
        return F.last(number, ignorenulls=True).over(Window.partitionBy("source").orderBy(*rows.PLACE))

    def _for_header(self, values: list[int | None] | list[int]) -> Column:
        choices = [F.lit(value).cast("int") for value in values]
        return F.get(F.array(*choices), F.col("header") - 1)

    def _as_logged(self, part: str, cell: Column) -> Column:
        """IIS writes a space as "+", and CloudFront escapes what is escaped already."""
        if self._is_cloudfront:
            cell = F.replace(cell, F.lit("%25"), F.lit("%"))
        if part in ("agent", "forwarded"):
            return F.regexp_replace(cell, r"\+|%20", " ")
        if part == "cookies":
            return F.regexp_replace(cell, r";(?:\+|%20)", "; ")
        return F.replace(cell, F.lit("\\"), F.lit("\\\\")) if part in ("name", "target", "query") else cell


def recognise(file: InputFile, start: list[str], users: Users) -> W3c | None:
    if not any(re.match(_DIRECTIVE, line) for line in start):
        return None
    found: dict[tuple[str, ...], None] = {}
    for line in file.text_lines():
        if "#" in line and (directive := re.match(_DIRECTIVE, line := line.lstrip("\0\ufeff "))):
            found[tuple(line[directive.end() :].split())] = None
            if len(found) > MAX_HEADERS:
                raise InputError(f"{file.path} has more than {MAX_HEADERS} different #Fields lines: split it")
    return W3c(tuple(_header(file, names, users) for names in found))


def _header(file: InputFile, names: tuple[str, ...], users: Users) -> Header:
    found = {part: names.index(usual[0]) for part, usual in parts.by_part(names, users).items()}
    found |= {name.lower(): at for at, name in enumerate(names) if name.lower() in ("date", "time")}
    for needed, what in ({"date"}, "date"), ({"target"}, "cs-uri-stem"), ({"client", "name", "id"}, "c-ip"):
        if not needed & found.keys():
            raise InputError(f"{file.path} has a #Fields line without {what}: {' '.join(names)[:300]!r}")
    return Header(names, tuple(found.items()))
