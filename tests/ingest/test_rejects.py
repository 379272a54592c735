import pytest

from topiclib.ingest.accounting import rejects
from topiclib.ingest.accounting.line_counts import IngestResult, LineCount
from topiclib.ingest.reasons import Reason
from topiclib.storage.sources import Source

SOURCE = Source(id="a", file="a.log", digest="", size=1, head="", rules="", counted_in="a")


@pytest.mark.parametrize(
    ("good", "bad", "limit", "fails"),
    [
        (0, 10, 0, False),
        (0, 11, 0.99, True),
        (0, 11, 1, False),
        (380, 20, 0.05, False),
        (379, 20, 0.05, True),
    ],
)
def test_a_file_fails_past_its_own_share_and_a_handful(good, bad, limit, fails):
    accounts = [
        LineCount(SOURCE, Reason.ASSET, good),
        LineCount(SOURCE, Reason.BAD_TIME, bad, ("never",)),
        LineCount(SOURCE.model_copy(update={"id": "b"}), Reason.VIEW, 10**6),
    ]
    assert bool(rejects.failure_message(IngestResult(accounts), limit)) == fails


def test_only_the_shape_of_a_line_is_kept():
    line = 'jürg 192.0.2.1 [10/Jun/2025] "GET /a_b?c=Ab1 HTTP/1.1"'
    (row,) = rejects.sample([LineCount(SOURCE, Reason.NOT_A_LOG_LINE, 1, (line,))])
    assert row["line"] == 'xxxx 000.0.0.0 [00/Jun/0000] "GET /x_x?x=xx0 HTTP/0.0"'
