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

    A single-page app answers 200 to anything. So where readers' assets are logged, a request for software
    whose assets nobody loads is a probe whatever its status.
    """
    software = np.asarray(rows["software"])
    has_failed = has_sign(rows, Sign.FAILED)
    is_linked = has_sign(rows, Sign.HAS_REFERRER) & ~has_failed  # as a page about such a file is
    seeks_secret = has_sign(rows, Sign.SECRET) & ~is_linked
    seeks_software = (
        (software != 0) & ~np.isin(software, list(in_use)) & (has_failed | logs_assets) & ~is_linked
    )
    is_probe = (seeks_secret | seeks_software) & (np.asarray(rows["most_views"]) > 0)
    if not is_probe.any():
        return is_probe

    address = columns.combine_hashes(columns.codes(rows["address"]), np.asarray(rows["day"]))
    client = columns.combine_hashes(address, np.asarray(rows["agent"]))
    is_silent = ~np.isin(address, address[has_sign(rows, Sign.ASSET) & ~is_probe])
    secrets = np.flatnonzero(is_probe & seeks_secret)
    distinct_secrets = secrets[Groups(client[secrets], np.asarray(rows["target"])[secrets]).representatives()]
    seekers, n_secrets = np.unique(client[distinct_secrets], return_counts=True)
    probing_clients = np.union1d(client[is_probe & is_silent], seekers[n_secrets >= MANY_SECRETS])
    return (np.isin(client, probing_clients) & (np.asarray(rows["most_views"]) > 0)) | (
        is_probe & seeks_secret
    )
