"""What is like a page or a user, and what is typical of a topic.

Two mixes are as alike as Σ √(p q), Bhattacharyya's coefficient: 1 if they are the same, and 0 if they share
no topic.
"""

from __future__ import annotations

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
from topiclib.corpus.text.reading import Reading
from topiclib.engines import Blocks, Table
from topiclib.fitted import naming, tables
from topiclib.fitted.answers import spelling, user_days, user_names
from topiclib.fitted.answers.user_days import UserDays
from topiclib.fitted.answers.user_names import UserNames
from topiclib.fitted.saved import Fitted
from topiclib.fitted.serving import ForecastModel, validate_length
from topiclib.inference import nearest
from topiclib.inference.decayed_mixes import MixPredictor
from topiclib.inference.text.features import Features, TextSpace
from topiclib.inference.text.placing import memberships_of

CANDIDATES = 20_000  # the most visited pages, among which similar ones are sought
PRIOR_VISITS = 3  # a page with this many visits has a reliability of one half
MAX_USERS = 10_000  # in one call


def similar_pages(fitted: Fitted, pages: Any, n: int, lookup: UserNames) -> Table:
    """Half of a score is how alike two pages' topics are, and half how far they have the same readers.

    Where either has few visits, the likeness of their texts stands in for that of their readers.
    """
    user_days.require_mixes(fitted)
    n = validate_length(n)
    model = ForecastModel.of(fitted)
    names = model.names
    site = model.site
    if pages is None:
        page_ids = np.arange(len(names))
    else:
        requested = lookup.stored_pages(user_names.as_name_list(pages, "page"), names)
        page_ids = _page_ids(fitted, pa.array(requested))
    visits = site.popularity.visits
    roots = np.sqrt(memberships_of(site.topics, np.array(fitted.record.topic_shares)))
    reading = fitted.record.reading
    strength = reading.strength if reading else 0
    unopened = np.flatnonzero(visits < 0.5)[: CANDIDATES if strength else 0]
    candidates = np.union1d(tables.largest(visits, CANDIDATES), unopened)
    candidates = candidates[~naming.are_erased(names.take(candidates))]
    texts = _Texts.of(reading, fitted.pages(), visits, candidates) if reading and strength else None
    evidence = visits[candidates] + (strength * texts.candidates.has_text if texts else 0)
    reliability = evidence / (evidence + PRIOR_VISITS)
    cosines = site.similarity[:, candidates].sqrt()
    task = _SimilarPages(names, roots, reliability, candidates, cosines, texts, n)
    return (
        Table.of(pa.table({"id": page_ids}))
        .to_engine(fitted.table("users").engine)
        .map(task.rows, task.schema)
    )


def similar_users(fitted: Fitted, users: Any, n: int, names: UserNames) -> Table:
    """For each of the users, the `n` others whose profiles are most like theirs."""
    topic_ids = user_days.topic_ids(fitted)
    n = validate_length(n)
    requested = user_names.as_name_list(users, "user")
    if len(requested) > MAX_USERS:
        raise InputError(f"{len(requested):,} users at once are past the limit of {MAX_USERS:,}")
    stored = pa.array(names.known(requested, fitted.table("users"))).unique()
    queries = UserDays.of(fitted.table("mixes").select(user_days.COLUMNS).of_users(stored), topic_ids)
    fading = user_days.mix_predictor(fitted)
    day = day_number(fitted.record.last_day) + 1
    task = partial(
        _nearest_users,
        users=queries.users,
        roots=_profile_roots(queries, fading, day),
        fading=fading,
        day=day,
        n=n,
    )
    blocks = user_days.blocks(fitted)
    best = blocks.gather(task, partial(_top_per_group, by="user", score="score", tie="similar", n=n))
    blocks.release()
    return blocks.small_table(best.select(["user", "rank", "similar", "score"]))


def examples(fitted: Fitted, n: int) -> Table:
    """Each topic's `n` most typical user-days.

    A document with few pages is pure by chance, so those of at least the mean length come first.
    """
    user_days.require_mixes(fitted)
    n = validate_length(n)
    size = fitted.record.corpus
    mean_pages = size["non_zeros"] // max(size["documents"], 1)
    pieces = Blocks.of_table(fitted.table("mixes").select([*user_days.COLUMNS, "weight"]))
    best = pieces.gather(
        partial(_typical_days, mean_pages=mean_pages, n=n),
        partial(_top_per_group, by="topic", score="score", tie="user", n=n),
    )
    pieces.release()
    return pieces.small_table(best.select(["topic", "rank", "day", "user", "weight"]))


def _page_ids(fitted: Fitted, requested: pa.Array) -> np.ndarray:
    """Looks pages up by name, or else by title. An unknown page is an error."""
    pages = fitted.pages(["title"])
    by_name, by_title = (positions(requested, column.combine_chunks()) for column in pages.columns)
    ids = np.where(by_name >= 0, by_name, by_title)
    if (ids < 0).any():
        texts = pa.concat_arrays([column.combine_chunks().cast(pa.string()) for column in pages.columns])
        names = Table.of(pa.table({"user": texts.drop_null()}))
        raise InputError(spelling.unknown_name_message("page", requested[ids.argmin()].as_py(), names))
    return pd.unique(ids)


class _Texts(NamedTuple):
    space: TextSpace
    pages: pa.Table
    weights: np.ndarray  # (pages,) of each one's text against its readers, if it has any text
    candidates: Features
    candidate_weights: np.ndarray

    @classmethod
    def of(cls, reading: Reading, pages: pa.Table, visits: np.ndarray, candidates: np.ndarray) -> _Texts:
        space, features = TextSpace.learn(reading.boilerplate, pages.take(candidates))
        weights = reading.strength / (reading.strength + visits)
        return cls(space, pages.combine_chunks(), weights, features, weights[candidates])

    def blend(self, ids: np.ndarray, of_readers: np.ndarray) -> np.ndarray:
        """(those pages, candidates) the cosines of their readers, with those of their texts mixed in."""
        features = self.space.features(self.pages.take(ids))
        weights = np.maximum(self.weights[ids, None], self.candidate_weights)
        weights *= np.outer(features.has_text, self.candidates.has_text)
        return (1 - weights) * of_readers + weights * np.clip(features.cosines(self.candidates), 0, 1)


class _SimilarPages(NamedTuple):
    names: pa.Array
    roots: np.ndarray  # (pages, topics) the square roots of each page's distribution over topics
    reliability: np.ndarray  # (candidates,)
    candidates: np.ndarray
    cosines: csr_array  # (pages, candidates) the cosine similarity of their readers
    texts: _Texts | None
    n: int

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(
            {"page": self.names.type, "rank": pa.int32(), "similar": self.names.type, "score": pa.float64()}
        )

    def rows(self, queries: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        candidate_roots = self.roots[self.candidates] * self.reliability[:, None]
        step = nearest.SCORES_AT_ONCE // max(len(self.candidates), 1)
        for start in range(0, len(queries), step):
            ids = np.array(queries["id"][start : start + step])
            likeness = self.cosines[ids].toarray()
            if self.texts:
                likeness = self.texts.blend(ids, likeness)
            scores = (self.roots[ids] @ candidate_roots.T + likeness) / 2
            scores[ids[:, None] == self.candidates] = -np.inf
            row, rank, column = nearest.top(scores, self.n)
            columns = [
                self.names.take(ids[row]),
                rank,
                self.names.take(self.candidates[column]),
                scores[row, column],
            ]
            yield pa.record_batch(columns, schema=self.schema)


def _profile_roots(block: UserDays, fading: MixPredictor, day: int) -> np.ndarray:
    return np.sqrt(fading.expected(block.days.sums_on(day)))


def _nearest_users(
    block: UserDays, users: pa.Array, roots: np.ndarray, fading: MixPredictor, day: int, n: int
) -> pa.Table:
    themselves = np.arange(len(users)), positions(users, block.users)
    parts = [
        pa.table(
            {"user": users.take(query), "similar": block.users.take(neighbour), "score": np.minimum(score, 1)}
        )
        for query, _, neighbour, score in nearest.nearest_rows(
            roots, _profile_roots(block, fading, day), n, themselves
        )
    ]
    return pa.concat_tables(parts)


def _typical_days(rows: pa.Table, mean_pages: int, n: int) -> pa.Table:
    """Each topic's best examples. Days that were themselves about it rank above their user's other days."""
    weight, observed, pages = (np.array(rows[name]) for name in ("weight", "observed", "pages"))
    is_on_topic = observed >= weight / 2
    is_clear = is_on_topic & (pages >= mean_pages) & (observed >= 0.5)
    rows = rows.append_column("score", [weight + is_on_topic + is_clear])
    return _top_per_group([rows.filter(pages > 0)], "topic", "score", "user", n).drop_columns("rank")


def _top_per_group(parts: list[pa.Table], by: str, score: str, tie: str, n: int) -> pa.Table:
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
