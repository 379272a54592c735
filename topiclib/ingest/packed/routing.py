"""Sends each request to the bucket in which it can be judged: with all that its address did on its day."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from topiclib.ingest.packed import coded, packets, tallies
from topiclib.ingest.packed.robots import ROBOTS_TXT
from topiclib.ingest.reasons import Reason
from topiclib.ingest.users import BY_ADDRESS, BY_ID

# What every reader makes of its input. A row stands for `lines` lines, with `count` views of its page.
REQUESTS = pa.schema(
    {
        "source": pa.int32(),
        "day": pa.date32(),
        "reason": pa.string(),  # why it is no view, whoever sent it
        "later_reason": pa.string(),  # holds unless it is a robot's
        **dict.fromkeys(("address", "agent", "target"), pa.string()),  # for the robot rules
        **dict.fromkeys(("named", "allowed"), pa.bool_()),  # by the user's own patterns for agents
        **dict.fromkeys(("user", "known_by", "page", "title", "label", "example"), pa.string()),
        "lines": pa.int64(),
        "count": pa.int64(),
    }
)


def routed(buckets: int, requests: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Packets. Requests without an address go by their user."""
    address = requests["address"]
    who = coded.hashes(address) + coded.hashes(coded.only(requests["user"], coded.codes(address) == 0))
    return packets.packed(requests, coded.mixed(who, np.asarray(requests["day"])) % buckets)


def thinned_and_routed(buckets: int, requests: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """No bucket is to get all the users behind a proxy, or all the lines of a file that is not understood."""
    shown = tallies.first_examples(requests) | (coded.codes(requests["reason"]) == 0)
    own = coded.changed(
        requests,
        example=coded.only(requests["example"], shown),
        address=coded.only(requests["address"], coded.equals(requests["known_by"], BY_ADDRESS)),
    )
    return routed(buckets, coded.folded(coded.joined([own, *_traces(requests)]), "lines", "count"))


def _traces(requests: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Users with an id still tell of their address: its agents, and apart from those its targets."""
    known = requests.filter(coded.equals(requests["known_by"], BY_ID))
    fetches, nothing = coded.equals(known["target"], ROBOTS_TXT), np.zeros(len(known), np.int64)
    known = coded.changed(
        known,
        **dict.fromkeys(("user", "page", "example"), coded.no_text(len(known))),
        later_reason=pa.repeat(Reason.NO_USER.value, len(known)).dictionary_encode(),
        lines=nothing,
        count=nothing,
    )
    for name in ("agent", "target"):
        yield coded.changed(known, **{name: coded.only(known[name], fetches)})
