"""Finds the roles among named values, whether those are the columns of a table or the keys of JSON."""

import re
from collections.abc import Sequence
from dataclasses import replace

from topiclib.core.errors import InputError
from topiclib.core.log_fields import stored_columns
from topiclib.core.settings import Settings
from topiclib.ingest.columns import each
from topiclib.ingest.formats import request_roles, table_roles, vendors, w3c
from topiclib.ingest.formats.aliases import plain
from topiclib.ingest.formats.records import Keys, Kind, Records, Roles
from topiclib.ingest.formats.request_roles import Sample
from topiclib.ingest.formats.targets import split_request, with_query

_REQUEST_LINE = re.compile("[A-Za-z]++ ")


def recognise(path: object, columns: Sequence[Keys], sample: Sample, settings: Settings) -> Roles:
    """`sample` may have nested keys that are no columns. Refuses what lacks a column that is needed."""
    asked = settings.input.columns
    everything = [*columns, *sample]
    roles = None if asked.text or asked.page else vendors.recognise(everything)
    if roles and not (roles.vendor == "Segment" and _is_other_table(roles, sample)):
        given = {
            role: request_roles.named(name, everything) for role, name in asked.model_dump().items() if name
        }
        roles = replace(
            roles, places={**roles.places, **{role: places for role, places in given.items() if places}}
        )
    else:
        roles = request_roles.recognise(sample, settings) if settings.pages.content_query else None
    roles = roles or table_roles.recognise(path, columns, sample, settings)
    if roles.kind is Kind.EVENTS:
        roles = replace(roles, places={**_stored_field_places(everything, settings), **roles.places})
    return with_filters(path, roles, everything, settings)


def _stored_field_places(columns: Sequence[Keys], settings: Settings) -> dict[str, tuple[Keys, ...]]:
    """Where a table of events has the stored log fields: as input.columns says, or else by their aliases."""
    by_alias = request_roles.usual(columns, settings)
    asked = settings.input.columns.model_dump()
    candidates = {
        name: request_roles.named(asked.get(name) or "", columns) or by_alias.get(name)
        for name in stored_columns()
    }
    return {name: places for name, places in candidates.items() if places}


def _is_other_table(roles: Roles, sample: Sample) -> bool:
    """Many tables have an anonymous id, and a type or an event of their own kinds."""
    has_own_columns = request_roles.http_roles(sample).keys() & {"method", "status"} or any(
        plain(keys[0]) in request_roles.COUNTS for keys in sample
    )
    is_segments = any(plain(keys[0]).startswith(("context", "receivedat", "messageid")) for keys in sample)
    return bool(has_own_columns) or not is_segments


def is_known(names: Sequence[str], settings: Settings) -> bool:
    """Whether these could be the header of an export or of a request log."""
    columns = [(name,) for name in names]
    return bool(vendors.recognise(columns)) or request_roles.is_complete(
        request_roles.usual(columns, settings)
    )


def with_filters(path: object, roles: Roles, columns: Sequence[Keys], settings: Settings) -> Roles:
    """Adds a field for each column of input.where. It takes the place of a vendor's own choice of events."""
    places = dict(roles.places)
    wanted = dict(roles.wanted)
    for name, values in settings.input.where.items():
        if not (found := request_roles.named(name, columns)):
            raise InputError(f"{path} has no column {name!r}, which input.where asks for")
        if found[0] in places.get("event", ()):
            wanted.pop("event", None)
        places[f"where {name}"] = found
        wanted[f"where {name}"] = "|".join(map(re.escape, values))
    return replace(roles, places=places, wanted=wanted)


def as_requests(records: Records, roles: Roles) -> Records:
    """Puts together what a log has in several values, and takes apart a whole request line."""
    if roles.kind is not Kind.LOG:
        return records
    fields = dict(records.fields)
    if roles.vendor == "CloudFront":
        for name in fields.keys() & {"target", "query", "agent", "forwarded", "cookies", *stored_columns()}:
            fields[name] = each(
                lambda cell, name=name: cell and w3c.as_logged(name, cell, True), fields[name]
            ).text()
    if "clock" in fields:
        fields["time"] = each(
            lambda date, clock: f"{date} {clock}".strip(), fields["time"], fields["clock"]
        ).text()
    request = each(
        _method_and_target, records["method"], fields["target"], fields.get("query", records["query"])
    )
    fields["method"], fields["target"] = (request.then(lambda pair, at=at: pair[at]).text() for at in (0, 1))  # type: ignore[misc]
    return replace(records, fields=fields)


def _method_and_target(method: str | None, target: str | None, query: str | None) -> tuple[str | None, str]:
    if target and _REQUEST_LINE.match(target):
        method_in_line, target = split_request(target)
        method = method or method_in_line
    return method, with_query(target or "", query)
