"""A corpus in which all of a user's days are one document."""

from __future__ import annotations

from topiclib.corpus.base import Corpus
from topiclib.corpus.blocks import Block
from topiclib.corpus.layout import Window
from topiclib.engines import Engine


class PooledCorpus(Corpus):
    def __init__(self, daily: Corpus) -> None:
        super().__init__()
        self._daily = daily
        self._vocabulary, self._user_type, self._days = daily._vocabulary, daily._user_type, daily._days

    def _build(self, window: Window | None) -> Engine[Block]:
        return self._daily._blocks(window).map(Block.pooled)
