"""Whether users' mobility would hold under another seed. Where it would not, the tables leave it empty.

It holds if the users' own days tell them well apart. It also holds, however little they say, if other seeds
find the same topics, since mobility is measured in those.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from topiclib.corpus.blocks import Block
from topiclib.models.drift.shuffle import MIN_DAYS

MIN_RELIABILITY = 0.64  # at which estimates have a correlation of 0.8 with the truth
MIN_TOPIC_STABILITY = 0.9


def reliability(block: Block) -> float:
    """The share of the variance of regular users' log mobility that their estimates explain.

    The block has their mobility as its state.
    """
    assert block.state is not None
    users = block.state[block.user_starts[:-1]][block.active_days >= MIN_DAYS]
    if not len(users):
        return 0.0
    explained = np.log(users["mobility"]).var()
    errors = np.log(users["mobility_high"] / np.maximum(users["mobility_low"], 1e-9)) / (2 * ndtri(0.9))
    return float(explained / (explained + np.mean(errors**2) + 1e-12))


def mobility_holds(reliability: float, topic_stability: Callable[[], float]) -> bool:
    return reliability >= MIN_RELIABILITY or topic_stability() >= MIN_TOPIC_STABILITY
