"""Makes requests of a batch of a table's rows, which are events or documents."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.formatting import shorten
from topiclib.core.time_units import DAY, SECOND
from topiclib.ingest import columns
from topiclib.ingest.columns import Text, keep_where, map_distinct
from topiclib.ingest.formats.records import Records, Roles
from topiclib.ingest.formats.tables import PADDING
from topiclib.ingest.reasons import Reason, assign_reasons
from topiclib.ingest.requests import Sign, make_requests
from topiclib.ingest.rules.base import RuleOutput, Rules, is_range, reason_codes
from topiclib.ingest.rules.origins import find_origins
from topiclib.ingest.rules.words import plain_text

MAX_EVENT_LENGTH = 100
OPENING_CHARACTERS = 160


def apply_to_events(
    rules: Rules,
    records: Records,
    reasons: np.ndarray,
    time: np.ndarray,
    roles: Roles,
    is_other_event: np.ndarray,
) -> RuleOutput:
    """Makes a row for each event. One that is no view needs neither a page nor a count."""
    as_urls = roles.has_urls or rules.options.pages.rules_for_tables
    visitor = map_distinct(
        partial(rules.table_user, is_name=roles.vendor == "Moodle"), _strip_padding(records["user"])
    )
    page = map_distinct(
        partial(rules.table_page, as_url=as_urls), _strip_padding(records["page"]), records["host"]
    )
    assign_reasons(reasons, reason_codes(visitor.field("refusal")))
    is_view_event = ~is_other_event
    assign_reasons(reasons, reason_codes(page.field("refusal")) * is_view_event)
    count = np.maximum(rules.counts(records, reasons, is_view_event), 1)
    day = time // DAY
    robot, _ = rules.robots(keep_where(records["agent"], reasons == 0), day)
    assign_reasons(reasons, robot)
    assign_reasons(reasons, rules.method_and_status_codes(records))
    exclusion = reason_codes(page.field("exclusion"))
    assign_reasons(reasons, exclusion * (is_view_event | (exclusion == Reason.OTHER_HOST.code)))
    positions = np.flatnonzero(reasons == 0)
    reasons[is_other_event & (records.faults == 0)] = Reason.OTHER_EVENT.code
    is_view = reasons == 0
    event = map_distinct(partial(_event, rules), records["event"])
    origins = find_origins(
        records, roles, records["page"], is_view, is_view, partial(rules.referring_page, roles)
    )
    user = visitor.field("user")
    name = page.field("name")
    line = columns.combine_hashes(
        user.apply(rules.hash).numbers(np.uint64), name.apply(rules.hash).numbers(np.uint64)
    )
    line += event.apply(rules.hash).numbers(np.uint64) * is_other_event
    former_line = columns.combine_hashes(
        visitor.apply(lambda who: rules.hash(who.former_user or who.user)).numbers(np.uint64),
        page.field("former_name").apply(rules.hash).numbers(np.uint64),
    )
    rows = make_requests(
        len(reasons),
        day=day,
        time=time,
        user=user.text(),
        page=keep_where(name.text(), exclusion == 0),
        title=keep_where(map_distinct(partial(_title, rules), records["title"]).text(), is_view),
        label=keep_where(map_distinct(_strip_spaces, records["label"]).text(), is_view),
        event=event.text(),
        **origins.columns,
        reason=reasons,
        line=columns.combine_hashes(line, time) | np.uint64(1),
        wrapped_line=columns.combine_hashes(former_line, time) | np.uint64(1),
        lines=records.lines,
        count=count,
        signs=is_range(records) * Sign.RANGE,
    )
    return RuleOutput(reasons, positions, rows.take(positions), visitor, site_hosts=origins.site_hosts)


def apply_to_text(
    rules: Rules, records: Records, reasons: np.ndarray, time: np.ndarray, has_authors: bool
) -> RuleOutput:
    """Makes a row for each distinct word of each record. The first of them accounts for the line."""
    visitor = map_distinct(rules.table_user, _strip_padding(records["user"]))
    if has_authors:
        assign_reasons(reasons, reason_codes(visitor.field("refusal")))
    tokenized = map_distinct(
        rules.words.tokenize_with_identity, keep_where(records["text"], reasons == 0), records["tokens"]
    )
    words = tokenized.apply(lambda pair: pair[0])
    assign_reasons(reasons, ~words.apply(bool).numbers(bool), Reason.NO_WORDS)
    count = rules.counts(records, reasons)
    user = visitor.field("user")
    line = tokenized.apply(lambda pair: rules.hash(" ".join(pair[1]))).numbers(np.uint64)
    author = visitor.apply(lambda who: rules.hash(who.user)).numbers(np.uint64)
    former_author = visitor.apply(lambda who: rules.hash(who.former_user or who.user)).numbers(np.uint64)
    former_line = columns.combine_hashes(columns.combine_hashes(line, former_author), time - time % SECOND)
    line = columns.combine_hashes(columns.combine_hashes(line, author), time - time % SECOND)

    documents = np.flatnonzero(reasons == 0)
    bags = [Counter(words.values[index]) for index in words.indices[documents]]
    positions = np.repeat(documents, list(map(len, bags)))
    is_first = np.diff(positions, prepend=-1) > 0
    openings = map_distinct(
        partial(_opening, rules), records["title"], keep_where(records["text"], reasons == 0)
    )
    rows = make_requests(
        len(positions),
        opening=keep_where(openings.text().take(positions), is_first),
        day=time[positions] // DAY,
        time=time[positions],
        user=user.text().take(positions),
        page=map_distinct(
            rules.pages.mask_emails, columns.text([word for bag in bags for word in bag])
        ).text(),
        label=map_distinct(_strip_spaces, records["label"]).text().take(positions),
        line=line[positions] | np.uint64(1),
        wrapped_line=former_line[positions] | np.uint64(1),
        lines=is_first,
        count=np.array([uses for bag in bags for uses in bag.values()], np.int64) * count[positions],
    )
    return RuleOutput(reasons, positions, rows)


def _event(rules: Rules, name: str | None) -> str | None:
    return rules.pages.mask_emails((_strip_spaces(name) or "")[:MAX_EVENT_LENGTH]) or None


def _title(rules: Rules, title: str | None) -> str | None:
    return rules.pages.mask_emails(_strip_spaces(title) or "") or None


def _opening(rules: Rules, title: str | None, text: str | None) -> str | None:
    """What a document is shown as: its title, or else its first words."""
    start = (_strip_spaces(title) or text or "")[: 10 * OPENING_CHARACTERS]
    return shorten(rules.pages.mask_emails(" ".join(plain_text(start).split())), OPENING_CHARACTERS) or None


def _strip_padding(names: Text) -> Text:
    """Trims names in every kind of table, as CSV must. The dictionary may then hold a value twice."""
    return pa.DictionaryArray.from_arrays(names.indices, pc.utf8_trim(names.dictionary, PADDING), safe=False)


def _strip_spaces(text: str | None) -> str | None:
    return (text or "").strip(" ") or None
