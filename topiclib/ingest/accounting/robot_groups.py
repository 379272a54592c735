"""What an ingest says of the robots that pose as browsers: the largest groups, and how to allow one."""

import re
import shlex
from collections import Counter
from typing import Any

from topiclib.core.formatting import pluralize, shorten
from topiclib.ingest.counting.tables import CountTally
from topiclib.ingest.read_tally import ReadTally
from topiclib.ingest.reasons import Reason
from topiclib.ingest.robots.site import SiteKnowledge
from topiclib.ingest.rules.base import hash_seed, keyed_hash

SHOWN_GROUPS = 3  # of each kind
MIN_SHARE_OF_LARGEST = 0.01  # a smaller group is not worth a line
MAX_NAME_LENGTH = 160

_KINDS = {Reason.AGENT_GROUP: "agent", Reason.NETWORK_GROUP: "network", Reason.REFERRER_GROUP: "referrer"}


def notes(read: ReadTally, counted: CountTally, site: SiteKnowledge, key: bytes) -> list[str]:
    lines = []
    groups = _largest_groups(read, counted, key)
    if groups:
        lines.append("Largest groups dropped as robots, since their addresses do not load assets:")
        width = len(f"{groups[0][0]:,}")
        lines += [f"  {views:>{width},}  {kind:8}  {_shown(name)}" for views, kind, name in groups]
        _, kind, name = groups[0]
        lines.append(
            "To count one, name it in robots.allowed_agents, allowed_networks or allowed_referrers "
            f"and ingest its files again, as with --set {shlex.quote(_setting(kind, name))}"
        )
    without_evidence = site.readers.keys() - site.models.keys()
    if without_evidence and counted.new_views:
        readers = max(site.readers[period] for period in without_evidence)
        days = "these days" if not site.models else "some of these days"
        lines.append(
            f"Robots that pose as browsers may remain: around {days}, {pluralize(readers, 'visitor')} loaded "
            "styles, scripts or images, which is too few to learn what a reader does."
        )
    elif any(model.misses_assets for model in site.models.values()):
        lines.append(
            "Robots that pose as browsers may remain: many readers load no asset from this server, as behind "
            "a CDN, so few robots can be told by that."
        )
    return lines


def _largest_groups(read: ReadTally, counted: CountTally, key: bytes) -> list[tuple[int, str, str]]:
    """Views, kind and name. Requests hold only hashes of agents and networks, and reading has their texts."""
    seed = hash_seed(key)
    groups = []
    for reason, kind in _KINDS.items():
        dropped: Counter[Any] = counted.robot_groups.get(reason, Counter())
        if kind != "referrer" and dropped:
            texts = {text for counts in read.counts_of(kind) for text in counts}
            views_by_hash = {name_hash % 2**64: views for name_hash, views in dropped.items()}
            dropped = +Counter({text: views_by_hash.get(keyed_hash(seed, text), 0) for text in texts})
        largest = sorted(dropped.items(), key=lambda group: (-group[1], group[0]))[:SHOWN_GROUPS]
        groups += [(views, kind, name) for name, views in largest]
    groups.sort(key=lambda group: -group[0])
    return [group for group in groups if group[0] >= MIN_SHARE_OF_LARGEST * groups[0][0]]


def _shown(name: str) -> str:
    return "(none)" if name in ("", "-") else shorten(name, MAX_NAME_LENGTH)


def _setting(kind: str, name: str) -> str:
    if kind != "agent":
        return f"robots.allowed_{kind}s={name}"
    end = "$" if len(name) <= MAX_NAME_LENGTH else ""
    pattern = re.escape(name[:MAX_NAME_LENGTH]).replace("\\ ", " ")
    return f"robots.allowed_agents=^{pattern}{end}"
