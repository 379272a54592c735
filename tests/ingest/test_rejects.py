import pytest

from topiclib.ingest import rejects
from topiclib.ingest.accounts import Account, Ingested
from topiclib.ingest.reasons import Reason
from topiclib.settings import Users
from topiclib.storage.manifest import Source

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
        Account(SOURCE, Reason.ASSET, good),
        Account(SOURCE, Reason.BAD_TIME, bad, ("never",)),
        Account(SOURCE.model_copy(update={"id": "b"}), Reason.VIEW, 10**6),
    ]
    assert bool(rejects.too_many(Ingested(accounts), limit)) == fails


@pytest.mark.parametrize(
    ("line", "options", "stored"),
    [
        ("192.0.2.1:80 [2001:DB8::1] 1:2:3:4:5:6:7:8 at 12:00:00", {}, "***:80 [***] *** at 12:00:00"),
        ('ada.isp.example - - [x] "GET /a?mail=b" 20', {}, '*** - - [x] "GET /a?***" 20'),
        ("ada 192.0.2.1", {"pseudonymize": "none"}, "ada 192.0.2.1"),
        ("jürg 192.0.2.1", {"pseudonymize": "all"}, "xxxx 000.0.0.0"),
        ("id=v7", {"cookie": "id"}, "xx=x0"),
    ],
)
def test_a_kept_line_names_nobody_who_has_a_pseudonym(line, options, stored):
    (row,) = rejects.sample([Account(SOURCE, Reason.NOT_A_LOG_LINE, 1, (line,))], Users(**options))
    assert row["line"] == stored
