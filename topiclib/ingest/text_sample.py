"""Finds a workspace's phrases in the first documents of its first files."""

import math
from collections.abc import Iterator

from topiclib.core.settings import Text
from topiclib.ingest import columns
from topiclib.ingest.formats.records import Findings, Kind
from topiclib.ingest.planning.plan import Entry, Plan
from topiclib.ingest.rules import phrases, words
from topiclib.ingest.sources.splits import Split

MAX_FILES = 300
MAX_CHARACTERS = 15_000_000


def learn_phrases(plan: Plan, options: Text) -> list[str]:
    entries = [entry for entry in plan.to_read.values() if entry.format.roles.kind is Kind.TEXT]
    if not (entries and options.phrases and options.separator == "none"):
        return []
    entries = entries[:: math.ceil(len(entries) / MAX_FILES)]
    tokenizer = words.Tokenizer(options, words.stop_words(options.stop_words))
    texts = (text for entry in entries for text in _first_texts(entry, MAX_CHARACTERS // len(entries)))
    return phrases.learn(map(tokenizer.runs, texts))


def _first_texts(entry: Entry, characters: int) -> Iterator[str]:
    """Yields a file's first texts, up to so many characters. Documents that come as tokens are skipped."""
    for records in entry.format.read(Split(0, entry.file, 0, entry.file.size), Findings()):
        texts = columns.to_list(records["text"])
        token_lists = columns.to_list(records["tokens"])
        for text, tokens in zip(texts, token_lists, strict=True):
            if text and tokens is None:
                yield text[:characters]
            characters -= len(text or tokens or "")
            if characters <= 0:
                return
