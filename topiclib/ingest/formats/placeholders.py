"""What systems write where a value is missing."""

from __future__ import annotations

_PLACEHOLDERS = frozenset(
    (*("", "-", '""', '"-"', "null", "(null)", "<null>", "\\n", "nil", "none", "(none)", "nan", "n/a", "#n/a", "<na>"),
     *("undefined", "(not set)", "unknown", "anonymous", "anon", "guest", "unauthenticated", "anonymoususer"))
)  # fmt: skip


def is_missing(text: str | None) -> bool:
    """R writes NA. In lower case, that could be somebody's name."""
    return text is None or text == "NA" or text.strip().lower() in _PLACEHOLDERS


def first_given(*texts: str | None) -> str | None:
    return next((text for text in texts if not is_missing(text)), texts[0])
