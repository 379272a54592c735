"""The users to address for a topic: by the chance that they come for it, their interest, or its rise."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa
from scipy.special import expit

from topiclib.core.errors import InputError
from topiclib.core.formatting import pluralize
from topiclib.core.numerics.blas import one_blas_thread
from topiclib.core.settings.values import check_choice, check_integer
from topiclib.corpus import events
from topiclib.corpus.dates import day_number
from topiclib.corpus.lookup import positions
from topiclib.engines import Blocks, Table
from topiclib.files.parquet import conform_to_schema
from topiclib.fitted.answers import moves, user_days, user_names
from topiclib.fitted.answers.user_days import UserDays
from topiclib.fitted.saved import Fitted
from topiclib.inference import returning
from topiclib.inference.decayed_mixes import MixPredictor
from topiclib.inference.returning import Activity, ReturnModel

HIGH_LIFT = 2  # an interest is high if it is this multiple of the site's share
HIGH_POINTS = 0.05  # and at least this far above it
CLEAR_RISE = 0.1
MIN_RISE = 0.01
RISE_DAYS = 30
SAMPLE_NON_ZEROS = 1_000_000
COLUMNS = ("day", "user", "page", "views")

Order = Literal["chance", "share"]
ReadActivity = Callable[[pa.Table], Activity]


def audience(
    fitted: Fitted, topic: int | str, rising: bool, active_within: int | None, n: int | None, by: Order
) -> Table:
    """Without `n`, the users whose interest is high or has clearly risen."""
    check_choice("by", by, get_args(Order))
    n = None if n is None else check_integer("n", n, least=1)
    ids = user_days.topic_ids(fitted).tolist()
    topic_id = _topic_id(fitted, topic)
    fading = user_days.mix_predictor(fitted)
    day = day_number(fitted.record.last_day) + 1
    within = np.inf if active_within is None else check_integer("active_within", active_within, least=1)
    site_share = fading.population[ids.index(topic_id)] - 1e-9
    if rising:
        threshold = CLEAR_RISE if n is None else MIN_RISE
    elif n is None:
        threshold = min(max(HIGH_LIFT * site_share, site_share + HIGH_POINTS), (1 + site_share) / 2)
    else:
        threshold = site_share if by == "share" else 0

    numbers = {"weight": pa.float64(), "change": pa.float64()}
    schema = pa.schema({"user": user_days.user_type(fitted)} | numbers | {"last_day": pa.date32()})
    blocks = user_days.blocks(fitted)
    trend = moves.learn_trend(blocks, fitted) if rising else None
    rows = blocks.table(
        _Interests(fading, ids.index(topic_id), day, day - within, trend, threshold, schema).rows, schema
    )
    rows = _with_chances(rows, fitted, fitted.record.topic_ids.index(topic_id))
    first = "change" if rising else {"chance": "log_odds", "share": "weight"}[by]
    ordered = rows.ordered([(first, True), ("weight", True), ("user", False)], n)
    return ordered.select([*schema.names, "chance"])


def activity_reader(fitted: Fitted) -> ReadActivity:
    return partial(
        Activity.of_events,
        page_names=fitted.page_names,
        main_topics=fitted.main_topics()[0],
        n_topics=len(fitted.record.topic_ids),
    )


def sampling_rate(fitted: Fitted) -> float:
    return min(SAMPLE_NON_ZEROS / max(fitted.record.corpus["non_zeros"], 1), 1)


def _topic_id(fitted: Fitted, topic: int | str) -> int:
    """The id of the one topic that has this id, label or name."""
    labels = fitted.table("labels").arrow().sort_by("topic").to_pylist()
    for column in ("topic", "label", "name"):
        matches = [row["topic"] for row in labels if str(row[column]).casefold() == str(topic).casefold()]
        if len(matches) == 1:
            return int(matches[0])
    ids = ", ".join(str(row["topic"]) for row in labels)
    raise InputError(f"the model has no single topic {topic!r}; its topics are {ids}")


def _with_chances(rows: Table, fitted: Fitted, column: int) -> Table:
    """The rows with the columns `log_odds` and `chance`. Those are empty if the chance cannot be learned."""
    schema = pa.schema([*rows.schema, ("log_odds", pa.float64()), ("chance", pa.float64())])
    if not fitted.events:
        user_names.warn(
            "this model was saved without its events, so the audience goes by share: fit it again"
        )
        return rows.map(partial(_without_chances, schema), schema)
    views = fitted.all_events().select(COLUMNS)
    read = activity_reader(fitted)
    end = day_number(fitted.record.last_day) + 1
    task = partial(_learn, read, end, fitted.record.corpus["pages"])
    model = events.on_sample(views, sampling_rate(fitted), task)
    if not model:
        user_names.warn("one day cannot tell who comes back, so the audience goes by share")
        return rows.map(partial(_without_chances, schema), schema)
    if model.horizon < returning.HORIZON:
        user_names.warn(
            f"the history is too short to look {returning.HORIZON} days ahead, so the chance is that of the "
            f"next {pluralize(model.horizon, 'day')}"
        )
    n_blocks = user_days.block_count(views, 4 * fitted.record.corpus["non_zeros"])
    blocks = Blocks.by_user(rows, views, partial(_add_chances, read, model, column), n_blocks)
    return blocks.rows(schema)


# The rest runs on the workers.


class _Interests(NamedTuple):
    fading: MixPredictor
    topic_index: int
    day: int
    since: float
    trend: moves.DayFactors | None  # if only the rising are wanted
    threshold: float
    schema: pa.Schema

    def rows(self, block: UserDays) -> Iterator[pa.RecordBatch]:
        """The change is since 30 days ago or, for a user who came later, since the middle of their days."""
        users, days = block
        starts = days.user_starts
        reference_day = self.day - RISE_DAYS
        middles = days.days[(starts[:-1] + starts[1:] - 1) // 2] + 1
        earlier = np.where(days.days[starts[:-1]] < reference_day, reference_day, middles)
        weight = self.fading.expected(days.sums_on(self.day))[:, self.topic_index]
        before = self.fading.expected(days.sums_on(earlier))[:, self.topic_index]
        change = np.where(days.last_days >= earlier, weight - before, 0)
        chosen = (days.last_days >= self.since) & ((change if self.trend else weight) >= self.threshold)
        if self.trend:
            chosen &= moves.have_risen(days, self.trend, self.topic_index, reference_day)
        yield pa.record_batch([users, weight, change, days.last_days], schema=self.schema).filter(chosen)


def _learn(read: ReadActivity, end: int, n_pages: int, views: pa.Table) -> ReturnModel | None:
    with one_blas_thread():
        return returning.learn(read(views), end, n_pages)


def _add_chances(
    read: ReadActivity, model: ReturnModel, column: int, rows: pa.Table, views: pa.Table
) -> pa.Table:
    """A user whose days have all expired gets no chance."""
    activity = read(views)
    log_odds = np.append(model.log_odds(activity, np.array([column])), -np.inf)[
        positions(rows["user"], activity.users)
    ]
    log_odds = log_odds.round(8)  # so that like users tie on any engine
    return rows.append_column("log_odds", [log_odds]).append_column("chance", [expit(log_odds)])


def _without_chances(schema: pa.Schema, rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    yield conform_to_schema(rows, schema)
