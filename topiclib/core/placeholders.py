"""What systems write where a value is missing."""

_NULLS = ("", "-", '""', '"-"', "null", "(null)", "<null>", "\\n", "nil", "none", "(none)", "undefined")
_NOT_AVAILABLE = ("nan", "n/a", "#n/a", "<na>", "(not set)", "$direct", "unknown")
_NOBODY = ("anonymous", "anon", "guest", "unauthenticated", "anonymoususer")
_PLACEHOLDERS = frozenset((*_NULLS, *_NOT_AVAILABLE, *_NOBODY))


def is_missing(text: str | None) -> bool:
    """Whether the text is a placeholder. R's NA counts only in capitals, since "Na" could be a name."""
    return text is None or text == "NA" or text.strip().lower() in _PLACEHOLDERS


def first_present(*texts: str | None) -> str | None:
    """The first text that is not a placeholder, or else the first of all."""
    return next((text for text in texts if not is_missing(text)), texts[0])
