"""A topic's name, of up to four words: a phrase that only its pages share, or else its chief pages."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from topiclib.core.formatting import shorten

MAX_WORDS = 4
MAX_PHRASE_WORDS = 3
MAX_WORD_CHARACTERS = 30
MIN_COVERAGE = 0.12  # of a topic's weight, for a phrase to name it
ENOUGH_COVERAGE = 0.6  # for it to need no second
LONGER_PHRASE_SHARE = 0.55  # of a phrase's pages, which a longer one must have to take its place
SECOND_PHRASE_SHARE = 0.4  # of the first's score
MIN_DISTINCTION = 0.35  # the share of a second phrase's coverage in all topics that must be this one's
CHIEF_PAGES = 3
ASSORTED_SHARE = 0.3
SITE_WORD_COVERAGE = 0.2
SITE_WORD_TOPICS = 0.6  # the share of the topics in which a word of the whole site has that coverage
MIN_TOPICS_OF_SITE_WORD = 4

_WORD = re.compile(r"[^\W_](?:[\w'’+#-]*[\w+#])?")
_CLAUSE_END = re.compile(r"[,;:!?()\[\]|]|\.\s|\s[&/–—-]\s")
_WEAK_WORD_TEXT = """
    a about after all an and are as at be best by can do does for from get has have how i in into is it its
    more my new no not of on or our that the this to us use using vs was we what when which who why will with
    without you your der die das und mit für von le la les et de des du pour el los las y para con il di e
    article articles blog category en guide html htm index item node notes note page pages part php post posts
    product products quick tag tags www set pack large small medium assorted design
    black blue brown green grey gray ivory navy orange pink purple red white yellow
"""
_WEAK_WORDS = frozenset(_WEAK_WORD_TEXT.split())
_LINKING_WORDS = ("of", "and", "the", "for", "in")
_ABBREVIATION = re.compile(r"[b-df-hj-np-tv-xz]{2,4}|api|aws|ai|ui|ux|xd|usb|seo|ios")

Phrase = tuple[str, ...]  # words, without their case or a plural's s


class Page(NamedTuple):
    """One of the pages that stand for a topic."""

    name: str
    heading: str  # empty, if it has only an id
    category: str  # from a catalogue, or else the folders of its path
    weight: float
    site_words: frozenset[str] = frozenset()


def short_names(topics: Sequence[Sequence[Page]], reserved: Sequence[str] = ()) -> list[str]:
    """A different name for each topic, whose pages come best first. Earlier topics choose first."""
    spellings = _Spellings(topics)
    topics = _without_site_words(topics)
    coverages = [_coverage(pages) for pages in topics]
    everywhere = Counter[Phrase]()
    for coverage in coverages:
        everywhere.update(coverage)
    taken = {_identity(name) for name in reserved}
    names = []
    for pages, coverage in zip(topics, coverages, strict=True):
        candidates = _candidates(pages, coverage, everywhere, spellings)
        name = next(name for name in candidates if _identity(name) not in taken)
        taken.add(_identity(name))
        names.append(name)
    return names


def _without_site_words(topics: Sequence[Sequence[Page]]) -> list[list[Page]]:
    """Marks the words that are common in most topics, such as the site's own brand. They name none."""
    n_topics = Counter(
        phrase[0]
        for pages in topics
        for phrase, share in _coverage(pages).items()
        if len(phrase) == 1 and share >= SITE_WORD_COVERAGE
    )
    least = max(MIN_TOPICS_OF_SITE_WORD, SITE_WORD_TOPICS * len(topics))
    site_words = frozenset(word for word, n in n_topics.items() if n >= least)
    return [[page._replace(site_words=site_words) for page in pages] for pages in topics]


def words_of(text: str) -> Phrase:
    return tuple(map(_key, _WORD.findall(text)))


def _identity(name: str) -> Phrase:
    """Names are alike if they have the same words."""
    return tuple(sorted(words_of(name)))


def _key(word: str) -> str:
    return re.sub(r"(?<=\w{3})['’]?s$", "", word.casefold())


def _candidates(
    pages: Sequence[Page], coverage: dict[Phrase, float], everywhere: Counter[Phrase], spellings: _Spellings
) -> Iterator[str]:
    """A topic's possible names, the best first, without end."""
    distinction = {phrase: share / everywhere[phrase] for phrase, share in coverage.items()}
    scores = {phrase: share * distinction[phrase] for phrase, share in coverage.items()}
    for phrase in _best_first(scores)[:CHIEF_PAGES]:
        if coverage[phrase] < MIN_COVERAGE:
            break
        first = _lengthened(phrase, coverage, MAX_PHRASE_WORDS)
        second = _second_phrase(pages, phrase, first, scores[phrase], distinction)
        if second and coverage[phrase] < ENOUGH_COVERAGE:
            yield f"{spellings.of(first)} & {spellings.of(second)}"
        yield spellings.of(first)
    chief = _chief_names(pages)
    is_assorted = _is_assorted(pages)
    for start in range(len(chief)):
        if is_assorted and len(chief[start].split()) < MAX_WORDS:
            yield _joined(chief[start:], MAX_WORDS - 1) + " etc."
        else:
            yield _joined(chief[start:], MAX_WORDS)
    stem = " ".join(chief[0].split()[: MAX_WORDS - 1]) if chief else "Topic"
    yield from (f"{stem} {number}" for number in count(2 if chief else 1))


def _is_assorted(pages: Sequence[Page]) -> bool:
    """Whether the chief pages are a small part of it, so that their titles alone would mislead."""
    weights = [page.weight for page in pages]
    return bool(pages and pages[0].heading) and sum(weights[:CHIEF_PAGES]) < ASSORTED_SHARE * sum(weights)


def _chief_names(pages: Sequence[Page]) -> list[str]:
    """The names of the first pages, without one that adds no word. In a text, a phrase goes first."""
    pages = pages[: 2 * CHIEF_PAGES]
    phrases = [page for page in pages if not page.heading and " " in page.name]
    names = []
    words = set[str]()
    for name in filter(None, map(_page_name, [*phrases[:1], *pages])):
        if not words or not words.issuperset(words_of(name)):
            names.append(name)
            words.update(words_of(name))
    return names[:CHIEF_PAGES]


def _second_phrase(
    pages: Sequence[Page], core: Phrase, first: Phrase, score: float, distinction: dict[Phrase, float]
) -> Phrase | None:
    """The best phrase of the pages that lack the first's `core`, if it has room and says nearly as much."""
    room = MAX_WORDS - len(first) - 1
    others = _coverage(
        [page for page in pages if core not in _phrases(page)], sum(page.weight for page in pages)
    )
    scores = {
        phrase: share * distinction[phrase]
        for phrase, share in others.items()
        if len(phrase) <= room and set(phrase).isdisjoint(first) and distinction[phrase] >= MIN_DISTINCTION
    }
    best = _best_first(scores)[:1]
    if not best or scores[best[0]] < SECOND_PHRASE_SHARE * score:
        return None
    whole = _lengthened(best[0], others, MAX_PHRASE_WORDS)
    return whole if len(whole) <= room else best[0]


def _lengthened(phrase: Phrase, coverage: dict[Phrase, float], max_words: int) -> Phrase:
    """The longest phrase that it is usually a part of, as "hot water bottle" for "bottle"."""
    longer = [
        other
        for other, share in coverage.items()
        if len(other) <= max_words
        and set(phrase) <= set(other)
        and share >= LONGER_PHRASE_SHARE * coverage[phrase]
    ]
    return max(longer, key=lambda other: (len(other), round(coverage[other], 6), other))


def _best_first(scores: dict[Phrase, float]) -> list[Phrase]:
    return sorted(scores, key=lambda phrase: (-round(scores[phrase], 6), len(phrase), phrase))


def _coverage(pages: Sequence[Page], total: float | None = None) -> dict[Phrase, float]:
    """For each phrase that two of the pages have, their share of the `total` weight."""
    total = total or sum(page.weight for page in pages)
    shares = defaultdict[Phrase, float](float)
    n_pages = Counter[Phrase]()
    for page in pages:
        for phrase in _phrases(page):
            shares[phrase] += page.weight / total
            n_pages[phrase] += 1
    return {phrase: share for phrase, share in shares.items() if n_pages[phrase] > 1}


def _phrases(page: Page) -> set[Phrase]:
    return {tuple(map(_key, run)) for run in _runs(page)}


def _runs(page: Page) -> Iterator[list[str]]:
    """The runs of words in a page's heading and category that could be a name."""
    for clause in _CLAUSE_END.split(f"{_unshouted(page.heading)}, {_unshouted(page.category)}"):
        words = _WORD.findall(clause)
        is_strong = [_is_strong(word) and _key(word) not in page.site_words for word in words]
        may_be_inside = [_is_strong(word) or word.casefold() in _LINKING_WORDS for word in words]
        for start in range(len(words)):
            for end in range(start + 1, min(start + MAX_PHRASE_WORDS, len(words)) + 1):
                if is_strong[start] and is_strong[end - 1] and all(may_be_inside[start:end]):
                    yield words[start:end]


def _is_strong(word: str) -> bool:
    is_word = 1 < len(word) <= MAX_WORD_CHARACTERS and not word[0].isdigit()
    return is_word and word.casefold() not in _WEAK_WORDS


def _page_name(page: Page) -> str:
    """The start of a page's heading, or else its id."""
    words = _WORD.findall(_CLAUSE_END.split(_unshouted(page.heading))[0])
    if not any(map(_is_strong, words)):
        return " ".join(shorten(page.name, MAX_WORD_CHARACTERS).split()[:MAX_WORDS])
    if len(words) > MAX_WORDS:
        words = list(filter(_is_strong, words))[:MAX_PHRASE_WORDS]
    return _cased([shorten(word, MAX_WORD_CHARACTERS) for word in words])


def _joined(names: Sequence[str], max_words: int) -> str:
    """As many of the names as fit."""
    fitting = [
        text for end in range(1, len(names) + 1) if len((text := ", ".join(names[:end])).split()) <= max_words
    ]
    return fitting[-1]


class _Spellings:
    """How a site writes each phrase."""

    def __init__(self, topics: Sequence[Sequence[Page]]) -> None:
        self._weights = defaultdict[Phrase, Counter[tuple[str, ...]]](Counter)
        for pages in topics:
            for page in pages:
                for run in _runs(page):
                    self._weights[tuple(map(_key, run))].update({tuple(run): page.weight})

    def of(self, phrase: Phrase) -> str:
        weights = self._weights[phrase]
        return _cased(max(weights, key=lambda words: (round(weights[words], 6), words)))


def _unshouted(text: str) -> str:
    """Capitals say nothing in a text of several words that has no small letters."""
    return text.lower() if " " in text and sum(map(str.islower, text)) < sum(map(str.isupper, text)) else text


def _cased(words: Sequence[str]) -> str:
    """Gives capitals to the words that have none."""

    def cased(word: str) -> str:
        if not word.islower() or word in _LINKING_WORDS:
            return word
        return word.upper() if _ABBREVIATION.fullmatch(word) else word.capitalize()

    return " ".join(map(cased, words))
