"""Numbers and users' text, made fit to print."""

from collections.abc import Sequence

LISTED = 10


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Visitors choose what pages are called, so control characters must not reach a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most].rstrip(' ·')}…"


def some(texts: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    more = f", and {len(texts) - LISTED:,} more" if len(texts) > LISTED else ""
    return ", ".join(texts[:LISTED]) + more
