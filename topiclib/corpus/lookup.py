"""Looks pages and users up by name."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def positions(names: pa.Array | pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The index of each name in `among`, or −1. The number 7 and the text "7" are the same name."""
    return np.array(pc.index_in(names.cast(pa.string()), among.cast(pa.string())).fill_null(-1))
