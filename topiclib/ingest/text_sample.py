"""Finds a workspace's phrases in the first documents of its first files."""

from collections.abc import Iterator
from itertools import islice

from topiclib.core.settings import Text
from topiclib.ingest import columns
from topiclib.ingest.formats.records import Findings, Kind
from topiclib.ingest.rules import phrases, words
from topiclib.ingest.sources.plan import Entry, Plan
from topiclib.ingest.sources.splits import Split

MOST_FILES = 300
MOST_CHARACTERS = 15_000_000


def phrases_of(plan: Plan, options: Text) -> list[str]:
    entries = [entry for entry in plan.to_read.values() if entry.format.roles.kind is Kind.TEXT]
    if not (entries and options.phrases and options.separator == "none"):
        return []
    entries = list(islice(entries, 0, None, -(-len(entries) // MOST_FILES)))
    tokenizer = words.Tokenizer(options, words.stop_words(options.stop_words))
    texts = (text for entry in entries for text in _first_texts(entry, MOST_CHARACTERS // len(entries)))
    return phrases.learn(map(tokenizer.runs, texts))


def _first_texts(entry: Entry, characters: int) -> Iterator[str]:
    """Those that come as the user's own tokens are passed over."""
    for records in entry.format.read(Split(0, entry.file, 0, entry.file.size), Findings()):
        for text, tokens in zip(
            *(columns.values_of(records[name]) for name in ("text", "tokens")), strict=True
        ):
            if text and tokens is None:
                yield text[:characters]
            if (characters := characters - len(text or tokens or "")) <= 0:
                return
