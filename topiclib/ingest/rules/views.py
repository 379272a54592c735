"""Which methods, statuses and counts make a view."""

import re
from decimal import Decimal, InvalidOperation

from topiclib.core import settings
from topiclib.ingest.limits import VALUE_CHARACTERS
from topiclib.ingest.reasons import Reason

MAX_VIEWS = 10**12  # in one row

_THOUSANDS_SPACE = re.compile(r"(?<=\d)[ '\u00a0\u202f\u2019](?=\d{3}\b)", re.ASCII)
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}(?:[.,]\d{3})++", re.ASCII)


def refusal(method: str | None, status: str | None, options: settings.Views) -> Reason | None:
    """Why the method or the status makes a request no view, or None. One that the input lacks passes."""
    if method is not None and method.upper() not in options.methods:
        return Reason.METHOD
    if status is not None and status not in options.statuses and f"{status[:1]}xx" not in options.statuses:
        return Reason.STATUS
    return None


def is_prefetch(purpose: str | None) -> bool:
    """Whether a header such as Sec-Purpose says that nobody has asked for the page yet."""
    return bool(re.match(r"(?i)prefetch|preview|prerender|1$", purpose or ""))


def count(text: str | None) -> int | Reason:
    """How many views a row stands for. Without a count, it is one."""
    if text is None:
        return 1
    text = _THOUSANDS_SPACE.sub("", text)
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        return Reason.AMBIGUOUS_COUNT
    try:
        number = Decimal(text.replace(",", ".") if len(text) <= VALUE_CHARACTERS and "_" not in text else "")
        if 0 <= number < MAX_VIEWS:
            number = round(number, 8)
            if number % 1 == 0:
                return int(number) or Reason.ZERO_COUNT
    except InvalidOperation:
        pass
    return Reason.BAD_COUNT
