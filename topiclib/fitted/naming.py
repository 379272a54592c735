"""A topic's label: what its pages share, if anything, and then the pages that set it apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.formatting import shortened
from topiclib.fitted.tables import distinction, largest

SEPARATOR = " · "
LABEL_PAGES = 3
LABEL_CHARACTERS = 50  # for each page
# A page matters in a topic if it has this probability, or this share of the top page's.
LEAST_PROBABILITY = 0.005
LEAST_OF_TOP = 0.05
EXAMINED = 40  # of a topic's distinctive pages, for what they share
LEAST_SHARING = 3  # pages
PATH_SHARE = 0.6  # of those pages' weight
WORD_SHARE = 0.2  # likewise
LEAST_LIFT = 1.5  # over the other topics' pages
LEADING = 5  # pages, of which one must have a word
MOST_WORDS = 2
GROUP = " pages"  # ends what the pages share

_SMALL_WORDS = "the and for with from your you how what why are set html htm php aspx www com index"
_PLAIN = frozenset(_SMALL_WORDS.split())


def placeholder(digits: str) -> str:
    """The name that an erased page has in place of its own, from 16 hexadecimal digits."""
    return f"(erased page {digits})"


def are_erased(pages: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Which of the pages are placeholders. No label, recommendation or similar page is one."""
    return np.array(
        pc.match_substring_regex(pages.cast(pa.string()), r"^\(erased page [0-9a-f]{16}\)$"), bool
    )


def labels(topics: np.ndarray, shares: np.ndarray, pages: pa.Table) -> pa.Table:
    """The table `labels`, from (pages, topics) probabilities."""
    matter = topics >= np.minimum(LEAST_PROBABILITY, LEAST_OF_TOP * topics.max(axis=0))
    return ranked_labels(np.where(matter, distinction(topics, shares), -np.inf), shares, pages)


def ranked_labels(scores: np.ndarray, shares: np.ndarray, pages: pa.Table) -> pa.Table:
    """The table `labels`. `scores` says how well each page stands for each topic, or is −∞ if it must not."""
    pages = pages.select(["page", "title"]).combine_chunks()
    is_erased = are_erased(pages["page"])
    leading = [_leading(np.where(is_erased, -np.inf, column), pages) for column in scores.T]
    sections = _shared(leading, _LeadingPage.sections, PATH_SHARE)
    words = _shared(leading, lambda page: set(page.words()) - _PLAIN, WORD_SHARE)
    names = list(map(_label, leading, sections, words))
    return pa.table({"topic": np.arange(len(names), dtype=np.int32), "label": names, "share": shares})


class _LeadingPage(NamedTuple):
    """One of the pages that set a topic apart."""

    name: str
    title: str | None
    weight: float

    @property
    def shown(self) -> str:
        return self.name if self.title is None else self.title

    def sections(self) -> list[str]:
        return _sections(self.name) if self.title is None else []

    def words(self) -> list[str]:
        """The words of its title, or else of its path. A bare id has none."""
        return _words(self.shown) if self.title is not None or "/" in self.name else []


def _leading(scores: np.ndarray, pages: pa.Table) -> list[_LeadingPage]:
    """A topic's pages with the highest scores, best first."""
    top = largest(scores.round(9), EXAMINED)
    top = top[np.isfinite(scores[top])]
    weights = np.sqrt(np.maximum(scores[top], 0))  # so that no single page decides what they share
    return [
        _LeadingPage(str(row["page"]), row["title"], weight)
        for row, weight in zip(pages.take(top).to_pylist(), weights, strict=True)
    ]


def _label(leading: list[_LeadingPage], shared_sections: list[str], shared_words: list[str]) -> str:
    parts = [shortened(page.shown, LABEL_CHARACTERS) for page in leading[:LABEL_PAGES]]
    texts = [page.words() for page in leading]
    unsaid = {word for text in texts[:LEADING] for word in text} - set(map(str.casefold, parts))
    if shared_sections:
        parts.insert(0, shortened(max(shared_sections, key=len), LABEL_CHARACTERS) + GROUP)
    elif words := [word for word in shared_words if word in unsaid][:MOST_WORDS]:
        parts.insert(0, " and ".join(f"“{phrase}”" for phrase in _as_phrase(words, texts)) + GROUP)
    return SEPARATOR.join(dict.fromkeys(parts))


def _shared(
    leading: list[list[_LeadingPage]], traits: Callable[[_LeadingPage], Iterable[str]], least: float
) -> list[list[str]]:
    """For each topic, the traits that so much of it has and the others have less of, the commonest first."""
    shares = []
    counts = []
    for pages in leading:
        shares.append(share := defaultdict[str, float](float))
        counts.append(count := Counter[str]())
        total = sum(page.weight for page in pages) + 1e-300
        for page in pages:
            for trait in set(traits(page)):
                share[trait] += page.weight / total
                count[trait] += 1
    in_all = Counter[str]()
    for share in shares:
        in_all.update(share)
    others = max(len(leading) - 1, 1)
    return [
        [
            trait
            for trait in sorted(share, key=lambda trait: (-round(share[trait], 6), trait))
            if count[trait] >= LEAST_SHARING
            and share[trait] >= max(least, LEAST_LIFT * (in_all[trait] - share[trait]) / others)
        ]
        for share, count in zip(shares, counts, strict=True)
    ]


def _sections(page: str) -> list[str]:
    """The folders that a path lies in, down to the first that is a number, such as a year."""
    folders = re.match(r"[^/?]*(?:/(?!\d+/)[^/?]+(?=/))*/?", page)
    ends = [found.end() for found in re.finditer("(?<=[^/])/", folders[0] if folders else "")]
    return [page[:end] for end in ends]


def _as_phrase(words: list[str], texts: list[list[str]]) -> list[str]:
    """Words that usually stand together, as in "hot water bottle", are kept so."""
    runs = Counter[str]()
    for text in texts:
        places = [text.index(word) for word in words if word in text]
        if len(places) == len(words) and max(places) - min(places) <= len(words):
            runs[" ".join(text[min(places) : max(places) + 1])] += 1
    return [run for run, count in runs.most_common(1) if count >= LEAST_SHARING] or words


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]{3,30}", text[:300].casefold())
