"""Outcomes and links reach a fit beside the blocks of the users whom they name, on both engines."""

import copy
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pytest

from topiclib import Corpus
from topiclib.corpus.public import data_of

COUNTS = pd.DataFrame(
    {"day": "2025-01-01", "user": list("aabcd"), "page": list("xyxyx"), "count": [1, 2, 3, 4, 5]}
)
LINKS = pa.table({"user": list("aace"), "target": list("bcda")})


@pytest.mark.parametrize("engine", ["local", "spark"])
def test_a_side_table_is_dealt_out_with_its_users(engine, request):
    frame = request.getfixturevalue("spark").createDataFrame(COUNTS) if engine == "spark" else COUNTS
    corpus = data_of(Corpus.from_frame(frame, partitions=3))
    corpus = replace(corpus, side_tables={"links": corpus.rows.like(LINKS)})
    views, links = {}, []
    for block, rows in corpus.bounded.blocks_with("links").gather(copy.copy, list):
        views |= zip(block.users.to_pylist(), block.documents.totals, strict=True)
        assert set(rows["user"].to_pylist()) <= set(block.users.to_pylist())
        links += [row["user"] + row["target"] for row in rows.to_pylist()]
    assert (views, sorted(links)) == ({"a": 3, "b": 3, "c": 4, "d": 5}, ["ab", "ac", "cd"])
