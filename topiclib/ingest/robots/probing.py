"""Finds the clients that look for secrets, or for software that the site does not run."""

from collections.abc import Collection

import numpy as np

from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.requests import Sign, has_sign

MANY_SECRETS = 3  # a reader may try one out of curiosity, and a scanner tries many


def software_in_use(rows: Batch) -> set[int]:
    """The software whose assets the site has served for some page."""
    software = np.asarray(rows["software"])
    is_served = (software != 0) & has_sign(rows, Sign.ASSET) & has_sign(rows, Sign.HAS_REFERRER)
    return set(np.unique(software[is_served]).tolist())


def find_probing(rows: Batch, in_use: Collection[int], logs_assets: bool) -> np.ndarray:
    """A mask of all the requests of each client that probes. A client is an agent at an address on a day.

    A single-page app answers 200 to anything. So a request for software whose assets nobody loads is a probe
    whatever its status, if readers' assets are logged, or if the client asks for other software too.
    """
    software = np.asarray(rows["software"])
    has_failed = has_sign(rows, Sign.FAILED)
    is_linked = has_sign(rows, Sign.HAS_REFERRER) & ~has_failed  # as a page about such a file is
    seeks_secret = has_sign(rows, Sign.SECRET) & ~is_linked
    seeks_software = (software != 0) & ~np.isin(software, list(in_use)) & ~is_linked
    is_judged = np.asarray(rows["most_views"]) > 0
    if not ((seeks_secret | seeks_software) & is_judged).any():
        return np.zeros(len(rows), bool)

    address = columns.combine_hashes(columns.codes(rows["address"]), np.asarray(rows["day"]))
    client = columns.combine_hashes(address, np.asarray(rows["agent"]))

    def clients_with(at_least: int, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The clients that have so many different values in the masked rows."""
        selected = np.flatnonzero(mask)
        distinct = selected[Groups(client[selected], values[selected]).representatives()]
        clients, counts = np.unique(client[distinct], return_counts=True)
        return clients[counts >= at_least]

    if not logs_assets:
        seeks_software &= has_failed | columns.is_in(client, clients_with(2, software, seeks_software))
    is_probe = (seeks_secret | seeks_software) & is_judged
    is_silent = ~columns.is_in(address, address[has_sign(rows, Sign.ASSET) & ~is_probe])
    scanners = clients_with(MANY_SECRETS, np.asarray(rows["target"]), is_probe & seeks_secret)
    probing_clients = np.union1d(client[is_probe & is_silent], scanners)
    return (columns.is_in(client, probing_clients) & is_judged) | (is_probe & seeks_secret)
