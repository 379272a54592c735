"""Reads a table of pages: decides how, and gives each page with a text its vector."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from topiclib.core.errors import EncoderWarning
from topiclib.core.numerics.blas import one_blas_thread
from topiclib.core.settings.encoders import AUTO, NO_TEXT, WORDS, encoder_name
from topiclib.corpus import page_table
from topiclib.corpus.text import encoders, hub
from topiclib.corpus.text.encoders import Encoder
from topiclib.corpus.text.wording import Boilerplate
from topiclib.engines import Engine
from topiclib.engines.local import LOCAL

MIN_TEXT_SHARE = 0.2  # of the most viewed pages, which must have a text
MIN_TEXTS = 8  # different ones
CHUNK_TEXTS = 256  # the same on any engine, since a batch's other texts can change a vector's last digits
WORTH_EXECUTORS = 1_000  # texts; fewer take less time than the model's journey


class Reading(BaseModel, frozen=True):
    """How a model reads pages. Its updates keep to that."""

    encoder: str  # a model's name or folder, `WORDS` or `NO_TEXT`
    revision: str | None = None  # the model's commit on the hub
    boilerplate: Boilerplate
    strength: float = 0  # the co-visits that a page's text counts for, as the fit learned it

    @property
    def has_vectors(self) -> bool:
        return self.encoder not in (WORDS, NO_TEXT)


def _warn(message: str) -> None:
    if message.startswith("warning: "):
        warnings.warn(message.removeprefix("warning: "), EncoderWarning, stacklevel=2)


class PageReader:
    """Embeds each text once, however many fits ask for it.

    Args:
        encoder: As the setting `pages.encoder`.
        say: Gets the lines that a user should see. By default warnings are issued, and the rest is dropped.
    """

    def __init__(self, encoder: str | os.PathLike[str] = AUTO, say: Callable[[str], None] = _warn) -> None:
        self._encoder = encoder_name(encoder)
        self._say = say
        self._vectors: dict[tuple[str, str | None], dict[str, np.ndarray]] = {}  # by model, then by text

    @property
    def has_vectors(self) -> bool:
        return any(self._vectors.values())

    def remember(self, reading: Reading, pages: pa.Table) -> None:
        """Takes the vectors of an earlier model's pages."""
        pages = pages.filter(pages["embedding"].is_valid())
        texts = reading.boilerplate.texts(pages).to_pylist()
        self._known(reading).update(zip(texts, page_table.vectors(pages), strict=True))

    def choose(self, pages: pa.Table) -> Reading | None:
        """How to read a site's pages. Returns None if they have only ids."""
        boilerplate = Boilerplate.learn(pages)
        examined = pages.slice(0, encoders.LANGUAGE_SAMPLE)
        texts = boilerplate.texts(examined).drop_null().to_pylist()
        if not texts:
            return None
        if len(texts) < MIN_TEXT_SHARE * len(examined) or len(set(texts)) < MIN_TEXTS:
            return Reading(encoder=NO_TEXT, boilerplate=boilerplate)
        if self._encoder in (WORDS, NO_TEXT):
            return Reading(encoder=self._encoder, boilerplate=boilerplate)
        try:
            name = encoders.default_encoder(texts) if self._encoder == AUTO else self._encoder
            revision = hub.find_model(name, None, self._say).revision
        except hub.ModelUnavailableError as error:
            if self._encoder != AUTO:
                raise
            self._say(f"warning: pages are read by their words alone, since {error}")
            self._encoder = WORDS
            return Reading(encoder=WORDS, boilerplate=boilerplate)
        return Reading(encoder=name, revision=revision, boilerplate=boilerplate)

    def with_vectors(self, reading: Reading, pages: pa.Table, engine: Engine = LOCAL) -> pa.Table:
        """The pages, in which each that has a text has its `embedding`."""
        if not reading.has_vectors:
            return pages
        texts = reading.boilerplate.texts(pages).to_pylist()
        known = self._known(reading)
        new = sorted({text for text in texts if text and text not in known})
        if new:
            encoder = Encoder.read(hub.find_model(reading.encoder, reading.revision, self._say))
            vectors = _embed(encoder, new, engine if len(new) >= WORTH_EXECUTORS else LOCAL)
            known.update(zip(new, vectors, strict=True))
        return page_table.with_vectors(pages, [known[text] if text else None for text in texts])

    def _known(self, reading: Reading) -> dict[str, np.ndarray]:
        return self._vectors.setdefault((reading.encoder, reading.revision), {})


def _embed(encoder: Encoder, texts: Sequence[str], engine: Engine) -> np.ndarray:
    chunks = [texts[start : start + CHUNK_TEXTS] for start in range(0, len(texts), CHUNK_TEXTS)]
    per_core = -(-len(chunks) // engine.cores)
    shares = [chunks[start : start + per_core] for start in range(0, len(chunks), per_core)]
    with one_blas_thread(), engine.broadcast_briefly(partial(_embed_chunks, encoder)) as task:
        return np.vstack(list(engine.distribute(shares).map(task).collect()))


def _embed_chunks(encoder: Encoder, chunks: Sequence[Sequence[str]]) -> np.ndarray:
    return np.vstack([encoder.embed(chunk) for chunk in chunks])
