"""What the rules for logs, events and text share: a cache of each rule's results, and the keyed hash."""

from functools import lru_cache, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from xxhash import xxh3_64_intdigest

from topiclib.corpus.dates import day_number
from topiclib.ingest.columns import Batch, DistinctResults, Text, map_distinct
from topiclib.ingest.formats.records import Records, Roles
from topiclib.ingest.reasons import Reason, assign_reasons, code_of
from topiclib.ingest.rules import agents, browsers, pages, probes, times, views
from topiclib.ingest.rules.options import Options
from topiclib.ingest.rules.pages import PageRules
from topiclib.ingest.rules.users import UserRules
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
    site_hosts: Text | None = None  # the host that each view was asked of, if the input says


class Rules:
    """All the rules under one set of options, with a cache of each one's results."""

    def __init__(self, options: Options) -> None:
        cached = lru_cache(CACHE_SIZE)
        self.options = options
        self.seed = hash_seed(options.key)
        self.users = UserRules(options.users, options.key, options.forgotten, options.robots.allowed_networks)
        self.pages = PageRules(options.pages, options.views)
        self._agents = agents.AgentRules(options.robots)
        self.words = Tokenizer(options.text, options.stop_words, options.phrases)
        self._zone = ZoneInfo(options.timezone)
        self.time = cached(self._parse_time)
        self.browser = cached(browsers.browser_of)
        self.is_secret = cached(probes.is_secret)
        self.software = cached(probes.software_of)
        self.is_login = cached(pages.is_login)
        self.log_user = cached(self.users.from_log)
        self.table_user = cached(self.users.from_table)
        self.log_page = cached(self.pages.from_log)
        self.iis_page = cached(PageRules(options.pages, options.views, ignores_case=True).from_log)
        self.table_page = cached(self.pages.from_table)

    def method_and_status_codes(self, records: Records) -> np.ndarray:
        return reason_codes(
            map_distinct(
                partial(views.refusal, options=self.options.views), records["method"], records["status"]
            )
        )

    def robots(self, agent: Text, day: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's reason code by its agent, and whether the settings allow that agent."""
        distinct = map_distinct(lambda text: text, agent)
        verdicts = DistinctResults(self._agents.judge(distinct.values), distinct.indices)
        robot = reason_codes(verdicts.field("robot"))
        robot[(robot == Reason.EXTINCT_BROWSER.code) & (day < day_number(agents.EXTINCT_BY))] = 0
        return robot, verdicts.field("is_allowed").numbers(bool)

    def counts(
        self, records: Records, reasons: np.ndarray, is_needed: np.ndarray | bool = True
    ) -> np.ndarray:
        """Parses each record's count, and gives a reason to those whose count is zero or unreadable."""
        counts = map_distinct(views.count, records["count"])
        assign_reasons(
            reasons,
            reason_codes(counts.apply(lambda count: count if isinstance(count, Reason) else None))
            * is_needed,
        )
        return counts.apply(lambda count: 0 if isinstance(count, Reason) else count).numbers(np.int64)

    def referring_page(self, roles: Roles, target: str, host: str | None) -> pages.Page:
        options = self.options.pages
        log_page = self.iis_page if roles.ignores_case else self.log_page
        return log_page(target, host if options.hosts or options.keep_host else None)

    def hash(self, text: str | None) -> int:
        return keyed_hash(self.seed, text)

    def _parse_time(self, date_order: str, has_periods: bool, is_utc: bool, text: str | None) -> int:
        text = times.from_spreadsheet((text or "").strip("[] "))
        time = times.local_time(
            times.first_day(text) if has_periods else text, self._zone, date_order, is_utc
        )
        return NO_TIME if time is None else time


def hash_seed(key: bytes) -> int:
    return xxh3_64_intdigest(key)


def keyed_hash(seed: int, text: str | None) -> int:
    """A hash that cannot be tested against a guess without the key."""
    return xxh3_64_intdigest(text.encode(), seed) if text else 0


def reason_codes(reasons: DistinctResults) -> np.ndarray:
    return reasons.apply(code_of).numbers(np.int8)


def is_range(records: Records) -> np.ndarray:
    return map_distinct(lambda status: status == "206", records["status"]).numbers(bool)
