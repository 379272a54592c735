"""Groups positions by a small integer key, such as a partition's index."""

import numpy as np


def positions_by_key(keys: np.ndarray, mask: np.ndarray | None = None) -> dict[int, np.ndarray]:
    """The positions of each key, which is 0 or more. Keys and positions both rise. `mask` leaves some out."""
    keys = keys.astype(np.min_scalar_type(keys.max(initial=0)))  # NumPy sorts narrow integers by radix
    if mask is None:
        positions = np.argsort(keys, kind="stable")
    else:
        positions = np.flatnonzero(mask)
        positions = positions[np.argsort(keys[positions], kind="stable")]
    parts = np.split(positions, np.flatnonzero(np.diff(keys[positions])) + 1)
    return {int(keys[part[0]]): part for part in parts if len(part)}
