"""A page's text: its title or else the words of its path, with any catalogue entry, less the boilerplate."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Iterable
from urllib.parse import parse_qsl, unquote_plus

import pyarrow as pa
from pydantic import BaseModel

EXAMINED_PAGES = 20_000  # the most viewed, from which the boilerplate is learned
MIN_REPEATS = 4
LEADING_PAGES = 100  # often only these, the sections and the site's own pages, carry its name
TITLE_SHARE = 0.2  # of the titles, which must have several parts for one to be the site's name
NEARLY_ALL = 0.8  # of the paths, or of the titles with parts. What fewer have may tell two products apart
COMMON_TITLE_PAGES = 10  # a title that this many pages have says nothing of any, as with "Not found"
MAX_CHARACTERS = 600

_TITLE_SEPARATOR = re.compile(r"\s+[-–—/:>]\s+|\s*(?:[|·•»«›｜]|::)\s*")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?<!\d)(?:(?:19|20)\d\d[-/._]\d\d?(?:[-/._]\d\d?)?|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d)(?!\d)"
    rf"|\b(?:\d\d?\.? )?{_MONTH} (?:\d\d?(?:st|nd|rd|th)?,? )?(?:19|20)\d\d\b",
    re.IGNORECASE,
)
_ORIGIN = re.compile(r"^(?:[a-z]+://)?[\w-]+(?:\.[\w-]+)+(?::\d+)?(?=/)")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_FILE_ENDING = re.compile(
    r"(?:/(?:index|default))?\.(?:s?html?|php\d?|aspx?|axd|jsp|cfm|cgi|do|action|pdf|docx?|pptx?|xlsx?|zip|txt|md)$",
    re.IGNORECASE,
)
_STRUCTURAL_FOLDER = re.compile(
    r"/(?:(?:article|blog|collection|content|item|node|page|post|product|tag|topic)s?|categor(?:y|ies))(?=/)",
    re.IGNORECASE,
)
_NAME_SEPARATOR = re.compile(r"[\s_+\-.,;=&~#!()]+")
_LETTERS = re.compile(r"[^\W\d_]{3}|[^\W\d_\x00-\u2e7f]")  # one character of Chinese is a word
_CODE = re.compile(r"\d{5}|[a-z]\d+[a-z]+\d|\d[a-z]+\d+[a-z]|^[0-9a-f]{8,}$|^[a-z]\d+$", re.IGNORECASE)


class Boilerplate(BaseModel, frozen=True):
    """What a site repeats on many of its pages. A model keeps it, so that it reads later pages alike."""

    title_parts: tuple[str, ...] = ()  # such as the site's name, the longest first
    titles: tuple[int, ...] = ()  # hashes of the whole titles that many pages have, which may be private
    path_words: tuple[str, ...] = ()
    names_have_words: bool = False  # whether those of its pages' names that are no paths are read too

    @classmethod
    def learn(cls, pages: pa.Table) -> Boilerplate:
        pages = pages.slice(0, EXAMINED_PAGES)
        names = pages["page"].cast(pa.string()).to_pylist()
        titles = Counter(title.casefold() for title in pages["title"].drop_null().to_pylist())
        parts = {*_site_names(list(titles)), *_site_names(list(titles)[:LEADING_PAGES])}
        # The words of a text corpus are its pages, and only a few of those are phrases.
        phrases = sum(len(_NAME_SEPARATOR.split(name)) > 1 for name in names)
        names_have_words = 2 * phrases > len(names)
        paths = [name for name in names if names_have_words or "/" in name]
        words = ([word.casefold() for word in _path_words(path)] for path in paths)
        return cls(
            title_parts=tuple(sorted(parts, key=lambda part: (-len(part), part))),
            titles=tuple(
                sorted(_hash(title) for title, count in titles.items() if count >= COMMON_TITLE_PAGES)
            ),
            path_words=tuple(_repeated(words)),
            names_have_words=names_have_words,
        )

    def headings(self, pages: pa.Table) -> list[str]:
        """What each page is called, or "" if it has only an id."""
        site_name = "|".join(rf"(?<!\w)(?:the )?{re.escape(part)}(?!\w)" for part in self.title_parts)
        repeated = re.compile(site_name or "$^", re.IGNORECASE)
        common_titles = set(self.titles)
        headings = []
        for name, title in zip(
            pages["page"].cast(pa.string()).to_pylist(), pages["title"].to_pylist(), strict=True
        ):
            is_own = title and _hash(title.casefold()) not in common_titles
            heading = _title_heading(title, repeated) if is_own else ""
            headings.append(heading or self._path_heading(name))
        return headings

    def titles_of(self, pages: pa.Table) -> list[str | None]:
        """The pages' titles as they are shown to people: without the site's name."""
        titles = pages["title"].to_pylist()
        if not self.title_parts:
            return list(titles)
        return [
            title and (heading or title) for title, heading in zip(titles, self.headings(pages), strict=True)
        ]

    def texts(self, pages: pa.Table) -> pa.Array:
        """All that is to be read of each page, or null."""
        columns = (self.headings(pages), pages["category"].to_pylist(), pages["text"].to_pylist())
        texts = (". ".join(filter(None, parts))[:MAX_CHARACTERS] for parts in zip(*columns, strict=True))
        return pa.array([text or None for text in texts], pa.string())

    def _path_heading(self, name: str) -> str:
        if "/" not in name and not self.names_have_words:
            return ""
        words = [word for word in _path_words(name) if word.casefold() not in self.path_words]
        return _if_it_has_a_word(" ".join(words))


def _hash(title: str) -> int:
    return zlib.crc32(title.encode())


def _repeated(traits: Iterable[Iterable[str]]) -> list[str]:
    """The traits that nearly all lists have."""
    lists = list(map(set, traits))
    counts = Counter(trait for traits_of_page in lists for trait in traits_of_page)
    return sorted(
        trait for trait, count in counts.items() if count >= max(MIN_REPEATS, NEARLY_ALL * len(lists))
    )


def _site_names(titles: list[str]) -> list[str]:
    """The part that titles with several parts start with, and the one that they end with, if there is one."""
    parted = (_TITLE_SEPARATOR.split(title[:MAX_CHARACTERS].strip()) for title in titles)
    several = [parts for parts in parted if len(parts) > 1]
    if len(several) < TITLE_SHARE * len(titles):
        return []
    names = _repeated(parts[:1] for parts in several) + _repeated(parts[-1:] for parts in several)
    return list(filter(None, names))


def _title_heading(title: str, repeated: re.Pattern[str]) -> str:
    title = repeated.sub("", _DATE.sub("", title[:MAX_CHARACTERS]))
    parts = (part.strip(" -–—/:>,") for part in _TITLE_SEPARATOR.split(title))
    return _if_it_has_a_word(", ".join(" ".join(part.split()) for part in parts if part))


def _path_words(name: str) -> list[str]:
    """The words of a path and of its query's values, without dates, ids and the ending of a file."""
    path, _, query = _UUID.sub("", _ORIGIN.sub("", name[:MAX_CHARACTERS])).partition("?")
    path = _DATE.sub("/", _FILE_ENDING.sub("", unquote_plus(path).removesuffix("/")))
    words = []
    for segment in [*_STRUCTURAL_FOLDER.sub("", path).split("/"), *(value for _, value in parse_qsl(query))]:
        parts = [part for part in _NAME_SEPARATOR.split(segment) if part and not _CODE.search(part)]
        if _LETTERS.search(" ".join(parts)):
            words += parts
    return words


def _if_it_has_a_word(text: str) -> str:
    return text if _LETTERS.search(text) else ""
