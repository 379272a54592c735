"""Fast 80% intervals of many Beta distributions at once."""

from functools import cache

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.special import betaincinv

LEVELS = (0.1, 0.9)
_LOG_SHAPES = np.linspace(np.log(1e-3), np.log(1e4), 81)


def beta_interval(mean: np.ndarray, strength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 80% interval of Beta(mean × strength, (1 − mean) × strength), widened if need be to hold the mean.

    Quantiles are interpolated in a table, to about 1% of a standard deviation.
    """
    mean = np.clip(mean, 0, 1)
    shapes = np.maximum([mean * strength, (1 - mean) * strength], 1e-30)
    coordinates = (np.log(shapes) - _LOG_SHAPES[0]) / (_LOG_SHAPES[1] - _LOG_SHAPES[0])
    deviation = np.sqrt(mean * (1 - mean) / (strength + 1))
    low, high = (
        mean + deviation * map_coordinates(z, coordinates, order=1, mode="nearest")
        for z in _standardised_quantiles()
    )
    return np.clip(low, 0, mean), np.clip(high, mean, 1)


@cache
def _standardised_quantiles() -> list[np.ndarray]:
    """For each level, a table over both shapes of the quantile's z-score."""
    a, b = np.meshgrid(np.exp(_LOG_SHAPES), np.exp(_LOG_SHAPES), indexing="ij")
    mean = a / (a + b)
    return [(betaincinv(a, b, level) - mean) / np.sqrt(mean * (1 - mean) / (a + b + 1)) for level in LEVELS]
