"""What reading tells the driver: the fate of lines, and what may call for another reading or a warning."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from topiclib.core.channels import Channel
from topiclib.core.placeholders import is_missing
from topiclib.core.referring_hosts import channel_of
from topiclib.core.time_units import DAY, MINUTE, SECOND
from topiclib.core.visits import VIEW_EVENTS
from topiclib.corpus.dates import day_of
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, DistinctResults, Text, keep_where, map_distinct
from topiclib.ingest.formats.records import Kind, Records, Roles
from topiclib.ingest.limits import VALUE_CHARACTERS
from topiclib.ingest.reasons import REASONS, REFUSED, REJECTED, Reason
from topiclib.ingest.rules import times
from topiclib.ingest.rules.base import RuleOutput
from topiclib.ingest.rules.users import KnownBy
from topiclib.ingest.tallies import EXAMPLES, Divisors, Examples, Spans, Sums, TopCounts

EXAMPLE_CHARACTERS = 300
MIN_HOST_SHARE = 0.01  # of a file's views. Anybody can ask a server for a host that is not its own

_TIME_UNITS = (DAY, MINUTE, SECOND, 1000, 1)
_HAS_SECONDS = r"\d:\d\d:\d\d|^[\d.]{9,}$"  # on a clock, or since 1970


class ReadTally(NamedTuple):
    """Each key is a tuple that starts with a source's position in the plan."""

    lines: Sums  # by (source, reason): the lines that have become no request
    examples: Examples  # by (source, reason): some of those lines
    requests: Sums  # by (source, day)
    table_rows: Sums  # by (source, a split's start), to number documents
    spans: Spans  # by (source,): the first and the last time of a view
    divisors: Divisors  # by (source,): the largest unit that divides all those times
    with_seconds: Sums  # by (source,): the records whose time is written with seconds
    dates: Examples  # by (source, the orders in which they can be read)
    findings: Sums  # by (source,)
    view_events: Sums  # by (source,): the records whose event has a usual name for a view
    visitors: TopCounts  # by (source, how they are known): views by name, and in all under ""
    with_agents: Sums  # by (source,): the records that have an agent
    parameters: TopCounts  # by (source,): views by a page and a pair of its query that is left out
    names: TopCounts  # by (source, "agent", "network" or "host"): views by its text

    @classmethod
    def empty(cls) -> ReadTally:
        return cls._make(tally_type() for tally_type in get_type_hints(cls).values())

    def precision(self, source: int) -> int:
        """The unit of a source's times. A few that have seconds can all be whole minutes by chance."""
        unit = self.divisors.get((source,), 0)
        return SECOND if unit == MINUTE and self.with_seconds[source,] else unit

    def requests_by_day(self) -> Counter[dt.date]:
        totals = Counter[dt.date]()
        for (_, day), n_rows in self.requests.items():
            totals[day_of(day)] += n_rows
        return totals

    def counts_of(self, trait: str) -> list[Counter[str]]:
        """For each source, its views by agent, network or host."""
        return [counts for (_, name), counts in self.names.items() if name == trait]

    def site_hosts(self) -> set[str]:
        """The hosts that the input says its pages were asked of."""
        return {
            host
            for counts in self.counts_of("host")
            for host, views in counts.items()
            if views >= MIN_HOST_SHARE * counts.total() and channel_of(host) is Channel.REFERRAL
        }

    def without(self, sources: Collection[int]) -> ReadTally:
        fields: list[Any] = []
        for tally in self:
            fields.append(type(tally)({key: value for key, value in tally.items() if key[0] not in sources}))
        return ReadTally(*fields)

    # The workers fill it in.

    def note_lines(self, source: int, records: Records, output: RuleOutput, is_dry_run: bool) -> None:
        """Accounts for the records that have become no request."""
        is_final = np.ones(len(output.reasons), bool)
        is_final[output.records[output.records >= 0]] = False
        for code in np.flatnonzero(np.bincount(output.reasons[is_final])):
            reason = REASONS[code]
            positions = np.flatnonzero(is_final & (output.reasons == code))
            self.lines.put((source, reason), int(records.lines[positions].sum()))
            if is_dry_run or reason in REJECTED | REFUSED:
                examples = {example_of(records, position) for position in positions[: 100 * EXAMPLES]}
                self.examples.put((source, reason), sorted(examples)[:EXAMPLES])

    def note_fields(self, source: int, records: Records, roles: Roles) -> None:
        time = records["time"]
        is_numeric = columns.match_regex(time, times.MAY_BE_NUMERIC) & (records.faults == 0)
        for text in filter(None, map_distinct(lambda text: text, keep_where(time, is_numeric)).values):
            if orders := times.possible_date_orders(text, pads_months_alone=roles.vendor == "Moodle"):
                self.dates.put((source, orders), [text[:VALUE_CHARACTERS]])
        has_seconds = columns.match_regex(time, _HAS_SECONDS) | np.asarray(records["second"].is_valid())
        self.with_seconds.put((source,), int(has_seconds.sum()))
        has_agent = map_distinct(lambda agent: not is_missing(agent), records["agent"]).numbers(bool)
        self.with_agents.put((source,), int(has_agent.sum()))
        self.view_events.put(
            (source,), int(columns.match_regex(records["event"], f"(?i)^{VIEW_EVENTS}$").sum())
        )

    def note_views(self, source: int, records: Records, output: RuleOutput, roles: Roles) -> None:
        is_view = output.reasons == Reason.VIEW.code
        if output.pages:
            by_pair = Counter[str]()
            for page, views in _views_by_value(output.pages, is_view):
                for pair in page.dropped_pairs:
                    by_pair[f"{page.name}?{pair}"] += views
            self.parameters.put((source,), by_pair)
        if output.visitors:
            by_name = {known_by: Counter[str]() for known_by in KnownBy}
            by_network = Counter[str]()
            for visitor, views in _views_by_value(output.visitors, is_view):
                for name in {"", visitor.display_name or ""}:
                    by_name[visitor.known_by][name] += views
                if visitor.network:
                    by_network[visitor.network] += views
            for known_by, names in by_name.items():
                self.visitors.put((source, known_by), names)
            self.names.put((source, "network"), by_network)
        if roles.kind is Kind.LOG:
            self.names.put((source, "agent"), _views_by_text(records["agent"], is_view))
        if output.site_hosts is not None:
            self.names.put((source, "host"), _views_by_text(output.site_hosts, is_view))

    def note_requests(self, source: int, rows: Batch) -> None:
        days, counts = np.unique(rows["day"], return_counts=True)
        for day, count in zip(days.tolist(), counts.tolist(), strict=True):
            self.requests.put((source, day), count)
        view_times = np.asarray(rows["time"])[np.asarray(rows["reason"]) == Reason.VIEW.code]
        if len(view_times):
            self.spans.put((source,), (int(view_times.min()), int(view_times.max())))
            self.divisors.put((source,), next(unit for unit in _TIME_UNITS if not (view_times % unit).any()))


def example_of(records: Records, position: int) -> str:
    """A record's line, or else the fields that tell most."""
    if raw := records.raw[position].as_py():
        return str(raw[: 4 * EXAMPLE_CHARACTERS].decode(errors="replace")[:EXAMPLE_CHARACTERS])
    names = (name for name in ("time", "user", "page", "text", "count") if name in records.fields)
    return " | ".join(filter(None, (records[name][position].as_py() for name in names)))[:EXAMPLE_CHARACTERS]


def _views_by_value(results: DistinctResults, is_view: np.ndarray) -> list[tuple[Any, int]]:
    views = np.bincount(results.indices[is_view], minlength=len(results.values)).tolist()
    return [(value, count) for value, count in zip(results.values, views, strict=True) if count]


def _views_by_text(column: Text, is_view: np.ndarray) -> Counter[str]:
    views = Counter[str]()
    for text, count in _views_by_value(map_distinct(lambda text: text, keep_where(column, is_view)), is_view):
        if text is not None:
            views[text] += count
    return views
