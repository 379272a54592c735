"""From outcomes to one document for each user, whose `state` is the outcome and the active days."""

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


def labelled(corpus: CorpusData) -> tuple[CorpusData, Outcome]:
    """Views from an outcome's day on are left out. A user with no outcome has NaN. The caller releases it."""
    if not corpus.side_table:
        raise InputError("the supervised model needs outcomes")
    joined = corpus.blocks_with(corpus.side_table.rows)
    if fault := joined.gather(_fault, _last):
        raise InputError(fault)
    if user := joined.gather(_repeated, _last):
        name = corpus.side_table.given_as(user)
        raise InputError(f"the user {name!r} has different outcomes or days: give one row for each user")
    blocks = joined.map(_labelled)
    joined.release()
    sums = blocks.sum(_sums)
    if not sums or not sums.users:
        raise InputError("no user with an outcome has any view before its day")
    mean = sums.total / sums.users
    if (variance := sums.squares / sums.users - mean**2) <= 1e-12 * mean**2:
        raise InputError(f"all the outcomes that match a user are {mean:g}, so there is nothing to predict")
    outcome = Outcome(not sums.not_binary, sums.users, mean, float(np.sqrt(variance)))
    return replace(corpus, build=lambda _: blocks), outcome


def _parsed(rows: pa.Table) -> pd.DataFrame:
    """Adds `value` and `end`, which are NaN where they cannot be read."""
    found = rows.to_pandas().astype(object)
    texts = pd.Series(found["outcome"].map(lambda text: text.strip().lower()), dtype=object)
    values = pd.to_numeric(texts.map(lambda text: _WORDS.get(text, text)), errors="coerce").astype(float)
    days = pd.to_datetime(
        found["day"].fillna("").map(lambda text: text.strip()[:10]), format="%Y-%m-%d", errors="coerce"
    )
    ends = np.where(days.isna(), np.nan, days.to_numpy("datetime64[D]").astype(np.int64))
    return found.assign(
        value=values.where(np.isfinite(values)), end=np.where(found["day"].isna(), _NEVER, ends)
    )


def _fault(joined: tuple[Block, pa.Table]) -> str:
    rows = _parsed(joined[1])
    if len(bad := rows["outcome"][rows["value"].isna()]):
        return f"an outcome must be a number, true or false, or yes or no, not {bad.max()!r}"
    if len(bad := rows["day"][rows["end"].isna()]):
        return f"an outcome's day must be a date such as 2025-03-01, not {bad.max()!r}"
    return ""


def _repeated(joined: tuple[Block, pa.Table]) -> str:
    users = _parsed(joined[1]).drop_duplicates(["user", "value", "end"])["user"]
    return max(users[users.duplicated()], default="")


def _last(faults: list[str]) -> str:
    return max(faults)


def _labelled(joined: tuple[Block, pa.Table]) -> Block | None:
    block = joined[0]
    rows = _parsed(joined[1]).drop_duplicates("user").set_index("user")
    ends = rows["end"].reindex(block.users.to_pylist()).fillna(_NEVER).to_numpy()
    if not (earlier := block.days < ends[block.document_users]).any():
        return None
    block = block.take_days(earlier)
    values = rows["value"].reindex(block.users.to_pylist()).to_numpy(np.float64)
    return replace(block.pooled(), state=np.column_stack([values, block.active_days]))


def outcomes_and_days(block: Block) -> tuple[np.ndarray, np.ndarray]:
    assert block.state is not None
    return block.state[:, 0], block.state[:, 1]


def _sums(block: Block) -> _OutcomeSums:
    values, _ = outcomes_and_days(block)
    known = values[~np.isnan(values)]
    return _OutcomeSums(
        len(known), int((~np.isin(known, (0, 1))).sum()), float(known.sum()), float(known @ known)
    )
