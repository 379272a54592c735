"""The settings and the key with which an ingest applies its rules."""

from typing import NamedTuple

from topiclib.core import settings
from topiclib.ingest.rules.users import NOBODY, Forgotten


class Options(NamedTuple):
    """All that the rules depend on. It reaches workers in a closure, so no Spark plan shows the key."""

    timezone: str
    views: settings.Views
    robots: settings.Robots
    users: settings.Users
    pages: settings.Pages
    text: settings.Text
    stop_words: frozenset[str]
    key: bytes  # of the pseudonyms and the hashes, or empty
    phrases: tuple[str, ...] = ()
    forgotten: Forgotten = NOBODY
