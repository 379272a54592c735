"""The rules of a visit: which events are views, when it ends, and where it came from."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.channels import Channel, is_own_host
from topiclib.core.time_units import MINUTE

IDLE = 30 * MINUTE  # a longer pause ends a visit
VIEW_EVENTS = r"\s*(?:view|\$?page[ _-]?view|page)\s*"  # in any letter case
OTHER_EVENT = "another kind of event"  # the stored verdict on an event that is no view


def origins(channel: pa.Array, source: pa.Array, own_hosts: Collection[str]) -> tuple[pa.Array, pa.Array]:
    """Visits' channels and sources, from those of their first views. One from the site itself is direct."""
    channel = channel.fill_null(Channel.UNKNOWN.value)
    own_sources = [host for host in source.unique().to_pylist() if is_own_host(host, own_hosts)]
    is_own = pc.is_in(source, pa.array(own_sources, pa.string()))
    is_own = pc.and_(is_own, pc.equal(channel, Channel.REFERRAL.value))
    is_inside = pc.or_(is_own, pc.equal(channel, Channel.INTERNAL.value))
    return pc.if_else(is_inside, Channel.DIRECT.value, channel), pc.if_else(is_inside, None, source)
