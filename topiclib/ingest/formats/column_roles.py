"""Finds the roles among named values, whether those are the columns of a table or the keys of JSON."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter

from topiclib.core.errors import InputError
from topiclib.core.log_fields import stored_columns
from topiclib.core.placeholders import first_present, is_missing
from topiclib.core.settings import Settings
from topiclib.ingest.columns import map_distinct
from topiclib.ingest.formats import request_roles, table_roles, vendors, w3c
from topiclib.ingest.formats.aliases import normalize_name
from topiclib.ingest.formats.filters import Condition
from topiclib.ingest.formats.records import Keys, Kind, Records, Roles
from topiclib.ingest.formats.request_roles import Sample
from topiclib.ingest.formats.targets import split_request, with_query

_REQUEST_LINE = re.compile("[A-Za-z]++ ")


def recognise(path: object, columns: Sequence[Keys], sample: Sample, settings: Settings) -> Roles:
    """Assigns roles to columns: as a vendor's export, or else as an access log, or else as a plain table.

    `sample` may have nested keys that are no columns. A table that lacks a needed column is refused.
    """
    all_columns = [*columns, *sample]
    roles = _vendor_roles(all_columns, sample, settings)
    if roles is None and settings.pages.content_query:
        roles = request_roles.recognise(sample, settings)
    if roles is None:
        roles = table_roles.recognise(path, columns, sample, settings)
    if roles.kind is Kind.EVENTS:
        roles = replace(roles, paths={**_stored_field_paths(all_columns, settings), **roles.paths})
    return with_filters(path, roles, all_columns, settings)


def _vendor_roles(columns: Sequence[Keys], sample: Sample, settings: Settings) -> Roles | None:
    """The roles in a vendor's export, with those in input.columns taking precedence."""
    if settings.input.columns.text or settings.input.columns.page:
        return None
    roles = vendors.recognise(columns)
    if roles is None or (roles.vendor == "Segment" and not _is_segment_export(sample)):
        return None
    counts = [keys for keys in columns if normalize_name("".join(keys)) in request_roles.COUNTS]
    if counts and roles.vendor == "GA4":  # a flattened table may have been added up
        roles = replace(roles, paths={**roles.paths, "count": (counts[0],)})
    configured = request_roles.configured_paths(columns, settings)
    overrides = {role: paths for role, paths in configured.items() if paths}
    return replace(roles, paths={**roles.paths, **overrides})


def _stored_field_paths(columns: Sequence[Keys], settings: Settings) -> dict[str, tuple[Keys, ...]]:
    """Where a table of events has the stored log fields: as input.columns says, or else by their aliases."""
    by_alias = request_roles.paths_by_alias(columns, settings)
    configured = request_roles.configured_paths(columns, settings)
    candidates = {name: configured.get(name) or by_alias.get(name) for name in stored_columns()}
    return {name: paths for name, paths in candidates.items() if paths}


def _is_segment_export(sample: Sample) -> bool:
    """Checks for more of Segment's signs, since many other tables have an anonymous id too."""
    names = [normalize_name(keys[0]) for keys in sample]
    has_segment_columns = any(name.startswith(("context", "receivedat", "messageid")) for name in names)
    has_counts = any(name in request_roles.COUNTS for name in names)
    return has_segment_columns and not has_counts and not request_roles.has_method_or_status(sample)


def is_known_header(names: Sequence[str], settings: Settings) -> bool:
    """Whether these could be the header of an export or of a request log."""
    columns = [(name,) for name in names]
    log_fields = request_roles.paths_by_alias(columns, settings)
    return bool(vendors.recognise(columns)) or request_roles.is_complete(log_fields)


def with_filters(path: object, roles: Roles, columns: Sequence[Keys], settings: Settings) -> Roles:
    """Adds a field for each column of input.where. It takes the place of a vendor's own choice of events."""
    places = dict(roles.paths)
    filters = dict(roles.filters)
    for name, values in settings.input.where.items():
        paths = request_roles.find_column(name, columns)
        if not paths:
            raise InputError(f"{path} has no column {name!r}, which input.where asks for")
        if paths[0] in (*places.get("event", ()), *places.get("event_kind", ())):
            filters.pop("event", None)
            filters.pop("event_kind", None)
        places[f"where {name}"] = paths
        filters[f"where {name}"] = Condition.parse(name, values)
    return replace(roles, paths=places, filters=filters)


def as_requests(records: Records, roles: Roles) -> Records:
    """Brings a log's fields into standard form: one `time`, a `method`, and a `target` with its query."""
    if roles.kind is not Kind.LOG:
        return _with_whole_urls(records) if roles.vendor else records
    fields = dict(records.fields)
    if roles.vendor == "CloudFront":
        for name in fields.keys() & {"target", "query", "agent", "forwarded", "cookies", *stored_columns()}:
            fields[name] = map_distinct(partial(_unescape_cloudfront, name), fields[name]).text()
    if "clock" in fields:
        fields["time"] = map_distinct(
            lambda date, clock: f"{date} {clock}".strip(), fields["time"], fields["clock"]
        ).text()
    request = map_distinct(
        _method_and_target, records["method"], fields["target"], fields.get("query", records["query"])
    )
    fields["method"] = request.apply(itemgetter(0)).text()
    fields["target"] = request.apply(itemgetter(1)).text()
    return replace(records, fields=fields)


def _with_whole_urls(records: Records) -> Records:
    """Joins the pieces that an export has apart: a page and its query, and a referrer's host and path."""
    fields = dict(records.fields)
    if "query" in fields:
        fields["page"] = map_distinct(
            lambda page, query: page and with_query(page, query), fields["page"], fields["query"]
        ).text()
    if "referrer_path" in fields:
        fields["referrer"] = map_distinct(
            _referrer_url, records["referrer"], fields["referrer_path"], records["host"]
        ).text()
    return replace(records, fields=fields)


def _referrer_url(host: str | None, path: str | None, own_host: str | None) -> str | None:
    """A path without a host is one of the site's own."""
    if not (path or "").startswith("/"):
        return host
    host = first_present(host, own_host)
    return None if is_missing(host) else f"https://{host}{path}"


def _unescape_cloudfront(field_name: str, cell: str | None) -> str | None:
    return cell and w3c.as_logged(field_name, cell, escaped_twice=True)


def _method_and_target(method: str | None, target: str | None, query: str | None) -> tuple[str | None, str]:
    if target and _REQUEST_LINE.match(target):
        method_in_line, target = split_request(target)
        method = method or method_in_line
    return method, with_query(target or "", query)
