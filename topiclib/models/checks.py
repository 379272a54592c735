"""Refuses arguments that make no sense, and sizes that cannot be fitted."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeVar

from topiclib.corpus import Corpus
from topiclib.errors import InputError

MAX_TOPIC_PAGES = 100_000_000  # a pass sends this many float64 sums back from each block
MAX_TOPICS = 1_000  # kernels are compiled for a row of topics, in a time that grows with it

Word = TypeVar("Word", bound=str)


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}")
    return int(value)


def one_of(name: str, value: Word, choices: Sequence[str]) -> Word:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def check_corpus(corpus: Any) -> None:
    if not isinstance(corpus, Corpus):
        raise InputError(f"expected a Corpus, not {type(corpus).__name__}: use Corpus.from_frame")


def capacity(corpus: Corpus) -> int:
    size = corpus._readers._size
    return min(len(corpus._vocabulary.pages), size.documents - size.empty_documents)


def check_limits(corpus: Corpus, n_topics: int) -> None:
    """They need no pass over the corpus, so they can come first."""
    pages = len(corpus._vocabulary.pages)
    size = f"{n_topics:,} topics × {pages:,} pages"
    if MAX_TOPICS < n_topics <= pages:
        raise InputError(f"{n_topics:,} topics are past the limit of {MAX_TOPICS:,}")
    if n_topics <= pages and n_topics * pages > MAX_TOPIC_PAGES:
        raise InputError(
            f"{size} is past the limit of {MAX_TOPIC_PAGES:,} that can be broadcast and summed: ask for "
            f"{MAX_TOPIC_PAGES // pages:,} topics or fewer, or set vocabulary.max_pages="
            f"{MAX_TOPIC_PAGES // n_topics}"
        )


def check_capacity(corpus: Corpus, n_topics: int, sums: int) -> None:
    pages = len(corpus._vocabulary.pages)
    if n_topics > (most := capacity(corpus)):
        advice = ", or lower vocabulary.min_users to keep more pages" if corpus._pruned_views else ""
        raise InputError(
            f"{n_topics:,} topics are more than the data can hold, which is its number of "
            f"{'pages' if most == pages else 'user-days'}: ask for {most:,} or fewer{advice}"
        )
    corpus._blocks().check_room(8 * sums * n_topics * pages, f"{n_topics:,} topics × {pages:,} pages")
