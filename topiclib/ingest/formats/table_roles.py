"""Which of a table's columns has which role, and so whether the table holds events or text."""

from collections.abc import Sequence

from topiclib.core.errors import InputError
from topiclib.core.log_fields import ANONYMOUS
from topiclib.core.settings import Columns, Settings
from topiclib.ingest.formats import request_roles
from topiclib.ingest.formats.aliases import plain
from topiclib.ingest.formats.records import Keys, Kind, Roles
from topiclib.ingest.formats.request_roles import Sample

ROLES = ("time", "user", "page", "text", "count", "title", "label", "method", "status", "agent", "host")
OF_REQUESTS = ROLES[-4:]  # which a table may lack, as they can be meant for a log in the same call
YEAR = "year"

# In order of preference, without case or punctuation. Any other role has a column only if it is named.
_TIMES = "day timestamp datetime eventtime eventtimestamp date eventdate time ts createdat"
USUAL_IN_EVENTS = {
    "time": _TIMES,
    "user": "user userid visitor visitorid customer customerid username clientid client ip clientip "
    "anonymousid anonid userpseudoid domainuserid",
    "page": "page pagepath path url pageurl uri pageid item itemid product productid",
    "count": " ".join(request_roles.COUNTS),
    "title": "title pagetitle",
}
_ANONYMOUS_IDS = (*ANONYMOUS.aliases.split(), "clientid")  # in a log, the last is an application
_USUAL_IN_TEXT = {"time": f"{_TIMES} {YEAR}", "text": "text"}


def roles_in(names: Sequence[str], asked: Columns) -> set[str]:
    """The roles that these names could fill, in either kind of table."""
    usual = USUAL_IN_EVENTS | _USUAL_IN_TEXT
    return {role for role in ROLES if _matches(role, names, asked, usual)}


def are_enough(roles: set[str]) -> bool:
    return roles >= {"time", "user", "page"} or roles >= {"time", "text"}


def recognise(path: object, columns: Sequence[Keys], sample: Sample, settings: Settings) -> Roles:
    """Refuses a table that lacks a column, or has it twice."""
    asked = settings.input.columns
    names = [".".join(keys) for keys in columns]
    found = _positions(path, names, asked)
    places: dict[str, tuple[Keys, ...]] = {role: (columns[at],) for role, at in found.items()}
    # Among events, 2017 could as well be a clock time or a code.
    has_periods = "text" in found or plain(names[found["time"]]) == YEAR
    missing = (
        ()
        if "text" in found
        else tuple(role for role in OF_REQUESTS if getattr(asked, role) and role not in found)
    )
    if "text" in found:
        return Roles(Kind.TEXT, places, missing, has_periods)
    by_name = {plain(name): keys for name, keys in zip(names, columns, strict=True)}
    anonymous = [by_name[name] for name in _ANONYMOUS_IDS if name in by_name]
    places["user"] = tuple(dict.fromkeys([*places["user"], *anonymous]))
    of_http = request_roles.http_roles(sample)
    has_urls = (
        bool(of_http) and settings.pages.content_query and request_roles.has_paths(sample, places["page"])
    )
    return Roles(
        Kind.EVENTS,
        places | {role: own for role, own in of_http.items() if role not in places},
        missing,
        has_periods,
        has_urls,
    )


def _positions(path: object, names: Sequence[str], asked: Columns) -> dict[str, int]:
    present = roles_in(names, asked)
    listed = ", ".join(repr(name[:40]) for name in names[:30])
    if not (asked.page or asked.text or present & {"page", "text"}):
        raise InputError(
            f"{path} has no page or text column of a usual name: "
            f"set input.columns.page (for events) or input.columns.text (for documents) to one of {listed}"
        )
    is_text = bool(asked.text) or not (asked.page or "page" in present)
    if is_text and (asked.page or asked.title):
        raise InputError(
            f"{path} is read as text, whose words are the pages: "
            f"leave out input.columns.{'page' if asked.page else 'title'}"
        )
    usual = _USUAL_IN_TEXT if is_text else USUAL_IN_EVENTS
    found = {}
    for role in ROLES:
        matches = _matches(role, names, asked, usual)
        name = getattr(asked, role)
        if len(matches) == 1:
            found[role] = matches[0]
        elif matches:
            raise InputError(f"{path} has more than one column {names[matches[0]]!r}: rename all but one")
        elif (name and role not in OF_REQUESTS) or role == "time" or (role == "user" and not is_text):
            may_be_text = "text" in present and not is_text
            hint = ". If its rows are documents, set input.columns.text" if may_be_text else ""
            raise InputError(
                f"{path} has no {f'column {name!r}' if name else f'{role} column of a usual name'}: "
                f"set input.columns.{role} to one of {listed}{hint}"
            )
    return found


def _matches(role: str, names: Sequence[str], asked: Columns, usual: dict[str, str]) -> list[int]:
    given = getattr(asked, role)
    if given in names:
        return [position for position, name in enumerate(names) if name == given]
    plains = [plain(name) for name in names]
    candidates = [plain(given)] if given else usual.get(role, "").split()
    wanted = next((name for name in candidates if name in plains), None)
    return [position for position, name in enumerate(plains) if name == wanted]
