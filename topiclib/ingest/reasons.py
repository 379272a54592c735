"""What can become of a line. These words are stored in the `ingest` table, so they do not change."""

from collections.abc import Collection
from enum import StrEnum

import numpy as np

from topiclib.core import visits
from topiclib.ingest.limits import JSON_DEPTH, LOG_LINE_BYTES, NAME_CHARACTERS


class Reason(StrEnum):
    VIEW = "view"

    # Filtered: understood, and not a view.
    METHOD = "method"
    STATUS = "status"
    ASSET = "static asset"
    MACHINE_PAGE = "machine page"
    ONE_TIME_LINK = "one-time link"
    OTHER_HOST = "other or unknown host"
    PAGE_LEFT_OUT = "page left out by the settings"
    LISTED_ROBOT = "robot on the list"
    ROBOT_SIGNS = "robot by the signs in its agent"
    EXTINCT_BROWSER = "robot that poses as an extinct browser"
    NAMED_ROBOT = "robot named in the settings"
    ROBOTS_TXT = "robot that fetched robots.txt"
    CHANGING_AGENTS = "robot that keeps changing its agent"
    TOO_MANY_VIEWS = "robot with too many views in a day"
    PASSWORDS = "robot that guesses passwords"
    POLLING = "robot that polls at fixed times"
    PROBING = "robot that probes for secrets or software"
    AGENT_GROUP = "robot by the record of its agent"
    NETWORK_GROUP = "robot by the record of its network"
    REFERRER_GROUP = "robot by the record of its referrer"
    PACE = "robot by its pace, with no asset"
    NO_ASSETS = "robot that loads no asset, unlike the site's readers"
    PREFETCH = "prefetch"
    OTHER_EVENT = visits.OTHER_EVENT
    RANGE = "further range of a download"
    NO_USER = "no user"
    NO_WORDS = "no word left"
    ZERO_COUNT = "count of zero"
    EMPTY_LINE = "empty line"
    BETWEEN_ROWS = "empty line or line break in a field"
    UNFINISHED = "last line that is not finished yet"
    HEADER = "header or title"
    MESSAGE = "server message"
    FILE_LEFT_OUT = "file left out by the settings"
    REMOVED = "removed on request"
    FORGOTTEN = "user who was forgotten"
    TOO_OLD = "older than retention.days"
    REPEATED = "counted in another file"
    REPLACED = "replaced by a later export"
    COPY = "copy of another file"
    NO_DATA = "no data in the file"

    # Rejected: not understood.
    NOT_A_LOG_LINE = "not a log line"
    NOT_JSON = "not one JSON object"
    TOO_DEEP = f"JSON nested past the limit of {JSON_DEPTH} levels"
    LONG_LINE = f"log line past the limit of {LOG_LINE_BYTES >> 20} MiB"
    LONG_NAME = f"page or user past the limit of {NAME_CHARACTERS} characters"
    NESTED = "a list or an object in place of a value"
    BAD_TIME = "unreadable time"
    BAD_TARGET = "unreadable target"
    NO_PAGE = "no page"
    BAD_COUNT = "count is not a whole number of 0 or more"
    EXTRA_FIELDS = "more fields than the header"
    SHORT_ROW = "fewer fields than the header, which may have shifted"
    ROUNDED_ID = "id that a spreadsheet has rounded"

    # Never stored: the file is refused, because part of it would be misread.
    NOT_UTF8 = "text that is not UTF-8; save the file as UTF-8"
    AMBIGUOUS_COUNT = (
        "a count with thousands or with decimals, which cannot be told apart; write plain digits"
    )
    OPEN_QUOTE = "a quote that is never closed, and swallows the rows below"

    @property
    def outcome(self) -> str:
        if self is Reason.VIEW:
            return "kept"
        return "rejected" if self in REJECTED | REFUSED else "filtered"

    @property
    def code(self) -> int:
        """The number under which arrays hold the reason. That of a view is 0."""
        return _CODES[self]


REASONS = list(Reason)
_CODES = {reason: code for code, reason in enumerate(REASONS)}

REJECTED = {
    Reason.NOT_A_LOG_LINE,
    Reason.NOT_JSON,
    Reason.TOO_DEEP,
    Reason.LONG_LINE,
    Reason.LONG_NAME,
    Reason.NESTED,
    Reason.BAD_TIME,
    Reason.BAD_TARGET,
    Reason.NO_PAGE,
    Reason.BAD_COUNT,
    Reason.EXTRA_FIELDS,
    Reason.SHORT_ROW,
    Reason.ROUNDED_ID,
}
REFUSED = {Reason.NOT_UTF8, Reason.AMBIGUOUS_COUNT, Reason.OPEN_QUOTE}
# The verdicts that are learned from the site.
LEARNED = (Reason.AGENT_GROUP, Reason.NETWORK_GROUP, Reason.REFERRER_GROUP, Reason.PACE, Reason.NO_ASSETS)
OUTCOMES = ("kept", "filtered", "rejected")


def code_of(reason: Reason | None) -> int:
    """The code of a rule's answer, where None means that the rule has nothing against the line."""
    return _CODES[reason] if reason else 0


def assign_reasons(reasons: np.ndarray, update: np.ndarray, reason: Reason | None = None) -> None:
    """Assigns reason codes, in place, to the lines that have none yet. So the first reason wins.

    `update` holds the new codes, or, if a `reason` is given, is a mask of the lines that get it.
    """
    np.copyto(reasons, update * np.int8(reason.code) if reason else update, where=reasons == 0)


def is_among(codes: np.ndarray, reasons: Collection[Reason]) -> np.ndarray:
    return np.array([reason in reasons for reason in REASONS])[codes]
