"""What is like a page or a user, and what is typical of a topic.

Two mixes are as alike as Σ √(p q), Bhattacharyya's coefficient: 1 if they are the same, and 0 if they share
no topic.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from topiclib.core.errors import InputError
from topiclib.corpus.dates import day_number
from topiclib.corpus.lookup import positions
from topiclib.engines import Table
from topiclib.fitted import naming, tables
from topiclib.fitted.answers import spelling, user_days, user_names
from topiclib.fitted.answers.user_days import UserDays
from topiclib.fitted.answers.user_names import UserNames
from topiclib.fitted.saved import Fitted
from topiclib.fitted.serving import ForecastModel, checked_length
from topiclib.inference import nearest
from topiclib.inference.fading import Fading
from topiclib.inference.passes import normalised

CANDIDATES = 20_000  # the most visited pages, among which similar ones are sought
PRIOR_VISITS = 3  # a page with so many is half trusted to belong where its topics put it
MOST_USERS = 10_000  # that are asked about at once


def similar_pages(fitted: Fitted, pages: Any, n: int) -> Table:
    """Half of a score is how alike two pages' topics are, and half how far they have the same readers."""
    user_days.require_mixes(fitted)
    n = checked_length(n)
    model = ForecastModel.of(fitted)
    names = model.names
    site = model.site
    asked = (
        np.arange(len(names))
        if pages is None
        else _page_ids(fitted, pa.array(user_names.listed(pages, "page")))
    )
    visits = site.popularity.visits
    roots = np.sqrt(normalised(site.topics * fitted.record.topic_shares + 1e-300))
    trust = visits / (visits + PRIOR_VISITS)
    candidates = np.sort(tables.largest(visits, CANDIDATES))
    candidates = candidates[~naming.are_erased(names.take(candidates))]
    task = _SimilarPages(names, roots, trust, candidates, site.similarity[:, candidates].sqrt(), n)
    return fitted.table("users").adopt(Table.of(pa.table({"id": asked}))).map(task.rows, task.schema)


def similar_users(fitted: Fitted, users: Any, n: int, names: UserNames) -> Table:
    """For each of the users, the `n` others whose profiles are most like theirs."""
    topic_ids = user_days.topic_ids(fitted)
    n = checked_length(n)
    given = user_names.listed(users, "user")
    if len(given) > MOST_USERS:
        raise InputError(f"{len(given):,} users at once are past the limit of {MOST_USERS:,}")
    stored = pa.array(names.known(given, fitted.table("users"))).unique()
    asked = UserDays.of(fitted.table("mixes").select(user_days.COLUMNS).of_users(stored), topic_ids)
    fading = user_days.fading_of(fitted)
    day = day_number(fitted.record.last_day) + 1
    task = partial(
        _nearest_users, users=asked.users, roots=_roots(asked, fading, day), fading=fading, day=day, n=n
    )
    blocks = user_days.blocks(fitted)
    best = blocks.gather(task, partial(_best, by="user", score="score", tie="similar", n=n))
    blocks.release()
    return blocks.small_table(best.select(["user", "rank", "similar", "score"]))


def examples(fitted: Fitted, n: int) -> Table:
    """A document with few pages is pure by chance, so those of at least the usual length come first."""
    user_days.require_mixes(fitted)
    n = checked_length(n)
    size = fitted.record.corpus
    usual = size["non_zeros"] // max(size["documents"], 1)
    pieces = fitted.table("mixes").select([*user_days.COLUMNS, "weight"]).pieces()
    best = pieces.gather(
        partial(_typical, usual=usual, n=n), partial(_best, by="topic", score="score", tie="user", n=n)
    )
    pieces.release()
    return pieces.small_table(best.select(["topic", "rank", "day", "user", "weight"]))


def _page_ids(fitted: Fitted, wanted: pa.Array) -> np.ndarray:
    """By name, or else by title."""
    known = fitted.pages(["title"])
    by_name, by_title = (positions(wanted, column.combine_chunks()) for column in known.columns)
    if ((ids := np.where(by_name >= 0, by_name, by_title)) < 0).any():
        texts = pa.concat_arrays([column.combine_chunks().cast(pa.string()) for column in known.columns])
        names = Table.of(pa.table({"user": texts.drop_null()}))
        raise InputError(spelling.unknown("page", wanted[ids.argmin()].as_py(), names))
    return pd.unique(ids)


class _SimilarPages(NamedTuple):
    names: pa.Array
    roots: np.ndarray  # (pages, topics) of each page's topics
    trust: np.ndarray
    candidates: np.ndarray
    together: csr_array  # (pages, candidates) the cosine of their readers
    n: int

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(
            {"page": self.names.type, "rank": pa.int32(), "similar": self.names.type, "score": pa.float64()}
        )

    def rows(self, asked: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        others = (self.roots * self.trust[:, None])[self.candidates]
        step = nearest.SCORES_AT_ONCE // max(len(self.candidates), 1)
        for start in range(0, len(asked), step):
            ids = np.array(asked["id"][start : start + step])
            scores = (self.roots[ids] @ others.T + self.together[ids].toarray()) / 2
            scores[ids[:, None] == self.candidates] = -np.inf
            row, rank, column = nearest.top(scores, self.n)
            columns = [
                self.names.take(ids[row]),
                rank,
                self.names.take(self.candidates[column]),
                scores[row, column],
            ]
            yield pa.record_batch(columns, schema=self.schema)


def _roots(block: UserDays, fading: Fading, day: int) -> np.ndarray:
    return np.sqrt(fading.expected(block.days.sums_on(day)))


def _nearest_users(
    block: UserDays, users: pa.Array, roots: np.ndarray, fading: Fading, day: int, n: int
) -> pa.Table:
    themselves = np.arange(len(users)), positions(users, block.users)
    parts = [
        pa.table(
            {"user": users.take(asked), "similar": block.users.take(other), "score": np.minimum(score, 1)}
        )
        for asked, _, other, score in nearest.best_others(roots, _roots(block, fading, day), n, themselves)
    ]
    return pa.concat_tables(parts)


def _typical(rows: pa.Table, usual: int, n: int) -> pa.Table:
    """A day that was not itself about the topic is no example, whatever its user's lasting mix."""
    weight, observed, pages = (np.array(rows[name]) for name in ("weight", "observed", "pages"))
    about = observed >= weight / 2
    rows = rows.append_column("score", [weight + about + (about & (pages >= usual) & (observed >= 0.5))])
    return _best([rows.filter(pages > 0)], "topic", "score", "user", n).drop_columns("rank")


def _best(parts: list[pa.Table], by: str, score: str, tie: str, n: int) -> pa.Table:
    """The `n` best rows in each group, with their `rank`. Each value of `tie` comes once in a group."""
    rows = pa.concat_tables(parts)
    keys = [
        (by, "ascending"),
        (score, "descending"),
        *((name, "ascending") for name in (tie, "day") if name in rows.column_names),
    ]
    rows = rows.sort_by(keys)
    frame = rows.select([by, tie]).to_pandas().drop_duplicates()
    ranks = frame.groupby(by).cumcount() + 1
    ranks = ranks[ranks <= n]
    return rows.take(ranks.index.to_numpy(np.int64)).append_column("rank", [ranks.to_numpy(np.int32)])
