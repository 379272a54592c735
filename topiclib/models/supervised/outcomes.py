"""Joins outcomes to users. Each becomes one document, whose `state` is the outcome and the active days."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from topiclib.core.errors import InputError
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.corpus.side_tables import SideColumns
from topiclib.models.supervised.regression import Outcome

COLUMNS = SideColumns("outcomes", users=("user",), values=("outcome",), optional=("day",))

_WORDS = dict.fromkeys(("true", "t", "yes", "y"), "1") | dict.fromkeys(("false", "f", "no", "n"), "0")
_NEVER = np.iinfo(np.int32).max


class _OutcomeSums(NamedTuple):
    users: int
    not_binary: int
    total: float
    squares: float


def label_users(corpus: CorpusData) -> tuple[CorpusData, Outcome]:
    """Returns a corpus of one document for each user, and the outcome's statistics.

    Views from an outcome's day on are left out. A user with no outcome has NaN. The caller releases the
    corpus's blocks.
    """
    if not corpus.side_table:
        raise InputError("the supervised model needs outcomes")
    joined = corpus.blocks_with(corpus.side_table.rows)
    fault = joined.gather(_find_unreadable, _pick_one)
    if fault:
        raise InputError(fault)
    user = joined.gather(_find_conflict, _pick_one)
    if user:
        name = corpus.side_table.given_as(user)
        raise InputError(f"the user {name!r} has different outcomes or days: give one row for each user")
    blocks = joined.map(_label_block)
    joined.release()
    sums = blocks.sum(_outcome_sums)
    if not sums or not sums.users:
        raise InputError("no user with an outcome has any view before its day")
    mean = sums.total / sums.users
    variance = sums.squares / sums.users - mean**2
    if variance <= 1e-12 * mean**2:
        raise InputError(f"all the outcomes that match a user are {mean:g}, so there is nothing to predict")
    outcome = Outcome(not sums.not_binary, sums.users, mean, float(np.sqrt(variance)))
    return replace(corpus, build=lambda _: blocks), outcome


def _parse(rows: pa.Table) -> pd.DataFrame:
    """Adds the outcome as a `value` and its day number as `end`, or NaN where unreadable."""
    frame = rows.to_pandas().astype(object)
    texts = pd.Series(frame["outcome"].map(lambda text: text.strip().lower()), dtype=object)
    values = pd.to_numeric(texts.map(lambda text: _WORDS.get(text, text)), errors="coerce").astype(float)
    days = pd.to_datetime(
        frame["day"].fillna("").map(lambda text: text.strip()[:10]), format="%Y-%m-%d", errors="coerce"
    )
    ends = np.where(days.isna(), np.nan, days.to_numpy("datetime64[D]").astype(np.int64))
    return frame.assign(
        value=values.where(np.isfinite(values)), end=np.where(frame["day"].isna(), _NEVER, ends)
    )


def _find_unreadable(joined: tuple[Block, pa.Table]) -> str:
    """A message about an outcome or a day that cannot be read, or else ""."""
    rows = _parse(joined[1])
    bad_outcomes = rows["outcome"][rows["value"].isna()]
    if len(bad_outcomes):
        return f"an outcome must be a number, true or false, or yes or no, not {bad_outcomes.max()!r}"
    bad_days = rows["day"][rows["end"].isna()]
    if len(bad_days):
        return f"an outcome's day must be a date such as 2025-03-01, not {bad_days.max()!r}"
    return ""


def _find_conflict(joined: tuple[Block, pa.Table]) -> str:
    """A user who has rows that disagree, or else ""."""
    users = _parse(joined[1]).drop_duplicates(["user", "value", "end"])["user"]
    return max(users[users.duplicated()], default="")


def _pick_one(texts: list[str]) -> str:
    """Picks one of the blocks' texts, the same however users are partitioned."""
    return max(texts)


def _label_block(joined: tuple[Block, pa.Table]) -> Block | None:
    block = joined[0]
    rows = _parse(joined[1]).drop_duplicates("user").set_index("user")
    ends = rows["end"].reindex(block.users.to_pylist()).fillna(_NEVER).to_numpy()
    earlier = block.days < ends[block.document_users]
    if not earlier.any():
        return None
    block = block.take_days(earlier)
    values = rows["value"].reindex(block.users.to_pylist()).to_numpy(np.float64)
    return replace(block.pool_days(), state=np.column_stack([values, block.active_days]))


def outcomes_and_days(block: Block) -> tuple[np.ndarray, np.ndarray]:
    assert block.state is not None
    return block.state[:, 0], block.state[:, 1]


def _outcome_sums(block: Block) -> _OutcomeSums:
    values, _ = outcomes_and_days(block)
    outcomes = values[~np.isnan(values)]
    return _OutcomeSums(
        len(outcomes),
        int((~np.isin(outcomes, (0, 1))).sum()),
        float(outcomes.sum()),
        float(outcomes @ outcomes),
    )
