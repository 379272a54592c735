"""What stands out from chance, among many things that were looked at."""

import numpy as np

FALSE_SHARE = 0.02  # of the findings. Where there is nothing to find, this is the chance of any


def discoveries(p_values: np.ndarray) -> float:
    """The largest p-value that counts as a finding, by Benjamini and Hochberg's rule, or else −1."""
    ranked = np.sort(p_values)
    passing = ranked <= FALSE_SHARE * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)
    return float(ranked[passing].max(initial=-1))
