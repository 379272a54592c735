"""Which of a table's columns has which role, and so whether the table holds events or text."""

import re
from collections.abc import Collection, Mapping, Sequence

from topiclib.core.errors import InputError
from topiclib.core.log_fields import ANONYMOUS, REFERRER
from topiclib.core.nouns import Subject
from topiclib.core.settings import Columns, Settings
from topiclib.core.visits import VIEW_EVENTS
from topiclib.ingest.formats import request_roles
from topiclib.ingest.formats.aliases import normalize_name
from topiclib.ingest.formats.records import Keys, Kind, Roles
from topiclib.ingest.formats.request_roles import Sample

ROLES = ("time", "user", "page", "text", "count", "title", "label", "method", "status", "agent", "host")
_OPTIONAL_ROLES = {
    "event": "event eventname eventtype action",
    "referrer": REFERRER.aliases,
}
# A table may lack these even if input.columns names them, as they can be meant for a log in the same call.
_HTTP_ROLES = ("method", "status", "agent", "host")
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
_PRODUCT_COLUMN = re.compile("product|sku|stock|^(?:asin|ean|gtin|upc)$")
_ITEM_COLUMN = re.compile("item|lineitem|article|description")
_ORDER_COLUMN = re.compile("invoice|order(?:id|n|date|time)|purchase|receipt|transaction|quantity|qty")
_ANONYMOUS_IDS = (*ANONYMOUS.aliases.split(), "clientid")  # in a log, the last is an application
_USUAL_IN_TEXT = {"time": f"{_TIMES} {YEAR}", "text": "text", "title": "title headline"}


def roles_in(names: Sequence[str], configured: Columns) -> set[str]:
    """The roles that these names could fill, in either kind of table."""
    usual = USUAL_IN_EVENTS | _USUAL_IN_TEXT
    return {role for role in ROLES if _matches(role, names, configured, usual)}


def are_enough(roles: set[str]) -> bool:
    return roles >= {"time", "user", "page"} or roles >= {"time", "text"}


def recognise(path: object, columns: Sequence[Keys], sample: Sample, settings: Settings) -> Roles:
    """Assigns roles to a table's columns. Refuses a table that lacks a needed column, or has it twice."""
    configured = settings.input.columns
    names = [".".join(keys) for keys in columns]
    positions = _positions(path, names, configured)
    paths: dict[str, tuple[Keys, ...]] = {role: (columns[position],) for role, position in positions.items()}
    if "text" in paths:
        return Roles(Kind.TEXT, paths, has_periods=True)
    missing = tuple(role for role in _HTTP_ROLES if getattr(configured, role) and role not in paths)
    # Among events, 2017 could as well be a clock time or a code.
    has_periods = normalize_name(names[positions["time"]]) == YEAR
    by_name = {normalize_name(name): keys for name, keys in zip(names, columns, strict=True)}
    anonymous = [by_name[name] for name in _ANONYMOUS_IDS if name in by_name]
    paths["user"] = tuple(dict.fromkeys([*paths["user"], *anonymous]))
    http_roles = request_roles.http_roles(sample)
    for role, http_paths in http_roles.items():
        paths.setdefault(role, http_paths)
    has_urls = (
        bool(http_roles) and settings.pages.content_query and request_roles.holds_urls(sample, paths["page"])
    )
    paths |= _optional_paths(path, by_name, paths, configured)
    events = sample.get(paths["event"][0], ()) if "event" in paths else ()
    has_view_events = any(re.fullmatch(VIEW_EVENTS, event, re.IGNORECASE) for event in events)
    filters = {"event": VIEW_EVENTS} if has_view_events else {}
    subject = _subject(normalize_name(names[positions["page"]]), by_name, has_view_events)
    return Roles(Kind.EVENTS, paths, missing, has_periods, has_urls, filters, subject=subject)


def _subject(page_column: str, columns: Collection[str], has_view_events: bool) -> Subject:
    has_orders = not has_view_events and any(map(_ORDER_COLUMN.match, columns))
    if _PRODUCT_COLUMN.search(page_column) or (has_orders and _ITEM_COLUMN.match(page_column)):
        return "orders" if has_orders else "products"
    return "pages"


def _optional_paths(
    path: object, by_name: Mapping[str, Keys], paths: Mapping[str, tuple[Keys, ...]], configured: Columns
) -> dict[str, tuple[Keys, ...]]:
    """The columns of the event and the referrer. One that has another role is not taken by its name."""
    taken = {keys for columns in paths.values() for keys in columns}
    optional: dict[str, tuple[Keys, ...]] = {}
    for role, usual_names in _OPTIONAL_ROLES.items():
        name = getattr(configured, role)
        if name and normalize_name(name) not in by_name:
            raise InputError(f"{path} has no column {name!r}, which input.columns.{role} names")
        if name:
            optional[role] = (by_name[normalize_name(name)],)
        elif free := [
            by_name[name] for name in usual_names.split() if name in by_name and by_name[name] not in taken
        ]:
            optional[role] = (free[0],)
    return optional


def _positions(path: object, names: Sequence[str], configured: Columns) -> dict[str, int]:
    """Maps each role that the table has to the position of its column."""
    present = roles_in(names, configured)
    listing = ", ".join(repr(name[:40]) for name in names[:30])
    if not (configured.page or configured.text or present & {"page", "text"}):
        raise InputError(
            f"{path} has no page or text column of a usual name: "
            f"set input.columns.page (for events) or input.columns.text (for documents) to one of {listing}"
        )
    is_text = bool(configured.text) or not (configured.page or "page" in present)
    if is_text and configured.page:
        raise InputError(f"{path} is read as text, whose words are the pages: leave out input.columns.page")
    usual = _USUAL_IN_TEXT if is_text else USUAL_IN_EVENTS
    positions = {}
    for role in ROLES:
        matches = _matches(role, names, configured, usual)
        name = getattr(configured, role)
        is_required = (name and role not in _HTTP_ROLES) or role == "time" or (role == "user" and not is_text)
        if len(matches) == 1:
            positions[role] = matches[0]
        elif matches:
            raise InputError(f"{path} has more than one column {names[matches[0]]!r}: rename all but one")
        elif is_required:
            may_be_text = "text" in present and not is_text
            hint = ". If its rows are documents, set input.columns.text" if may_be_text else ""
            raise InputError(
                f"{path} has no {f'column {name!r}' if name else f'{role} column of a usual name'}: "
                f"set input.columns.{role} to one of {listing}{hint}"
            )
    return positions


def _matches(role: str, names: Sequence[str], configured: Columns, usual: dict[str, str]) -> list[int]:
    """The positions of the columns with the role's configured name, or else with its likeliest usual name."""
    configured_name = getattr(configured, role)
    if configured_name in names:
        return [position for position, name in enumerate(names) if name == configured_name]
    normalized = [normalize_name(name) for name in names]
    candidates = [normalize_name(configured_name)] if configured_name else usual.get(role, "").split()
    best_name = next((name for name in candidates if name in normalized), None)
    return [position for position, name in enumerate(normalized) if name == best_name]
