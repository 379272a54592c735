"""What an erasure looks for, and how it is taken out of rows and found in text.

Whoever starts an erasure knows the names, pages and titles. Only keyed hashes of those are stored, so a
later call hashes what it meets.

Labels, summaries and reports cut long pages and titles short. There they are found by their *heads*: enough
of their start to tell them from those that stay.
"""

from __future__ import annotations

import html
import json
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from os.path import commonprefix

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from topiclib.core.formatting import printable
from topiclib.core.privacy import pseudonym
from topiclib.corpus import page_table
from topiclib.files.records import FORMAT_VERSION
from topiclib.fitted.naming import GROUP_SUFFIX, SEPARATOR, placeholder

MIN_HEAD_LENGTH = 40  # characters. No label, summary or report cuts a text shorter
ERASED = "(erased)"

NAME_COLUMNS = ("name", "theme")  # of `labels`, beside `label`
_PAGE_REFERENCES = (
    "referrer_page",
    "landing_page",
)  # columns that are emptied where they name an erased page
_ELLIPSIS = "…"  # ends a head that is not its whole text
_WORD_START = re.compile(r"(?<!\w)\S")
_NAME_CONTINUES = re.compile(r"[\w/%-]|\.\w")
_JSON_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-f]{4}|["\\]))+')
_SHOWN_USER = re.compile(r'<p class="user"><bdi>(.*?)</bdi>')


class HashedTraces(BaseModel):
    """`Traces` as they are stored: a keyed hash of each string."""

    format_version: int = FORMAT_VERSION
    key: str  # a digest of the key, without which the others mean nothing
    users: list[str]
    pages: list[str]
    titles: list[str]
    heads: list[str]
    head_lengths: list[int]

    def includes(self, other: HashedTraces) -> bool:
        """Whether it has all the hashes of the other."""
        lists = ("users", "pages", "titles", "heads", "head_lengths")
        return all(set(getattr(other, name)) <= set(getattr(self, name)) for name in lists)


@dataclass(frozen=True)
class PartlyHashedSet:
    """A set of strings, of which some are known only by their keyed hashes."""

    key: bytes
    clear: frozenset[str] = frozenset()  # the strings that are known
    hashed: frozenset[str] = frozenset()  # the hashes of the others

    def __bool__(self) -> bool:
        return bool(self.clear or self.hashed)

    def __contains__(self, text: str) -> bool:
        return text in self.clear or (bool(self.hashed) and pseudonym(self.key, text) in self.hashed)

    @cached_property
    def array(self) -> pa.Array:
        return pa.array(sorted(self.clear), pa.string())

    def mask(self, values: pa.Array) -> np.ndarray:
        """Which of the values are in the set."""
        values = values.cast(pa.string())
        members = self.array
        if self.hashed:
            distinct = values.unique().drop_null().to_pylist()
            members = pa.array([value for value in distinct if value in self], pa.string())
        return np.array(pc.is_in(values, members), bool)

    def hashes(self) -> list[str]:
        return sorted(self.hashed | self._hashes_of_clear())

    def with_hashes(self, hashes: Iterable[str]) -> PartlyHashedSet:
        return replace(self, hashed=self.hashed.union(hashes) - self._hashes_of_clear())

    def _hashes_of_clear(self) -> set[str]:
        return {pseudonym(self.key, text) for text in self.clear}


@dataclass(frozen=True)
class Traces:
    """All that is to be erased.

    Attributes:
        users: Their names, as they are stored.
        pages: The pages that nobody else has opened.
        titles: Titles that other pages must lose, each joined to its page by `title_key`.
        heads: How any of these begin, where they are shown in labels or in free text.
        head_lengths: How many characters of their texts the heads have.
    """

    users: PartlyHashedSet
    pages: PartlyHashedSet
    titles: PartlyHashedSet
    heads: PartlyHashedSet
    head_lengths: frozenset[int] = frozenset()

    @classmethod
    def of(
        cls,
        key: bytes,
        users: Collection[str] = (),
        pages: Collection[str] = (),
        titles: Collection[tuple[str, str]] = (),
        staying: Collection[str] = (),
    ) -> Traces:
        """Traces that are all known in clear.

        `titles` are pairs of a page and a title. `staying` are the pages and titles that are not erased.
        """
        traces = cls(
            users=PartlyHashedSet(key, frozenset(users)),
            pages=PartlyHashedSet(key, frozenset(pages)),
            titles=PartlyHashedSet(key, frozenset(title_key(page, title) for page, title in titles)),
            heads=PartlyHashedSet(key),
        )
        # A name that is shortened or escaped where it is shown has to be found by its head too.
        altered_names = [user for user in users if _head(user) != user]
        return traces.with_texts([*pages, *altered_names], staying)

    def with_texts(self, texts: Iterable[str], staying: Collection[str] = ()) -> Traces:
        """Also looks for these in labels and in free text, by heads that no `staying` text has."""
        others = sorted(printable(text) for text in staying if len(text) >= MIN_HEAD_LENGTH)
        heads = {_head(text, others) for text in texts if text}
        lengths = self.head_lengths.union(len(head.removesuffix(_ELLIPSIS)) for head in heads)
        return replace(self, heads=replace(self.heads, clear=self.heads.clear | heads), head_lengths=lengths)

    def with_hashes(self, stored: Sequence[HashedTraces]) -> Traces:
        """Also looks for what earlier erasures have stored."""
        return Traces(
            users=self.users.with_hashes(chain.from_iterable(record.users for record in stored)),
            pages=self.pages.with_hashes(chain.from_iterable(record.pages for record in stored)),
            titles=self.titles.with_hashes(chain.from_iterable(record.titles for record in stored)),
            heads=self.heads.with_hashes(chain.from_iterable(record.heads for record in stored)),
            head_lengths=self.head_lengths.union(*(record.head_lengths for record in stored)),
        )

    def hashes(self) -> HashedTraces:
        return HashedTraces(
            key=pseudonym(self.users.key, ""),
            users=self.users.hashes(),
            pages=self.pages.hashes(),
            titles=self.titles.hashes(),
            heads=self.heads.hashes(),
            head_lengths=sorted(self.head_lengths),
        )

    @property
    def has_content(self) -> bool:
        """Whether there is more to look for than users."""
        return bool(self.pages or self.titles or self.heads)

    def only_users(self) -> Traces:
        return replace(Traces.of(self.users.key), users=self.users)

    def only_content(self) -> Traces:
        return replace(self, users=PartlyHashedSet(self.users.key))

    # Rows. `users` names the table's columns of users, which a batch need not have.

    def columns(self, names: Sequence[str], users: Sequence[str]) -> list[str]:
        """Those of a table's columns in which traces may occur."""
        relevant = set(users) if self.users else set()
        if self.has_content:
            if "page" in names:
                relevant |= {"page", "title"}
            relevant |= set(_PAGE_REFERENCES)
            labels = _label_columns(names)
            relevant |= {*labels.keys(), *labels.values(), *(NAME_COLUMNS if labels else ())}
        return [name for name in names if name in relevant]

    def are_in(self, users: Sequence[str], batch: pa.RecordBatch) -> bool:
        relevant = batch.select(self.columns(batch.schema.names, users))
        return not self.erase(users, relevant).equals(relevant)

    def erase(self, users: Sequence[str], batch: pa.RecordBatch) -> pa.RecordBatch:
        """The batch without the users. Their pages get placeholders, so that all other numbers stay."""
        names = batch.schema.names
        if self.users:
            for column in set(users).intersection(names):
                batch = self._without_users(batch, column)
        if "page" in names and (self.pages or self.titles):
            batch = self._without_pages(batch)
        if self.pages:
            for column in set(_PAGE_REFERENCES).intersection(names):
                pages = batch[column].cast(pa.string())
                batch = _replace_column(batch, column, pc.if_else(self.pages.mask(pages), None, pages))
        if self.heads:
            labels_of = _label_columns(names)
            for column in (
                *labels_of.values(),
                *(name for name in NAME_COLUMNS if labels_of and name in names),
            ):
                labels = batch[column].unique().drop_null()
                cut = pa.array(map(self.cut_label, labels.to_pylist()), pa.string())
                batch = _replace_column(batch, column, cut.take(pc.index_in(batch[column], labels)))
        return batch

    def _without_users(self, batch: pa.RecordBatch, column: str) -> pa.RecordBatch:
        """Drops the rows that name a user, or takes the users out of a column of lists."""
        names = batch[column]
        if not pa.types.is_list(names.type):
            return batch.filter(~self.users.mask(names))
        stays = ~self.users.mask(names.flatten())
        if stays.all():
            return batch
        old_offsets = np.append(0, np.cumsum(names.value_lengths().fill_null(0)))
        offsets = np.append(0, np.cumsum(stays))[old_offsets]
        return _replace_column(
            batch, column, pa.ListArray.from_arrays(offsets, names.flatten().filter(stays))
        )

    def _without_pages(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Puts placeholders in place of the pages, and nulls in place of the titles."""
        pages = batch["page"].cast(pa.string())
        is_private = self.pages.mask(pages)
        if "title" in batch.schema.names:
            titles = batch["title"].cast(pa.string())
            is_lost = is_private | self.titles.mask(title_keys(pages, titles))
            batch = _replace_column(batch, "title", pc.if_else(is_lost, None, titles))
            batch = page_table.clear_values(batch, is_lost, ["embedding"])  # which was made of the title
        if not is_private.any():
            return batch
        batch = page_table.clear_values(batch, is_private)
        placeholders = pa.array(map(self.placeholder, pages.filter(is_private).to_pylist()), pa.string())
        return _replace_column(batch, "page", pc.replace_with_mask(pages, pa.array(is_private), placeholders))

    def placeholder(self, page: str) -> str:
        """The name that stands for an erased page. It is the same in every table."""
        return placeholder(pseudonym(self.pages.key, f"placeholder {page}").removeprefix("u-"))

    def cut_label(self, label: str) -> str:
        """Cuts a label before the first erased page. A title may itself hold the separator."""
        parts = label.split(SEPARATOR)
        for start in range(len(parts)):
            runs = (SEPARATOR.join(parts[start:end]) for end in range(start + 1, len(parts) + 1))
            if any(self._matches_head(printable(run)) for run in runs):
                # What the pages share may have come from the erased one.
                return (
                    SEPARATOR.join(part for part in parts[:start] if not part.endswith(GROUP_SUFFIX))
                    or ERASED
                )
        return label

    def _matches_head(self, text: str) -> bool:
        starts = (text[:length] for length in self.head_lengths if MIN_HEAD_LENGTH <= length <= len(text))
        return text in self.heads or any(start + _ELLIPSIS in self.heads for start in starts)

    # Free text.

    def are_in_text(self, text: str) -> bool:
        """Whether the text has any of the pages or titles."""
        has_clear_head = (head.removesuffix(_ELLIPSIS) in text for head in self.heads.clear)
        if not self.heads.hashed and not any(has_clear_head):
            return False
        for word in _WORD_START.finditer(text):
            for length in self.head_lengths:
                end = word.start() + length
                start = text[word.start() : end]
                if length >= MIN_HEAD_LENGTH and start + _ELLIPSIS in self.heads:
                    return True
                if not _NAME_CONTINUES.match(text, end) and start in self.heads:
                    return True
        return False

    def redact_lines(self, text: str) -> str:
        """Puts a note in position of each line that has any of the pages or titles."""
        return "\n".join(ERASED if self.are_in_text(line) else line for line in text.split("\n"))

    def are_in_report(self, report: str) -> bool:
        if any(user in self.users for user in shown_users(report)):
            return True
        return bool(self.heads) and any(map(self.are_in_text, _unescape(report)))


def shown_users(report: str) -> list[str]:
    """The users or documents that a report shows as examples. It cuts long names short."""
    return [html.unescape(name) for name in _SHOWN_USER.findall(report)]


def title_key(page: str, title: str) -> str:
    """One string for a page and its title."""
    return f"{page}\n{title}"


def title_keys(pages: pa.Array, titles: pa.Array) -> pa.Array:
    """`title_key` for each row, and null where there is no title."""
    return pc.binary_join_element_wise(pages.cast(pa.string()), titles.cast(pa.string()), "\n")


def label_column(topic_column: str) -> str:
    return topic_column.replace("topic", "label")


def _label_columns(names: Sequence[str]) -> dict[str, str]:
    """For each column of topics that has a column of labels, the name of that one."""
    return {
        name: label_column(name) for name in names if name.endswith("topic") and label_column(name) in names
    }


def _head(text: str, others: Sequence[str] = ()) -> str:
    """The text's shortest start that none of the sorted `others` has, or else the whole text."""
    text = printable(text)
    position = bisect_left(others, text)
    nearest = others[max(position - 1, 0) : position + 1]
    shared = [len(commonprefix([text, other])) for other in nearest]  # noqa: RUF071
    length = max(MIN_HEAD_LENGTH, max(shared, default=0) + 1)
    return text[:length] + _ELLIPSIS if length <= len(text) else text


def _replace_column(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    field = batch.schema.field(name)
    return batch.set_column(batch.schema.get_field_index(name), field, values.cast(field.type))


def _unescape(report: str) -> Iterator[str]:
    """A report's text without HTML's escapes, and without JSON's. It has names in both."""
    yield html.unescape(report)
    yield _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), report)
