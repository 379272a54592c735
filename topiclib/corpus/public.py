"""The public `Corpus`, and its conversion to and from the internal `CorpusData`."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import pandas as pd

from topiclib.core.errors import InputError
from topiclib.corpus import catalogues, frame_pages
from topiclib.corpus.data import CorpusData
from topiclib.corpus.event_frames import PandasEvents, SparkEvents
from topiclib.corpus.local import local_corpus, validate_pandas
from topiclib.corpus.text.reading import PageReader
from topiclib.engines import LazyTable


class Corpus:
    """Page counts for each user and day, ready for fitting. Make one with `from_frame` or `from_events`."""

    _data: CorpusData

    @staticmethod
    def from_frame(
        frame: Any,
        *,
        partitions: int | None = None,
        pages: Any = None,
        encoder: str | os.PathLike[str] = "auto",
    ) -> Corpus:
        """Makes a corpus from a frame of counts.

        Args:
            frame: A pandas or Spark frame with the columns day, user, page and count, and perhaps title.
                Models fit a pandas frame in process, and a Spark frame on Spark. Rows that repeat a day,
                user and page add up. Rows with no user or a count of 0 are left out.
            partitions: The number of blocks. It changes the speed of a fit, and not its result.
            pages: A catalogue: a frame of page and any of title, text and category. It may list pages that
                nobody has opened.
            encoder: How a fit reads the pages' text: the name of an embedding model on the hub, its folder,
                "words" for the pages' own words alone, or "none". "auto" chooses a model by their language.

        Example:
            >>> rows = {"day": "2025-03-01", "user": ["a", "b"], "page": ["/tea", "/pots"], "count": 1}
            >>> Corpus.from_frame(pd.DataFrame(rows))
            <Corpus of 2 pages, 2025-03-01 to 2025-03-01>
        """
        if partitions is not None and partitions < 1:
            raise InputError(f"partitions must be 1 or more, not {partitions}")
        reader = PageReader(encoder)
        catalogue = None if pages is None else catalogues.from_frame(pages)
        if isinstance(frame, pd.DataFrame):
            data = local_corpus(validate_pandas(frame), partitions=partitions)
        else:
            _require_spark_frame(frame)
            from topiclib.corpus.spark import spark_corpus, validate_spark

            data = spark_corpus(validate_spark(frame), partitions=partitions)
        for rows in frame_pages.columns_in(frame):
            data = data.with_page_values(rows)
        if catalogue is not None:
            data = data.with_catalogue(catalogue)
        data.reader = reader
        return corpus_of(data)

    @staticmethod
    def from_events(
        frame: Any,
        *,
        partitions: int | None = None,
        pages: Any = None,
        encoder: str | os.PathLike[str] = "auto",
    ) -> Corpus:
        """Makes a corpus from a frame of events, which keeps the order within visits.

        Args:
            frame: A pandas or Spark frame with the columns time, user and page, and perhaps title, referrer,
                event and count. If some events have a usual name for a view, such as "page_view", only those
                are views. Events at one time go by the order of the rows.
            partitions: As in `from_frame`.
            pages: As in `from_frame`.
            encoder: As in `from_frame`.

        Example:
            >>> rows = {"time": ["2025-03-01 09:00", "2025-03-01 09:02"], "user": "a", "page": ["/", "/tea"]}
            >>> Corpus.from_events(pd.DataFrame(rows))
            <Corpus of 2 pages, 2025-03-01 to 2025-03-01>
        """
        if isinstance(frame, pd.DataFrame):
            given: PandasEvents | SparkEvents = PandasEvents(frame)
        else:
            _require_spark_frame(frame)
            given = SparkEvents(frame)
        data = data_of(Corpus.from_frame(given.counts(), partitions=partitions, pages=pages, encoder=encoder))
        data.events = LazyTable(partial(given.table, data.user_type))
        data.is_ordered = True
        return corpus_of(data)

    def __repr__(self) -> str:
        return f"<Corpus of {self._data.n_pages:,} pages, {self._data.first_day} to {self._data.last_day}>"


def _require_spark_frame(frame: Any) -> None:
    kind = type(frame)
    if not (kind.__module__.startswith("pyspark.sql.") and kind.__name__ == "DataFrame"):
        raise InputError(f"expected a pandas or Spark frame, not {kind.__module__}.{kind.__name__}")


def corpus_of(data: CorpusData) -> Corpus:
    corpus = Corpus()
    corpus._data = data  # noqa: SLF001
    return corpus


def data_of(corpus: Corpus) -> CorpusData:
    if not isinstance(corpus, Corpus):
        raise InputError(f"expected a Corpus, not {type(corpus).__name__}: use Corpus.from_frame")
    return corpus._data  # noqa: SLF001
