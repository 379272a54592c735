"""Decides which spellings are one page, and what that page is called. docs/inputs/pages.md has the rule."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import cache
from itertools import combinations
from typing import NamedTuple

from topiclib.core.spellings import caseless_key, normal_url, page_key, without_tracking

MIN_WITNESSES = 3  # pages in two cases, to show how a site treats case
MAX_CASES = 16  # of one path. More are a run of codes

_WINDOWS_SCRIPT = re.compile(r"(?i)\.(?:aspx?|ashx|cshtml)$")
_WIKI = re.compile(r"(?i)/(?:wiki|w|index\.php)/")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}+(?:[A-Z][a-z]{2,}+)*+|[A-Z]{2,}+)\d*+")
_VOWEL = re.compile("(?i)[aeiouy]")


class Spelling(NamedTuple):
    name: str
    views: int = 0
    title: str | None = None
    is_known: bool = False  # whether a model has a page of this name, which must then keep it


class _Evidence(Enum):
    """What two spellings that differ in case say of each other."""

    SAME = auto()
    LIKELY = auto()  # they are one page, unless their site is seen to tell case apart
    PLAUSIBLE = auto()  # they are one page if their site is seen to ignore case
    CODES = auto()  # they may be two codes, or two titles of a wiki
    DIFFERENT = auto()


def merge(
    spellings: Iterable[Spelling], site_spellings: Callable[[], Iterable[Spelling]] | None = None
) -> Iterator[list[Spelling]]:
    """Yields the spellings of each page, starting with its name: a known one, or else the most viewed.

    Args:
        spellings: Of equal ones, the first is preferred.
        site_spellings: Gives more of the site's spellings, if it is needed to know how the site treats case.
    """
    groups = _group(spellings)
    ignores_case = cache(lambda: _ignores_case(_group(site_spellings()) if site_spellings else groups))

    def are_one(left: list[Spelling], right: list[Spelling]) -> bool:
        evidence = _compare(left, right)
        if evidence in (_Evidence.LIKELY, _Evidence.PLAUSIBLE):
            return ignores_case().get(_site(left), evidence is _Evidence.LIKELY)
        return evidence is _Evidence.SAME

    for cases in groups:
        pages: list[list[list[Spelling]]] = []
        for case in cases:
            matches = (page for page in pages if are_one(page[0], case))
            page = next(matches, None) if len(cases) <= MAX_CASES else None
            if page:
                page.append(case)
            else:
                pages.append([case])
        for page in pages:
            yield sorted((spelling for case in page for spelling in case), key=_rank)


def find_pages(names: Sequence[str], pages: Collection[str]) -> list[str]:
    """For each name, the page of which it is a spelling, or else the name itself."""
    unknown = {name: without_tracking(name) for name in set(names).difference(pages)}
    if not unknown:
        return list(names)
    candidates: dict[str, list[str]] = {caseless_key(name): [] for name in unknown.values()}
    for page in pages:
        candidates.get(caseless_key(without_tracking(page)), []).append(page)
    matches = {name: _best_match(plain, candidates[caseless_key(plain)]) for name, plain in unknown.items()}
    return [matches.get(name) or name for name in names]


def _best_match(name: str, pages: Sequence[str]) -> str | None:
    same_case = [page for page in pages if page_key(without_tracking(page)) == page_key(name)]
    if same_case:
        return same_case[0]
    if len(pages) == 1 and not any(map(_may_be_case_sensitive, _differences(name, pages[0]))):
        return None if _WIKI.search(name) and _WIKI.search(pages[0]) else pages[0]
    return None


def _rank(spelling: Spelling) -> tuple[bool, int]:
    return not spelling.is_known, 0 if spelling.is_known else -spelling.views


def _group(spellings: Iterable[Spelling]) -> list[list[list[Spelling]]]:
    """Groups spellings by their path in lower case, and then by its case. The preferred come first."""
    groups: dict[str, dict[str, list[Spelling]]] = defaultdict(lambda: defaultdict(list))
    for spelling in sorted(spellings, key=_rank):
        groups[caseless_key(spelling.name)][page_key(spelling.name)].append(spelling)
    return [list(cases.values()) for cases in groups.values()]


def _compare(left: Sequence[Spelling], right: Sequence[Spelling]) -> _Evidence:
    """Weighs two cases of one path, each with its spellings."""
    paths = [_path(left[0].name), _path(right[0].name)]
    titles = [next((spelling.title for spelling in case if spelling.title), None) for case in (left, right)]
    have_other_titles = all(titles) and titles[0] != titles[1]
    top_folders = {path.split("/")[1] for path in paths}
    if _WINDOWS_SCRIPT.search(paths[0]) and not have_other_titles:
        return _Evidence.SAME
    are_in_wiki = len(top_folders) == 1 and _WIKI.search(paths[0])
    if are_in_wiki or any(map(_may_be_case_sensitive, _differences(left[0].name, right[0].name))):
        return _Evidence.CODES
    if all(titles):
        return _Evidence.DIFFERENT if have_other_titles else _Evidence.SAME
    differ_in_top_folder = len(top_folders) > 1 and paths[0].count("/") > 1
    return _Evidence.LIKELY if differ_in_top_folder else _Evidence.PLAUSIBLE


def _ignores_case(groups: Iterable[Sequence[list[Spelling]]]) -> dict[str, bool]:
    """Whether each site ignores case, where enough of its paths show it either way.

    A path that is served both with capitals and without any is a sign that it does, since people type it so.
    """
    votes: dict[str, Counter[_Evidence]] = defaultdict(Counter)
    for cases in groups:
        evidence = {_compare(*pair) for pair in combinations(cases[:MAX_CASES], 2)}
        if evidence == {_Evidence.PLAUSIBLE} and not any(_path(case[0].name).islower() for case in cases):
            continue
        if evidence:
            objections = (each for each in (_Evidence.DIFFERENT, _Evidence.CODES) if each in evidence)
            votes[_site(cases[0])][next(objections, _Evidence.SAME)] += 1
    verdicts = {}
    for site, counts in votes.items():
        same = counts[_Evidence.SAME]
        if same >= MIN_WITNESSES and same > counts.total() - same:
            verdicts[site] = True
        elif counts[_Evidence.DIFFERENT] >= max(MIN_WITNESSES, same):
            verdicts[site] = False
    return verdicts


def _differences(left: str, right: str) -> set[str]:
    """The segments in which two paths differ."""
    return set(_path(left).split("/")) ^ set(_path(right).split("/"))


def _may_be_case_sensitive(segment: str) -> bool:
    """Whether a segment has no word, as the code of a short link has none."""
    parts = re.split(r"[\W_]+", segment)
    are_words = (len(part) > 2 and _WORDS.fullmatch(part) and _VOWEL.search(part) for part in parts)
    return segment.isascii() and not any(are_words)


def _path(name: str) -> str:
    url = normal_url(name)
    return url.path if url else name


def _site(case: Sequence[Spelling]) -> str:
    url = normal_url(case[0].name)
    return url.site if url else ""
