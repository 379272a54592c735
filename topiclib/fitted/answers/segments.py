"""How groups of users differ in their topics. Each user counts once, however much they read."""

import unicodedata
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import ndtri

from topiclib.core.errors import InputError
from topiclib.core.formatting import pluralize
from topiclib.core.numerics.intervals import LEVELS
from topiclib.corpus import side_tables
from topiclib.corpus.lookup import positions
from topiclib.corpus.side_tables import SideColumns, SideRows
from topiclib.engines import Blocks, Table
from topiclib.fitted.answers import user_days, user_names
from topiclib.fitted.answers.user_days import UserDays
from topiclib.fitted.answers.user_names import TableFile, UserNames
from topiclib.fitted.saved import Fitted
from topiclib.inference.passes import normalised
from topiclib.inference.states import as_lists, as_matrix

COLUMNS = SideColumns("attributes", users=("user",), values=("segment",))
MIN_USERS = 10  # of a segment that is listed
MAX_SEGMENTS = 1_000
MAX_SPELLINGS = 10 * MAX_SEGMENTS  # of all segments together
PRIOR_USERS = 2  # a pseudo-count of users, which shrinks each segment's variance towards the overall one

_MIXES = pa.schema({"user": pa.string(), "mix": pa.list_(pa.float64())})
_EVERYBODY = ""  # no segment has that name


def segments(fitted: Fitted, attributes: Any, by: str, names: UserNames) -> Table:
    """Compares the groups in the column `by` of a frame or a `TableFile`. A file's segments are text."""
    users = fitted.table("users")
    rows = _segment_rows(fitted, names.read(attributes, COLUMNS, {"segment": by}, users))
    if not isinstance(attributes, TableFile):
        rows = rows.set_column(0, "segment", side_tables.restore_type(rows["segment"], attributes, by))
    return users.from_arrow(rows)


def _segment_rows(fitted: Fitted, side_rows: SideRows) -> pa.Table:
    ids = user_days.topic_ids(fitted)
    blocks = user_days.blocks(fitted)
    attributes, warning = side_tables.match_users(fitted.table("users"), side_rows, COLUMNS, blocks.cores)
    block_sums = Blocks.by_user(
        attributes.rows,
        blocks.table(_user_mixes, _MIXES),
        partial(_segment_sums, n_topics=len(ids)),
        blocks.cores,
    )
    sums = block_sums.gather(_first_segments, _add_sums)
    for engine in (block_sums, blocks):
        engine.release()
    n_spellings = len(sums) - 1
    sums = _merge_spellings(sums)
    if len(sums) > MAX_SEGMENTS + 1 or n_spellings > MAX_SPELLINGS:
        raise InputError(
            f"there are more than {MAX_SEGMENTS:,} segments, which is the limit: group the values"
        )
    if len(sums) < 2:
        raise InputError("no user with such an attribute has opened any page of the model")
    if warning:
        user_names.warn(warning)
    numbers = pd.to_numeric(sums.index, errors="coerce").fillna(-np.inf)
    sums = sums.iloc[np.argsort(numbers, kind="stable")]
    is_small = (sums[0] < MIN_USERS) & (sums.index != _EVERYBODY)
    if is_small.any():
        user_names.warn(
            f"too small to tell, with under {MIN_USERS} users, and so left out: "
            f"{pluralize(int(is_small.sum()), 'segment')} of {len(sums) - 1:,}"
        )
    rows = _compare_segments(sums[~is_small], ids)
    labels = fitted.table("labels").arrow()
    return rows.append_column("name", labels["name"].take(positions(rows["topic"], labels["topic"])))


def _segment_key(segment: str) -> str:
    """The same for values that differ only in case, spacing or Unicode's form."""
    return " ".join(unicodedata.normalize("NFC", segment).casefold().split()) or segment


def _merge_spellings(sums: pd.DataFrame) -> pd.DataFrame:
    """Adds up the spellings of each segment, under the one that most users have."""
    names: dict[str, str] = {}
    for spelling in sums.sort_values(0, ascending=False, kind="stable").index:
        names.setdefault(_segment_key(spelling), spelling)
    return sums.groupby(lambda spelling: names[_segment_key(spelling)]).sum()


def _compare_segments(sums: pd.DataFrame, ids: np.ndarray) -> pa.Table:
    """Each segment's share and lift of each topic, with the lift's interval by the delta method.

    The interval allows for a segment being a part of everybody.
    """
    values = sums.to_numpy()
    users = values[:, :1]
    totals, squares = np.split(values[:, 1:], 2, axis=1)
    means = totals / users
    scatter = np.maximum(squares - totals**2 / users, 0)
    overall = means[0]
    overall_variance = scatter[0] / max(users[0, 0] - 1, 1)
    user_shares = users[1:] / users[0]
    variances = (scatter[1:] + PRIOR_USERS * overall_variance) / (users[1:] - 1 + PRIOR_USERS)
    lifts = means[1:] / overall
    segment_terms = (1 - lifts * user_shares) ** 2 * variances / users[1:]
    remainder_terms = lifts**2 * (1 - user_shares) * overall_variance / users[0]
    errors = np.sqrt(segment_terms + remainder_terms) / overall
    low, high = (np.maximum(lifts + errors * ndtri(level), 0).ravel() for level in LEVELS)
    keys = {
        "segment": pa.array(np.repeat(np.array(sums.index[1:], object), len(ids)), pa.string()),
        "topic": np.tile(ids, len(lifts)).astype(np.int32),
    }
    numbers = {"share": means[1:].ravel(), "lift": lifts.ravel(), "low": low, "high": high}
    return pa.table(keys | numbers | {"users": np.repeat(users[1:, 0], len(ids)).astype(np.int64)})


def _user_mixes(block: UserDays) -> Iterator[pa.RecordBatch]:
    sums = np.add.reduceat(block.days.topic_counts, block.days.user_starts[:-1])
    rows = pa.record_batch([block.users.cast(pa.string()), as_lists(normalised(sums + 1e-12))], schema=_MIXES)
    yield rows.filter(sums.any(axis=1))


def _segment_sums(attributes: pa.Table, mixes: pa.Table, n_topics: int) -> pd.DataFrame:
    """For each segment and for everybody: its users, and the sums of their mixes and of the squares."""
    user_rows = positions(attributes["user"], mixes["user"].combine_chunks())
    pairs = pd.DataFrame({"row": user_rows, "segment": attributes["segment"].to_pylist()})[user_rows >= 0]
    pairs = pd.concat([pairs, pairs.assign(segment=_EVERYBODY)]).sort_values("segment")
    keys = {segment: _segment_key(segment) for segment in pairs["segment"].unique()}
    pairs = pairs.assign(key=pairs["segment"].map(keys)).drop_duplicates(["row", "key"])
    user_mixes = as_matrix(mixes["mix"], n_topics)[pairs["row"].to_numpy(np.int64)]
    return (
        pd.DataFrame(np.column_stack([np.ones(len(user_mixes)), user_mixes, user_mixes**2]))
        .groupby(pairs["segment"].to_numpy())
        .sum()
    )


def _first_segments(sums: pd.DataFrame) -> pd.DataFrame:
    """Truncates the sums to just enough segments to tell that there are too many."""
    return sums.head(MAX_SPELLINGS + 2)


def _add_sums(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return _first_segments(pd.concat(parts).groupby(level=0).sum())
