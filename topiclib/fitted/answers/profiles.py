"""Each user's interests on a day, from their earlier days alone."""

import datetime as dt
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from topiclib.core.errors import InputError
from topiclib.corpus.dates import day_number
from topiclib.engines import Table
from topiclib.fitted.answers import user_days
from topiclib.fitted.answers.user_days import UserDays
from topiclib.fitted.saved import Fitted
from topiclib.fitted.serving import validate_day
from topiclib.inference.decayed_mixes import MixPredictor


def profiles(fitted: Fitted, day: dt.date | str | None) -> Table:
    """Each user's expected mix on the day, which by default is the day after the model's last."""
    ids = user_days.topic_ids(fitted)
    date = validate_day(fitted, day)
    record = fitted.record
    if date <= record.first_day:
        raise InputError(f"nobody had any views before {date}: the model's first day is {record.first_day}")
    if record.smoothed_until and date <= record.smoothed_until:
        raise InputError("this model kept only mixes that know the future: fit it again")
    columns = {
        "user": user_days.user_type(fitted),
        "last_day": pa.date32(),
        "active_days": pa.int32(),
        "main_topic": pa.int32(),
    }
    schema = pa.schema(columns | {f"topic_{topic}": pa.float64() for topic in ids})
    task = partial(
        _profile_rows, fading=user_days.mix_predictor(fitted), day=day_number(date), ids=ids, schema=schema
    )
    return user_days.blocks(fitted).table(task, schema)


def _profile_rows(
    block: UserDays, fading: MixPredictor, day: int, ids: np.ndarray, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    users, days = block
    active = np.bincount(days.day_users[days.days < day], minlength=len(users))
    mixes = fading.expected(days.sums_on(day))
    last_days = days.days[days.user_starts[:-1] + active - 1]
    columns = [users, last_days, active, ids[mixes.argmax(axis=1)], *np.ascontiguousarray(mixes.T)]
    yield pa.record_batch(columns, schema=schema).filter(active > 0)
