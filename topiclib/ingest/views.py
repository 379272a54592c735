"""Which methods and statuses make a view."""

from __future__ import annotations

from pyspark.sql import Column
from pyspark.sql import functions as F

from topiclib import settings
from topiclib.ingest.reasons import Reason


def rules(method: Column, status: Column, options: settings.Views) -> list[tuple[Column, Reason]]:
    """Where the input has no method or no status, it is null and passes."""
    statuses = list(options.statuses)
    answered = status.isin(statuses) | F.concat(F.substring(status, 1, 1), F.lit("xx")).isin(statuses)
    return [(~F.upper(method).isin(list(options.methods)), Reason.METHOD), (~answered, Reason.STATUS)]
