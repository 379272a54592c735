"""A model's table of pages during an update. They are read as its fit read them."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.corpus import page_table
from topiclib.corpus.catalogues import DESCRIPTIONS
from topiclib.corpus.data import CorpusData
from topiclib.corpus.text.reading import PageReader
from topiclib.fitted.saved import Fitted
from topiclib.inference.page_prior import PagePrior
from topiclib.inference.text.placing import Placer


class UpdatedPages:
    def __init__(self, fitted: Fitted, later: CorpusData) -> None:
        self._fitted = fitted
        self._later = later
        self._reader = later.reader or PageReader()
        self._joined: list[pa.Table] = []  # on each day

    def add(self, names: pa.Array) -> None:
        """Takes in a day's new pages."""
        pages = page_table.update_values(page_table.from_names(names), self._later.pages)
        self._joined.append(self._with_vectors(pages))

    def prior(self, placer: Placer, topics: np.ndarray, visits: np.ndarray) -> PagePrior:
        """The prior of the day that was added last. `topics` lack its new pages, and `visits` have them."""
        *earlier, new = self._joined
        return placer.prior(self._all(earlier), topics, new, visits)

    def result(self) -> pa.Table:
        """The model's pages and those that have joined. What the later days say of a page wins."""
        old = self._all(self._joined)
        new = page_table.update_values(old, self._later.pages)
        has_changed = np.zeros(len(new), bool)
        for name in DESCRIPTIONS:
            has_changed |= np.array(pc.not_equal(old[name].fill_null(""), new[name].fill_null("")), bool)
        return page_table.update_values(new, self._with_vectors(new.filter(has_changed)))

    def _all(self, joined: list[pa.Table]) -> pa.Table:
        return pa.concat_tables([self._known, *(pages.cast(self._known.schema) for pages in joined)])

    @cached_property
    def _known(self) -> pa.Table:
        return self._fitted.pages()

    def _with_vectors(self, pages: pa.Table) -> pa.Table:
        reading = self._fitted.record.reading
        return self._reader.with_vectors(reading, pages, self._later.rows.engine) if reading else pages
