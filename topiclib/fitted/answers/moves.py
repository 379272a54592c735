"""Lasting changes of a user's interests, beyond chance.

What the site's trend explains is taken out of each day. A user's days are then cut in two where the parts
differ most, and the cut is tested against the same days in random orders. Whims and reloads are in those too,
so they need no model.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topiclib.core.numerics.jit import kernel
from topiclib.core.settings.values import whole
from topiclib.corpus.dates import day_number
from topiclib.engines import Blocks, Table
from topiclib.fitted.answers import user_days
from topiclib.fitted.answers.user_days import UserDays
from topiclib.fitted.saved import Fitted
from topiclib.inference.fading import Days
from topiclib.inference.passes import normalised

SHUFFLES = 199
MOST_AS_LARGE = 2  # shuffles that may explain as much as the true order does
CHANCE = (MOST_AS_LARGE + 1) / (SHUFFLES + 1)  # that a user who holds still passes the test
LEAST_DAYS = 3  # on each side of a cut
EARLIER_DAYS = 60  # active ones, before the span that is asked for
LEAST_SIZE = 0.15
HOLDS = 0.5  # of a change, in its later days
SEEN = 0.33  # of it, with the trend left in: to stay put while others move is no move
TREND_ROUNDS = 4
TREND_PRIOR = 2.0  # pages' worth of no trend, on each day and in each topic


class _DayFactors(NamedTuple):
    """A factor for each day and topic, by which users' own mixes give the day's totals."""

    days: np.ndarray
    factors: np.ndarray  # (days, topics)

    def expected(self, days: Days) -> np.ndarray:
        """(days, topics) each user's one mix, under each day's factors."""
        factors = self.factors[np.searchsorted(self.days, days.days)]
        firsts = days.user_starts[:-1]
        owners = days.owners
        seen = np.add.reduceat(days.evidence, firsts) + 1e-9
        mixes = normalised(seen)
        for _ in range(2):
            due = np.add.reduceat(normalised(mixes[owners] * factors) * days.worth[:, None], firsts) + 1e-9
            mixes = normalised(mixes * seen / due)
        return normalised(mixes[owners] * factors)


def moves(fitted: Fitted, days: int) -> Table:
    days = whole("days", days, least=1)
    return of_blocks(user_days.blocks(fitted), fitted, days)


def of_blocks(blocks: Blocks[UserDays], fitted: Fitted, days: int) -> Table:
    ids = user_days.topic_ids(fitted)
    stored = fitted.table("trends").arrow()["day"].cast(pa.int32())
    known = np.union1d(stored, [day_number(fitted.record.last_day)])
    trend = _DayFactors(known, np.ones((len(known), len(ids))))
    for _ in range(TREND_ROUNDS):
        seen, due = blocks.sum(partial(_totals, trend=trend))
        trend = trend._replace(
            factors=trend.factors * (seen + TREND_PRIOR) / (due + TREND_PRIOR * trend.factors)
        )
    columns = {
        "user": user_days.user_type(fitted),
        "day": pa.date32(),
        "from_topic": pa.int32(),
        "to_topic": pa.int32(),
    }
    schema = pa.schema(columns | {"size": pa.float64()})
    since = day_number(fitted.record.last_day) + 1 - days
    rows = blocks.table(partial(_rows, trend=trend, since=since, ids=ids, schema=schema), schema)
    return rows.ordered([("size", True), ("user", False)])


def _totals(block: UserDays, trend: _DayFactors) -> np.ndarray:
    """(2, days, topics) what returning users read, and what the trend expects of them."""
    days = block.days
    worth = days.worth * (np.diff(days.user_starts) > 1)[days.owners]
    places = np.arange(len(worth))
    by_day = csr_array(
        (worth, (np.searchsorted(trend.days, days.days), places)), (len(trend.days), len(places))
    )
    return np.array([by_day @ days.observed, by_day @ trend.expected(days)])


def _rows(
    block: UserDays, trend: _DayFactors, since: int, ids: np.ndarray, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    users, days = block
    residuals = days.observed - trend.expected(days)
    cuts, shifts = _changes(days.user_starts, days.days, days.observed, residuals, days.worth, since)
    sizes = np.minimum(np.abs(shifts).sum(axis=1) / 2, 1)
    columns = [users, days.days[cuts], ids[shifts.argmin(axis=1)], ids[shifts.argmax(axis=1)], sizes]
    yield pa.record_batch(columns, schema=schema).filter(sizes >= LEAST_SIZE)


@kernel
def _best_cut(residuals: np.ndarray, worth: np.ndarray, order: np.ndarray) -> tuple[int, float]:
    """The cut that explains most of the days' scatter, if they came in this order, and how much."""
    total = np.zeros(residuals.shape[1])
    whole_worth = 0.0
    for d in order:
        whole_worth += worth[d]
        for k in range(len(total)):
            total[k] += worth[d] * residuals[d, k]
    before = np.zeros(len(total))
    so_far = 0.0
    best_cut = 0
    most_explained = 0.0
    for at in range(len(order) - LEAST_DAYS):
        so_far += worth[order[at]]
        squares = 0.0
        for k in range(len(total)):
            before[k] += worth[order[at]] * residuals[order[at], k]
            squares += (before[k] - total[k] * so_far / whole_worth) ** 2
        explained = squares / (so_far * (whole_worth - so_far))
        if at + 1 >= LEAST_DAYS and explained > most_explained:
            best_cut = at + 1
            most_explained = explained
    return best_cut, most_explained


@kernel
def _beats_chance(residuals: np.ndarray, worth: np.ndarray, days: np.ndarray, explained: float) -> bool:
    """The shuffles are the same for every user, so no result depends on the blocks."""
    order = days.copy()
    state = 1  # of a Lehmer random number generator
    as_large = 0
    for _ in range(SHUFFLES):
        for at in range(len(order) - 1, 0, -1):
            state = state * 48_271 % 2_147_483_647
            other = state % (at + 1)
            order[at], order[other] = order[other], order[at]
        as_large += _best_cut(residuals, worth, order)[1] >= explained * (1 - 1e-9)
        if as_large > MOST_AS_LARGE:
            return False
    return True


@kernel
def _mean(residuals: np.ndarray, worth: np.ndarray, days: np.ndarray) -> np.ndarray:
    total = np.zeros(residuals.shape[1])
    for d in days:
        total += worth[d] * residuals[d]
    return total / worth[days].sum()


@kernel
def _changes(
    starts: np.ndarray,
    days: np.ndarray,
    observed: np.ndarray,
    residuals: np.ndarray,
    worth: np.ndarray,
    since: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For each user, the first day after a change, and the shift of their mix: zero if there is none."""
    cuts = starts[:-1].copy()
    shifts = np.zeros((len(starts) - 1, residuals.shape[1]))
    for user in range(len(cuts)):
        rows = np.arange(starts[user], starts[user + 1])
        rows = rows[worth[rows] > 0]
        rows = rows[max((days[rows] < since).sum() - EARLIER_DAYS, 0) :]
        while len(rows) >= 2 * LEAST_DAYS and days[rows[-LEAST_DAYS]] >= since:
            cut, explained = _best_cut(residuals, worth, rows)
            if not (cut and _beats_chance(residuals, worth, rows, explained)):
                break
            if days[rows[cut]] < since:  # an older change, which may hide a later one
                rows = rows[cut:]
                continue
            before = _mean(residuals, worth, rows[:cut])
            after = _mean(residuals, worth, rows[cut:])
            lately = _mean(residuals, worth, rows[-max((len(rows) - cut) // 2, LEAST_DAYS) :])
            seen = _mean(observed, worth, rows[cut:]) - _mean(observed, worth, rows[:cut])
            shift = after - before
            square = (shift**2).sum()
            if ((lately - before) * shift).sum() >= HOLDS * square and (seen * shift).sum() >= SEEN * square:
                cuts[user] = rows[cut]
                shifts[user] = shift
            break
    return cuts, shifts
