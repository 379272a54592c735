"""Derives each daily table from judged requests. The catalogue names these functions.

Each gets all the requests of some users' days, and gives their rows of its table in order of day.
"""

from functools import cached_property

import numpy as np

from topiclib.core.catalogue import COUNTS, DOCUMENT_LABELS
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch
from topiclib.ingest.reasons import LEARNED, Reason
from topiclib.ingest.robots.address_days import AddressDays
from topiclib.storage import visits


class JudgedRequests:
    """A bucket's requests with their verdicts, and what several tables need of them.

    `rows` has the columns of `requests`, with text as dictionaries and days as their numbers. They are in
    order of day, user and time.
    """

    def __init__(self, rows: Batch) -> None:
        self.rows = rows

    @cached_property
    def views(self) -> Batch:
        """The rows that count, with their views as `count`."""
        views = self.rows.filter(np.asarray(self.rows["views"]) > 0)
        return columns.with_columns(views, count=views["views"])

    @cached_property
    def counts(self) -> Batch:
        return columns.sum_duplicates(self.views.select(COUNTS.schema.names), "count", by=columns.ranks)


def requests(judged: JudgedRequests) -> Batch:
    return judged.rows


def counts(judged: JudgedRequests) -> Batch:
    return judged.counts


def visit_parts(judged: JudgedRequests) -> Batch:
    return visits.cut_into_parts(judged.views)


def address_days(judged: JudgedRequests) -> Batch:
    """The evidence, in which the views that it has led to be dropped still count."""
    candidates = {reason.value for reason in (Reason.VIEW, Reason.PROBING, *LEARNED)}
    is_candidate = columns.map_distinct(candidates.__contains__, judged.rows["verdict"]).numbers(bool)
    return AddressDays(judged.rows, is_candidate).table


def document_labels(judged: JudgedRequests) -> Batch:
    """The commonest label of each user's day. A row that counts in another file still gives its label."""
    rows = judged.rows.filter(judged.rows["label"].is_valid())
    if len(rows):
        has_views = np.isin(_user_day_hashes(rows), _user_day_hashes(judged.views))
        rows = rows.filter(has_views & ~columns.match_regex(rows["verdict"], f"^{Reason.REPLACED}$"))
    votes = columns.sum_duplicates(
        rows.select([*DOCUMENT_LABELS.schema.names, "lines"]), "lines", by=columns.ranks
    )
    return columns.top_row_by_key(votes, DOCUMENT_LABELS.grain, "lines")


def _user_day_hashes(rows: Batch) -> np.ndarray:
    return columns.combine_hashes(columns.codes(rows["user"]), np.asarray(rows["day"]))
