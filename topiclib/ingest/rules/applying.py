"""Applies the rules to a batch of records, each once for each distinct value, and makes requests of them."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from topiclib.core.time_units import SECOND
from topiclib.ingest.columns import map_distinct
from topiclib.ingest.formats import filters
from topiclib.ingest.formats.records import Kind, Records, Roles
from topiclib.ingest.reasons import Reason, assign_reasons
from topiclib.ingest.rules import for_logs, for_tables
from topiclib.ingest.rules.base import NO_TIME, RuleOutput, Rules
from topiclib.ingest.rules.options import Options
from topiclib.ingest.rules.stored_fields import with_stored_fields

EVENT_FILTERS = ("event", "event_kind")  # the fields that tell views from other events

rules_for: Callable[[Options], Rules] = lru_cache(1)(Rules)  # so a worker keeps its caches between tasks


def apply_rules(rules: Rules, records: Records, roles: Roles, date_order: str) -> RuleOutput:
    reasons = records.faults.copy()
    is_other_event = np.zeros(len(reasons), bool)  # such a row is kept, though it is no view
    for field, pattern in roles.filters.items():
        passes = map_distinct(partial(filters.passes, pattern), records[field]).numbers(bool)
        if field in EVENT_FILTERS and roles.kind is Kind.EVENTS:
            is_other_event |= ~passes
        else:
            assign_reasons(reasons, ~passes, Reason.OTHER_EVENT)

    parse_time = partial(rules.time, date_order, roles.has_periods, roles.is_utc)
    time = map_distinct(parse_time, records["time"]).numbers(np.int64)
    assign_reasons(reasons, time == NO_TIME, Reason.BAD_TIME)
    if "second" in records.fields:
        time += map_distinct(_seconds, records["second"]).numbers(np.int64)
    if roles.kind is Kind.LOG:
        applied = for_logs.apply(rules, records, reasons, time, roles)
    elif roles.kind is Kind.EVENTS:
        applied = for_tables.apply_to_events(rules, records, reasons, time, roles, is_other_event)
    else:
        applied = for_tables.apply_to_text(rules, records, reasons, time, "user" in roles.paths)
    rows = with_stored_fields(applied.rows, applied.records, records, applied.reasons, rules.options)
    return applied._replace(rows=rows)


def _seconds(text: str | None) -> int:
    """The combined format splits these off its times, so that far fewer are distinct."""
    return int(text) * SECOND if text and text.isdecimal() else 0
