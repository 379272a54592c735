"""Applies the rules to a batch of records, each once for each distinct value, and makes requests of them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import repeat
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from topiclib.core.time_units import DAY, SECOND
from topiclib.corpus.dates import day_number
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, DistinctResults, Text, keep_where, map_distinct
from topiclib.ingest.formats.records import Kind, Records, Roles
from topiclib.ingest.formats.tables import PADDING
from topiclib.ingest.reasons import REJECTED, Reason, assign_reasons, code_of, is_among
from topiclib.ingest.requests import Sign, has_sign, make_requests
from topiclib.ingest.rules import agents, pages, times, views
from topiclib.ingest.rules.options import Options
from topiclib.ingest.rules.pages import PageRules
from topiclib.ingest.rules.stored_fields import with_stored_fields
from topiclib.ingest.rules.users import KnownBy, UserRules
from topiclib.ingest.rules.words import Tokenizer

CACHE_SIZE = 150_000  # results of each rule
NO_TIME = np.iinfo(np.int64).min


class RuleOutput(NamedTuple):
    """What the rules made of a batch of records."""

    reasons: np.ndarray  # each record's reason code, as far as a record can be judged alone
    records: np.ndarray  # the position of each row's record, or -1 if it has none
    rows: Batch  # requests. The reason of a record that has no row here is final
    visitors: DistinctResults | None = None  # each record's `Visitor`
    pages: DistinctResults | None = None  # each record's `Page`, in a log


class Rules:
    """All the rules under one set of options, with a cache of each one's results."""

    def __init__(self, options: Options) -> None:
        cached = lru_cache(CACHE_SIZE)
        self._options = options
        self._seed = xxh3_64_intdigest(options.key)
        self._users = UserRules(options.users, options.key, options.forgotten)
        self._pages = PageRules(options.pages, options.views)
        self._agents = agents.AgentRules(options.robots)
        self._words = Tokenizer(options.text, options.stop_words, options.phrases)
        self._zone = ZoneInfo(options.timezone)
        self._time = cached(self._parse_time)
        self._is_login = cached(pages.is_login)
        self._log_user = cached(self._users.from_log)
        self._table_user = cached(self._users.from_table)
        self._log_page = cached(self._pages.from_log)
        self._iis_page = cached(PageRules(options.pages, options.views, ignores_case=True).from_log)
        self._table_page = cached(self._pages.from_table)

    def apply(self, records: Records, roles: Roles, date_order: str) -> RuleOutput:
        reasons = records.faults.copy()
        for field, pattern in roles.filters.items():
            passes = map_distinct(partial(_passes_filter, pattern), records[field]).numbers(bool)
            assign_reasons(reasons, ~passes, Reason.OTHER_EVENT)

        parse_time = partial(self._time, date_order, roles.has_periods, roles.is_utc)
        time = map_distinct(parse_time, records["time"]).numbers(np.int64)
        assign_reasons(reasons, time == NO_TIME, Reason.BAD_TIME)
        if roles.kind is Kind.LOG:
            applied = self._apply_to_log(records, reasons, time, roles)
        elif roles.kind is Kind.EVENTS:
            applied = self._apply_to_events(records, reasons, time, roles)
        else:
            applied = self._apply_to_text(records, reasons, time, "user" in roles.paths)
        rows = with_stored_fields(applied.rows, applied.records, records, applied.reasons, self._options)
        return applied._replace(rows=rows)

    def _apply_to_log(
        self, records: Records, reasons: np.ndarray, time: np.ndarray, roles: Roles
    ) -> RuleOutput:
        """Makes a row for each view, and for each other line that the rules on an address's day need."""
        options = self._options
        day = time // DAY
        is_parsed = reasons == 0
        assign_reasons(reasons, self._method_and_status_codes(records))
        log_page = self._iis_page if roles.ignores_case else self._log_page
        page = map_distinct(log_page, keep_where(records["target"], reasons == 0), records["host"])
        assign_reasons(reasons, _reason_codes(page.field("refusal")))
        is_asset = reasons == Reason.ASSET.code
        is_robots_txt = is_parsed & map_distinct(pages.is_robots_txt, records["target"]).numbers(bool)
        is_post = is_parsed & map_distinct(lambda method: method == "POST", records["method"]).numbers(bool)
        is_login = map_distinct(self._is_login, keep_where(records["target"], is_post)).numbers(bool)
        is_evidence = is_asset | is_robots_txt | is_login  # no view, but it shows how its address behaves
        assign_reasons(
            reasons, map_distinct(views.is_prefetch, records["purpose"]).numbers(bool), Reason.PREFETCH
        )
        visitor = self._visitors(records, (reasons == 0) | is_evidence)
        assign_reasons(reasons, _reason_codes(visitor.field("refusal")))

        is_page_request = reasons == 0
        agent = keep_where(records["agent"], is_page_request | is_robots_txt)
        robot, is_allowed = self._robots(agent, day)
        exclusion = _reason_codes(page.field("exclusion"))
        assign_reasons(exclusion, visitor.apply(lambda who: who.user is None).numbers(bool), Reason.NO_USER)
        assign_reasons(reasons, robot)
        assign_reasons(reasons, exclusion)
        is_view = reasons == 0

        by_address = visitor.apply(lambda who: who.known_by is KnownBy.ADDRESS).numbers(bool)
        by_id = visitor.apply(lambda who: who.known_by is KnownBy.ID).numbers(bool)
        is_content = is_page_request & (exclusion == 0)
        signs = {
            Sign.ASSET: is_asset,
            Sign.ROBOTS_TXT: is_robots_txt,
            Sign.PUBLIC: visitor.field("is_public").numbers(bool),
            Sign.PASSWORD: is_login,
            Sign.RANGE: is_page_request & _is_range(records),
        }
        needs_line_hash = (is_content & (by_address | is_view)) | (is_login & by_address)
        wrapped_line = map_distinct(self._hash, keep_where(records["wrapped"], needs_line_hash)).numbers(
            np.uint64
        )
        target = page.field("target").apply(self._hash).numbers(np.uint64)
        is_judged_by_behaviour = by_address & ~is_allowed & options.robots.by_behaviour
        rows = make_requests(
            len(reasons),
            day=day,
            user=visitor.field("user").text(),
            address=visitor.field("address").text(),
            page=keep_where(page.field("name").text(), is_view),
            line=self._line_hashes(records.raw, needs_line_hash),
            wrapped_line=wrapped_line | np.uint64(1),
            time=time * is_view,
            agent=map_distinct(self._hash, agent).numbers(np.uint64),
            target=np.where(is_robots_txt, np.uint64(1), target),
            signs=np.sum([mask * sign.value for sign, mask in signs.items()], axis=0),
            reason=reasons,
            most_views=is_judged_by_behaviour * options.robots.max_daily_views,
            lines=records.lines,
            count=map_distinct(lambda count: int(count or 1), records["count"]).numbers(np.int64),
        )
        shows_behaviour = (is_page_request | is_evidence) & ~is_among(reasons, REJECTED)
        positions = np.flatnonzero((shows_behaviour & by_address) | is_view)
        if not by_id.any():
            return RuleOutput(reasons, positions, rows.take(positions), visitor, page)
        with_id = np.flatnonzero(shows_behaviour & by_id)
        address_rows = _address_rows(rows.take(with_id))
        rows = columns.with_columns(rows, address=keep_where(rows["address"], by_address)).take(positions)
        if len(rows) or len(with_id):
            rows = columns.concat_rows([rows, *address_rows])
        positions = np.append(positions, np.full(len(rows) - len(positions), -1))
        return RuleOutput(reasons, positions, rows, visitor, page)

    def _apply_to_events(
        self, records: Records, reasons: np.ndarray, time: np.ndarray, roles: Roles
    ) -> RuleOutput:
        """Makes a row for each event that is a view."""
        as_urls = roles.has_urls or self._options.pages.rules_for_tables
        visitor = map_distinct(
            partial(self._table_user, is_name=roles.vendor == "Moodle"), _strip_padding(records["user"])
        )
        page = map_distinct(
            partial(self._table_page, as_url=as_urls), _strip_padding(records["page"]), records["host"]
        )
        assign_reasons(reasons, _reason_codes(visitor.field("refusal")))
        assign_reasons(reasons, _reason_codes(page.field("refusal")))
        count = self._counts(records, reasons)
        day = time // DAY
        robot, _ = self._robots(keep_where(records["agent"], reasons == 0), day)
        assign_reasons(reasons, robot)
        assign_reasons(reasons, self._method_and_status_codes(records))
        assign_reasons(reasons, _reason_codes(page.field("exclusion")))
        user = visitor.field("user")
        name = page.field("name")
        line = columns.combine_hashes(
            user.apply(self._hash).numbers(np.uint64), name.apply(self._hash).numbers(np.uint64)
        )
        former_line = columns.combine_hashes(
            visitor.apply(lambda who: self._hash(who.former_user or who.user)).numbers(np.uint64),
            page.field("former_name").apply(self._hash).numbers(np.uint64),
        )
        rows = make_requests(
            len(reasons),
            day=day,
            time=time,
            user=user.text(),
            page=name.text(),
            title=map_distinct(self._title, records["title"]).text(),
            label=map_distinct(_strip_spaces, records["label"]).text(),
            line=columns.combine_hashes(line, time) | np.uint64(1),
            wrapped_line=columns.combine_hashes(former_line, time) | np.uint64(1),
            lines=records.lines,
            count=count,
            signs=_is_range(records) * Sign.RANGE,
        )
        positions = np.flatnonzero(reasons == 0)
        return RuleOutput(reasons, positions, rows.take(positions), visitor)

    def _apply_to_text(
        self, records: Records, reasons: np.ndarray, time: np.ndarray, has_authors: bool
    ) -> RuleOutput:
        """Makes a row for each distinct word of each record. The first of them accounts for the line."""
        visitor = map_distinct(self._table_user, _strip_padding(records["user"]))
        if has_authors:
            assign_reasons(reasons, _reason_codes(visitor.field("refusal")))
        tokenized = map_distinct(
            self._words.tokenize_with_identity, keep_where(records["text"], reasons == 0), records["tokens"]
        )
        words = tokenized.apply(lambda pair: pair[0])
        assign_reasons(reasons, ~words.apply(bool).numbers(bool), Reason.NO_WORDS)
        count = self._counts(records, reasons)
        user = visitor.field("user")
        line = tokenized.apply(lambda pair: self._hash(" ".join(pair[1]))).numbers(np.uint64)
        author = visitor.apply(lambda who: self._hash(who.user)).numbers(np.uint64)
        former_author = visitor.apply(lambda who: self._hash(who.former_user or who.user)).numbers(np.uint64)
        former_line = columns.combine_hashes(
            columns.combine_hashes(line, former_author), time - time % SECOND
        )
        line = columns.combine_hashes(columns.combine_hashes(line, author), time - time % SECOND)

        documents = np.flatnonzero(reasons == 0)
        bags = [Counter(words.values[index]) for index in words.indices[documents]]
        positions = np.repeat(documents, list(map(len, bags)))
        rows = make_requests(
            len(positions),
            day=time[positions] // DAY,
            time=time[positions],
            user=user.text().take(positions),
            page=map_distinct(
                self._pages.mask_emails, columns.text([word for bag in bags for word in bag])
            ).text(),
            label=map_distinct(_strip_spaces, records["label"]).text().take(positions),
            line=line[positions] | np.uint64(1),
            wrapped_line=former_line[positions] | np.uint64(1),
            lines=np.diff(positions, prepend=-1) > 0,
            count=np.array([uses for bag in bags for uses in bag.values()], np.int64) * count[positions],
        )
        return RuleOutput(reasons, positions, rows)

    def _parse_time(self, date_order: str, has_periods: bool, is_utc: bool, text: str | None) -> int:
        text = times.from_spreadsheet((text or "").strip("[] "))
        time = times.local_time(
            times.first_day(text) if has_periods else text, self._zone, date_order, is_utc
        )
        return NO_TIME if time is None else time

    def _method_and_status_codes(self, records: Records) -> np.ndarray:
        return _reason_codes(
            map_distinct(
                partial(views.refusal, options=self._options.views), records["method"], records["status"]
            )
        )

    def _visitors(self, records: Records, is_needed: np.ndarray) -> DistinctResults:
        """Identifies the visitor of each record for which one is needed."""
        options = self._options.users
        nulls = columns.constant(None, len(is_needed))
        cookie = (
            map_distinct(self._users.cookie, keep_where(records["cookies"], is_needed)).text()
            if options.cookie
            else nulls
        )
        agent = records["agent"] if options.with_agent else nulls
        fields = (
            *(records[name] for name in ("client", "forwarded", "name", "id")),
            cookie,
            records["anonymous"],
            agent,
        )
        return map_distinct(self._log_user, *(keep_where(field, is_needed) for field in fields))

    def _robots(self, agent: Text, day: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's reason code by its agent, and whether the settings allow that agent."""
        distinct = map_distinct(lambda text: text, agent)
        verdicts = DistinctResults(self._agents.judge(distinct.values), distinct.indices)
        robot = _reason_codes(verdicts.field("robot"))
        robot[(robot == Reason.EXTINCT_BROWSER.code) & (day < day_number(agents.EXTINCT_BY))] = 0
        return robot, verdicts.field("is_allowed").numbers(bool)

    def _counts(self, records: Records, reasons: np.ndarray) -> np.ndarray:
        """Parses each record's count, and gives a reason to those whose count is zero or unreadable."""
        counts = map_distinct(views.count, records["count"])
        assign_reasons(
            reasons, _reason_codes(counts.apply(lambda count: count if isinstance(count, Reason) else None))
        )
        return counts.apply(lambda count: 0 if isinstance(count, Reason) else count).numbers(np.int64)

    def _title(self, title: str | None) -> str | None:
        return self._pages.mask_emails(_strip_spaces(title) or "") or None

    def _hash(self, text: str | None) -> int:
        """A keyed hash, so that what is stored cannot be tested against a guess."""
        return xxh3_64_intdigest(text.encode(), self._seed) if text else 0

    def _line_hashes(self, raw: np.ndarray, is_needed: np.ndarray) -> np.ndarray:
        """Hashes the lines that need it. A hash is odd, so 0 marks a line without one."""
        hashes = np.zeros(len(raw), np.uint64)
        hashed: Iterable[int] = map(xxh3_64_intdigest, raw[is_needed], repeat(self._seed))
        hashes[is_needed] = np.fromiter(hashed, np.uint64) | np.uint64(1)
        return hashes


rules_for: Callable[[Options], Rules] = lru_cache(1)(Rules)  # so a worker keeps its caches between tasks


def _address_rows(rows: Batch) -> list[Batch]:
    """Rows that credit an address with what its users with ids did, for the rules on robots.

    Agents and targets go in separate rows, so that no row links them. A fetch of robots.txt keeps both.
    """
    rows = rows.filter(rows["address"].is_valid())
    is_robots_txt = has_sign(rows, Sign.ROBOTS_TXT)
    common = {name: rows[name] for name in ("day", "address", "signs")}
    common |= {"user": rows["address"], "reason": np.full(len(rows), Reason.NO_USER.code)}
    agent = np.asarray(rows["agent"])
    target = np.asarray(rows["target"])
    return [
        make_requests(len(rows), **common, agent=agent, target=target * is_robots_txt),
        make_requests(len(rows), **common, agent=agent * is_robots_txt, target=target),
    ]


def _reason_codes(reasons: DistinctResults) -> np.ndarray:
    return reasons.apply(code_of).numbers(np.int8)


def _passes_filter(pattern: str, value: str | None) -> bool:
    return bool(re.fullmatch(pattern, value or "", re.IGNORECASE))


def _is_range(records: Records) -> np.ndarray:
    return map_distinct(lambda status: status == "206", records["status"]).numbers(bool)


def _strip_padding(names: Text) -> Text:
    """Trims names in every kind of table, as CSV must. The dictionary may then hold a value twice."""
    return pa.DictionaryArray.from_arrays(names.indices, pc.utf8_trim(names.dictionary, PADDING), safe=False)


def _strip_spaces(text: str | None) -> str | None:
    return (text or "").strip(" ") or None
