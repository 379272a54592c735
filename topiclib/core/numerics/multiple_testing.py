"""Multiple testing: control of the false discovery rate."""

import numpy as np

FALSE_DISCOVERY_RATE = 0.02  # where every null hypothesis holds, this is the probability of any discovery


def benjamini_hochberg(p_values: np.ndarray) -> float:
    """The largest significant p-value by the Benjamini–Hochberg procedure, or −1 if there is none."""
    ranked = np.sort(p_values)
    passing = ranked <= FALSE_DISCOVERY_RATE * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)
    return float(ranked[passing].max(initial=-1))
