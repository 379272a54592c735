"""The W3C extended format of IIS and CloudFront, in which a #Fields line names the fields below it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from topiclib.core.errors import InputError
from topiclib.core.log_fields import LOG_FIELDS, QUERY, TIME
from topiclib.core.settings import Users
from topiclib.ingest.formats.aliases import names_by_field
from topiclib.ingest.formats.records import Findings, Kind, Roles, Row
from topiclib.ingest.formats.targets import with_query
from topiclib.ingest.reasons import Reason

# The query becomes a part of the target.
_FIELDS = (TIME.name, *(name for name, spec in LOG_FIELDS.items() if spec.in_layouts and spec is not QUERY))
_DIRECTIVE = re.compile(r"(?i)#Fields:\s*+")
_IIS_SOFTWARE = re.compile(r"(?i)#Software:\s*+(?:Microsoft (?:Internet Information|HTTP)|IIS)")
_IIS_FIELDS = frozenset(("sc-win32-status", "sc-substatus", "s-sitename"))
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d(?::\d\d(?:\.\d++)?)?Z)?")
_EPOCH_FIELDS = ("timestamp(ms)", "timestamp")  # CloudFront's, since 1970
_CELL = re.compile(r'"(?:[^"]|""){0,8192}+"(?!\S)|\S++')


@dataclass(frozen=True)
class W3c:
    file: str = field(compare=False)
    names: tuple[str, ...]  # in the first #Fields line
    users: Users
    is_iis: bool = False

    @property
    def title(self) -> str:
        return "W3C extended log from CloudFront" if is_cloudfront(self.names) else "W3C extended log"

    @property
    def roles(self) -> Roles:
        missing = () if "status" in self._positions(self.names) else ("status",)
        return Roles(Kind.LOG, dict.fromkeys(_FIELDS, ()), missing, ignores_case=self.is_iis)

    def fits(self, line: str) -> bool:
        return bool(_DIRECTIVE.match(line))

    def parser(self, findings: Findings) -> Callable[[str], Row]:
        names = self.names
        positions = self._positions(names)
        escaped_twice = is_cloudfront(names)

        def parse(line: str) -> Row:
            nonlocal names, positions
            if line.startswith("#"):
                new_names = _field_names(line)
                if new_names and new_names != names:
                    names = new_names
                    positions = self._positions(names)
                    findings.needs_order = True
                return Reason.HEADER
            cells = line.split("\t") if escaped_twice else line.replace("\t", " ").split(" ")
            if len(cells) != len(names):
                cells = _CELL.findall(line)  # some may be quoted
                if len(cells) != len(names):
                    return Reason.NOT_A_LOG_LINE
            values = {
                name: as_logged(name, _unquote(cells[position]), escaped_twice)
                for name, position in positions.items()
            }
            values["time"] = values["epoch"] if "epoch" in values else _time(values)
            values["target"] = with_query(values["target"], values.get("query"))
            return [values.get(name) for name in _FIELDS]

        return parse

    def _positions(self, names: tuple[str, ...]) -> dict[str, int]:
        positions = {
            name: names.index(candidates[0]) for name, candidates in names_by_field(names, self.users).items()
        }
        positions |= {
            name.lower(): position for position, name in enumerate(names) if name.lower() in ("date", "time")
        }
        epochs = [name for name in _EPOCH_FIELDS if name in names]
        if epochs and not positions.keys() >= {"date", "time"}:
            positions["epoch"] = names.index(epochs[0])
        for needed, w3c_name in (
            ({"date", "epoch"}, "date"),
            ({"target"}, "cs-uri-stem"),
            ({"client", "name", "id"}, "c-ip"),
        ):
            if not needed & positions.keys():
                raise InputError(
                    f"{self.file} has a #Fields line without {w3c_name}: {' '.join(names)[:300]!r}"
                )
        return positions


def recognise(file: str, start: list[str], users: Users) -> W3c | None:
    names = next(filter(None, map(_field_names, start)), None)
    if not names:
        return None
    is_iis = any(map(_IIS_SOFTWARE.match, start)) or not _IIS_FIELDS.isdisjoint(names)
    return W3c(file, names, users, is_iis)


def is_cloudfront(names: tuple[str, ...]) -> bool:
    return any(name.startswith("x-edge-") or name in _EPOCH_FIELDS for name in names)


def as_logged(field_name: str, cell: str, escaped_twice: bool) -> str:
    """A cell as Apache would write it. IIS writes a space as "+", and CloudFront escapes twice."""
    if escaped_twice:
        cell = cell.replace("%25", "%")
    if field_name in ("agent", "forwarded"):
        return cell.replace("+", " ").replace("%20", " ")
    if field_name == "cookies":
        return cell.replace(";+", "; ").replace(";%20", "; ")
    return cell.replace("\\", "\\\\") if field_name in ("name", "target", "query") else cell


def _time(values: dict[str, str]) -> str:
    time = f"{values['date']} {values['time']}Z" if "time" in values else values["date"]
    return time if _TIME.fullmatch(time) else ""


def _field_names(line: str) -> tuple[str, ...] | None:
    directive = _DIRECTIVE.match(line)
    return tuple(line[directive.end() :].split()) if directive else None


def _unquote(cell: str) -> str:
    return cell.strip('"') if cell.startswith('"') else cell
