"""Numbers and users' text, made fit to print."""

from collections.abc import Sequence

MAX_LISTED = 10


def pluralize(number: int, noun: str) -> str:
    """A number with its noun, as in "1 page" or "1,200 pages" in a message."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    """In whole points from 10% on, and with a tenth below."""
    return f"{share:.0%}" if share >= 0.0995 else f"{share:.1%}"


def printable(text: str) -> str:
    """Escapes control characters, which a visitor can put in a page's name, for a terminal's sake."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def shorten(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[:max_length].rstrip(' ·')}…"


def list_first_few(texts: Sequence[str]) -> str:
    """Lists the first few texts, and says how many more there are."""
    more = f", and {len(texts) - MAX_LISTED:,} more" if len(texts) > MAX_LISTED else ""
    return ", ".join(texts[:MAX_LISTED]) + more
