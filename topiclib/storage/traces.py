"""What an erasure looks for, and how it is taken out of rows and found in text.

Whoever starts an erasure knows the names, pages and titles. Only their marks are stored, which are keyed
hashes, so a later call hashes what it meets.
"""

from __future__ import annotations

import html
import json
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import commonprefix

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from topiclib.core.formatting import printable
from topiclib.core.privacy import pseudonym
from topiclib.corpus import page_table
from topiclib.files.records import FORMAT_VERSION
from topiclib.fitted.naming import GROUP, SEPARATOR, placeholder

HEAD_CHARACTERS = (
    40  # of a page or a title, at least. Labels, summaries and reports cut the longer ones short
)
ERASED = "(erased)"

_GOES_ON = "…"  # ends a head that is not its whole text
_WORD_START = re.compile(r"(?<!\w)\S")
_NAME_GOES_ON = re.compile(r"[\w/%-]|\.\w")
_JSON_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-f]{4}|["\\]))+')
_SHOWN_USER = re.compile(r'<p class="user"><bdi>(.*?)</bdi>')


class Marks(BaseModel):
    """`Traces` as they are stored."""

    format_version: int = FORMAT_VERSION
    key: str  # a digest of the key, without which the others mean nothing
    users: list[str]
    pages: list[str]
    titles: list[str]
    heads: list[str]
    head_lengths: list[int]

    def includes(self, other: Marks) -> bool:
        return all(
            set(values) <= set(getattr(self, name)) for name, values in other if isinstance(values, list)
        )


@dataclass(frozen=True)
class MarkedSet:
    """A set of strings, of which some are known only by their marks."""

    key: bytes
    clear: frozenset[str] = frozenset()
    hashed: frozenset[str] = frozenset()  # the marks of the others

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

    def marks(self) -> list[str]:
        return sorted(self.hashed | self._clear_marks())

    def with_marks(self, marks: Iterable[str]) -> MarkedSet:
        return replace(self, hashed=self.hashed.union(marks) - self._clear_marks())

    def _clear_marks(self) -> set[str]:
        return {pseudonym(self.key, text) for text in self.clear}


@dataclass(frozen=True)
class Traces:
    """All that is to be erased.

    Attributes:
        users: As they are stored.
        pages: Those that nobody else has opened.
        titles: Titles that other pages must lose, each joined to its page by `titled`.
        heads: How any of these begin, where they are shown in labels or in free text.
        head_lengths: How many characters of their texts the heads have.
    """

    users: MarkedSet
    pages: MarkedSet
    titles: MarkedSet
    heads: MarkedSet
    head_lengths: frozenset[int] = frozenset()

    @classmethod
    def of(
        cls,
        key: bytes,
        users: Collection[str] = (),
        pages: Collection[str] = (),
        titles: Collection[tuple[str, str]] = (),
        kept: Collection[str] = (),
    ) -> Traces:
        """`titles` are pairs of a page and a title. `kept` is as in `with_texts`."""
        traces = cls(
            users=MarkedSet(key, frozenset(users)),
            pages=MarkedSet(key, frozenset(pages)),
            titles=MarkedSet(key, frozenset(titled(page, title) for page, title in titles)),
            heads=MarkedSet(key),
        )
        altered_names = [user for user in users if _head(user) != user]
        return traces.with_texts([*pages, *altered_names], kept)

    def with_texts(self, texts: Iterable[str], kept: Collection[str] = ()) -> Traces:
        """Also looks for these in labels and in free text, by enough of each to tell it from those `kept`."""
        others = sorted(printable(text) for text in kept if len(text) >= HEAD_CHARACTERS)
        heads = {_head(text, others) for text in texts if text}
        lengths = self.head_lengths.union(len(head.removesuffix(_GOES_ON)) for head in heads)
        return replace(self, heads=replace(self.heads, clear=self.heads.clear | heads), head_lengths=lengths)

    def with_marks(self, stored: Sequence[Marks]) -> Traces:
        return Traces(
            users=self.users.with_marks(mark for marks in stored for mark in marks.users),
            pages=self.pages.with_marks(mark for marks in stored for mark in marks.pages),
            titles=self.titles.with_marks(mark for marks in stored for mark in marks.titles),
            heads=self.heads.with_marks(mark for marks in stored for mark in marks.heads),
            head_lengths=self.head_lengths.union(*(marks.head_lengths for marks in stored)),
        )

    def marks(self) -> Marks:
        return Marks(
            key=pseudonym(self.users.key, ""),
            users=self.users.marks(),
            pages=self.pages.marks(),
            titles=self.titles.marks(),
            heads=self.heads.marks(),
            head_lengths=sorted(self.head_lengths),
        )

    @property
    def has_content(self) -> bool:
        """Whether there is more to look for than users."""
        return bool(self.pages or self.titles or self.heads)

    def only_users(self) -> Traces:
        return replace(Traces.of(self.users.key), users=self.users)

    def only_content(self) -> Traces:
        return replace(self, users=MarkedSet(self.users.key))

    # Rows. `users` names the table's columns of users, which a batch need not have.

    def columns(self, names: Sequence[str], users: Sequence[str]) -> list[str]:
        """Those of a table's columns that tell whether a row has any traces."""
        wanted = set(users) if self.users else set()
        if self.has_content:
            wanted |= {"page", "title"} if "page" in names else set()
            wanted |= {name for pair in _labelled(names).items() for name in pair}
        return [name for name in names if name in wanted]

    def are_in(self, users: Sequence[str], batch: pa.RecordBatch) -> bool:
        relevant = batch.select(self.columns(batch.schema.names, users))
        return not self.erased(users, relevant).equals(relevant)

    def erased(self, users: Sequence[str], batch: pa.RecordBatch) -> pa.RecordBatch:
        """The batch without the users. Their pages get placeholders, so that all other numbers stay."""
        names = batch.schema.names
        if self.users:
            for column in set(users).intersection(names):
                batch = self._without_users(batch, column)
        if "page" in names and (self.pages or self.titles):
            batch = self._without_pages(batch)
        if self.heads:
            for column in _labelled(names).values():
                labels = batch[column].unique().drop_null()
                cut = pa.array(map(self.cut_label, labels.to_pylist()), pa.string())
                batch = _with_column(batch, column, cut.take(pc.index_in(batch[column], labels)))
        return batch

    def _without_users(self, batch: pa.RecordBatch, column: str) -> pa.RecordBatch:
        """Drops the rows that name a user, or takes the users out of a column of lists."""
        names = batch[column]
        if not pa.types.is_list(names.type):
            return batch.filter(~self.users.mask(names))
        kept = ~self.users.mask(names.flatten())
        if kept.all():
            return batch
        ends = np.append(0, np.cumsum(names.value_lengths().fill_null(0)))
        starts = np.append(0, np.cumsum(kept))[ends]
        return _with_column(batch, column, pa.ListArray.from_arrays(starts, names.flatten().filter(kept)))

    def _without_pages(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        pages = batch["page"].cast(pa.string())
        is_private = self.pages.mask(pages)
        if "title" in batch.schema.names:
            titles = batch["title"].cast(pa.string())
            is_lost = is_private | self.titles.mask(titled_rows(pages, titles))
            batch = _with_column(batch, "title", pc.if_else(is_lost, None, titles))
        if not is_private.any():
            return batch
        batch = page_table.cleared(batch, is_private)
        placeholders = pa.array(map(self.placeholder, pages.filter(is_private).to_pylist()), pa.string())
        return _with_column(batch, "page", pc.replace_with_mask(pages, pa.array(is_private), placeholders))

    def placeholder(self, page: str) -> str:
        """A page has the same one in every table."""
        return placeholder(pseudonym(self.pages.key, f"placeholder {page}").removeprefix("u-"))

    def cut_label(self, label: str) -> str:
        """Cuts a label before the first erased page. A title may itself hold the separator."""
        parts = label.split(SEPARATOR)
        for start in range(len(parts)):
            runs = (SEPARATOR.join(parts[start:end]) for end in range(start + 1, len(parts) + 1))
            if any(self._is_named_by(printable(run)) for run in runs):
                # What the pages share may have come from the erased one.
                return SEPARATOR.join(part for part in parts[:start] if not part.endswith(GROUP)) or ERASED
        return label

    def _is_named_by(self, text: str) -> bool:
        starts = (text[:length] for length in self.head_lengths if HEAD_CHARACTERS <= length <= len(text))
        return text in self.heads or any(start + _GOES_ON in self.heads for start in starts)

    # Free text.

    def are_spelled_in(self, text: str) -> bool:
        """Whether the text has any of the pages or titles."""
        if not self.heads.hashed and not any(
            head.removesuffix(_GOES_ON) in text for head in self.heads.clear
        ):
            return False
        for word in _WORD_START.finditer(text):
            for length in self.head_lengths:
                end = word.start() + length
                start = text[word.start() : end]
                if length >= HEAD_CHARACTERS and start + _GOES_ON in self.heads:
                    return True
                if not _NAME_GOES_ON.match(text, end) and start in self.heads:
                    return True
        return False

    def without_lines(self, text: str) -> str:
        """Puts a note in place of each line that has any of the pages or titles."""
        return "\n".join(ERASED if self.are_spelled_in(line) else line for line in text.split("\n"))

    def are_in_report(self, page: str) -> bool:
        if any(user in self.users for user in shown_users(page)):
            return True
        return bool(self.heads) and any(map(self.are_spelled_in, _unescaped(page)))


def shown_users(report: str) -> list[str]:
    """The users whose paths a report draws. It cuts long names short."""
    return [html.unescape(name) for name in _SHOWN_USER.findall(report)]


def titled(page: str, title: str) -> str:
    return f"{page}\n{title}"


def titled_rows(pages: pa.Array, titles: pa.Array) -> pa.Array:
    """`titled` for each row, and null where there is no title."""
    return pc.binary_join_element_wise(pages.cast(pa.string()), titles.cast(pa.string()), "\n")


def label_column(topic_column: str) -> str:
    return topic_column.replace("topic", "label")


def _labelled(names: Sequence[str]) -> dict[str, str]:
    """Each column of topics that has one of labels beside it, and that one."""
    return {
        name: label_column(name) for name in names if name.endswith("topic") and label_column(name) in names
    }


def _head(text: str, others: Sequence[str] = ()) -> str:
    """The text's shortest start that none of the sorted `others` has, or else the whole text."""
    text = printable(text)
    place = bisect_left(others, text)
    nearest = others[max(place - 1, 0) : place + 1]
    shared = [len(commonprefix([text, other])) for other in nearest]  # noqa: RUF071
    length = max(HEAD_CHARACTERS, max(shared, default=0) + 1)
    return text[:length] + _GOES_ON if length <= len(text) else text


def _with_column(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    field = batch.schema.field(name)
    return batch.set_column(batch.schema.get_field_index(name), field, values.cast(field.type))


def _unescaped(report: str) -> Iterator[str]:
    """A report has names in its HTML, and in the JSON of its index."""
    yield html.unescape(report)
    yield _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), report)
