"""Decides which spellings are one page, and what that page is called. docs/inputs.md has the rule."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import cache
from itertools import combinations
from typing import NamedTuple

from topiclib.core.spellings import caseless_key, normal_url, page_key, without_tracking

MIN_WITNESSES = 3  # pages in two cases, for a site to be taken to ignore case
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
    PLAUSIBLE = auto()  # they are one page if their site ignores case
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
    caseless_sites = cache(lambda: _caseless_sites(_group(site_spellings()) if site_spellings else groups))

    def are_one(left: list[Spelling], right: list[Spelling]) -> bool:
        evidence = _compare(left, right)
        if evidence is _Evidence.PLAUSIBLE:
            return _site(left) in caseless_sites()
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
    if all(titles) and titles[0] != titles[1]:
        return _Evidence.DIFFERENT
    if _WINDOWS_SCRIPT.search(paths[0]):
        return _Evidence.SAME
    if any(map(_may_be_case_sensitive, _differences(left[0].name, right[0].name))):
        return _Evidence.DIFFERENT
    top_folders = {path.split("/")[1] for path in paths}
    if len(top_folders) == 1 and _WIKI.search(paths[0]):
        return _Evidence.DIFFERENT
    differ_in_top_folder = len(top_folders) > 1 and paths[0].count("/") > 1
    return _Evidence.SAME if all(titles) or differ_in_top_folder else _Evidence.PLAUSIBLE


def _caseless_sites(groups: Iterable[Sequence[list[Spelling]]]) -> set[str]:
    """The sites on which enough paths show that case is ignored, and more than show the opposite.

    A path that is served both with capitals and without any is such a sign, since people type it so.
    """
    witnesses = Counter[str]()
    objections = Counter[str]()
    for cases in groups:
        evidence = {_compare(*pair) for pair in combinations(cases[:MAX_CASES], 2)}
        is_typed = any(_path(case[0].name).islower() for case in cases)
        if _Evidence.DIFFERENT in evidence:
            objections[_site(cases[0])] += 1
        elif _Evidence.SAME in evidence or (evidence and is_typed):
            witnesses[_site(cases[0])] += 1
    return {site for site, count in witnesses.items() if count >= max(MIN_WITNESSES, objections[site] + 1)}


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
