"""The real event tables, as rows of day, user, page and count."""

from __future__ import annotations

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd

from topiclib.corpus.data import CorpusData, Pruning
from topiclib.corpus.local import local_corpus, validate_pandas
from topiclib.models.evaluation.study import Source

FILES = {"deskdrop": "deskdrop.csv.gz", "course": "oulad-bbb-2013b.csv.gz", "retail": "online-retail.csv.gz"}


def read(folder: Path, name: str) -> pd.DataFrame:
    """Users and pages are numbered."""
    rows = orders(folder / FILES[name]) if name == "retail" else pd.read_csv(folder / FILES[name])
    rows = rows.rename(columns={"time": "day"}).dropna(subset="user")
    keys = {key: pd.factorize(rows[key])[0] for key in ("user", "page")}
    rows = rows.assign(day=pd.to_datetime(rows["day"]).dt.normalize(), count=rows.get("count", 1), **keys)
    return rows.groupby(["day", "user", "page"], as_index=False)["count"].sum()


def orders(path: Path) -> pd.DataFrame:
    """The Online Retail table: one view for each order line with a customer and a positive quantity."""
    lines = pd.read_csv(path).query("Quantity > 0")
    return pd.DataFrame(
        {"day": lines["InvoiceDate"], "user": lines["CustomerID"], "page": lines["StockCode"], "count": 1}
    )


def source(counts: pd.DataFrame, partitions: int | None = None) -> Source:
    """For a study."""
    table = validate_pandas(counts)
    days = table["day"].to_numpy()

    def corpus(start: dt.date, end: dt.date, pruning: Pruning) -> CorpusData:
        chosen = (days >= np.datetime64(start)) & (days < np.datetime64(end))
        return local_corpus(table.filter(chosen), pruning, partitions)

    return corpus
