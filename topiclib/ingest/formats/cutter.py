"""Cuts the regular lines of a combined log into the pieces that `combined` reads, by compiled code.

A line is regular if `kernels.cut` can cut it, and each piece has its form. Then the pieces are those that the
pattern would find. tests/ingest/test_cutter.py holds both ways to the same result.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.ingest.columns import Text, each
from topiclib.ingest.formats import kernels
from topiclib.ingest.formats.records import Records
from topiclib.ingest.limits import LOG_LINE_BYTES

_FORMS = {
    "head": r"[^ \[][^\[]*",
    "minute": r"\[\d\d/[A-Za-z]{3}/\d{4}:\d\d:\d\d",
    "offset": r" [+-]\d{4}\] ",
    "request": r"[A-Z]+ [^ ]+ HTTP/[\d.]+",
    "answer": r' \d{3} (?:\d+|-)(?: ")?',
    "tail": r"(?: (?:[^\[]|\[+[^\d\[])*[^ \[])?",  # with a bracket and a digit, it could hold another line
}


def cut(block: bytes) -> tuple[Records | None, list[bytes]]:
    """The records of the regular lines, and the other lines. The block must end with a newline."""
    text = np.frombuffer(block + bytes(kernels.SPARE_BYTES), np.uint8)
    raw = np.array(block.split(b"\n")[:-1], object)
    ends, spans = np.empty(len(raw), np.int32), np.zeros((len(kernels.PIECES), len(raw), 2), np.int32)
    kernels.cut(text, LOG_LINE_BYTES, ends, spans)
    pieces = {name: _distinct(text, piece) for name, piece in zip(kernels.PIECES, spans, strict=True)}
    regular = np.ones(len(raw), bool)
    for name, form in _FORMS.items():
        fits = pc.match_substring_regex(pieces[name].dictionary, f"^(?:{form})$")
        regular &= np.asarray(fits)[pieces[name].indices]
    if not regular.any():
        return None, list(raw)
    if not regular.all():
        pieces = {name: piece.filter(regular) for name, piece in pieces.items()}
    request, size = pieces["request"], int(regular.sum())
    fields = {
        "head": pieces["head"],
        "time": each(
            lambda minute, offset: minute[1:] + offset[:-2], pieces["minute"], pieces["offset"]
        ).text(),
        "method": _part(request, r" .*"),
        "target": _part(request, r"^[A-Z]+ "),
        "status": _part(pieces["answer"], r"^ (\d{3}).*", r"\1"),
        "agent": pieces["agent"],
        "cookies": pieces["tail"],
    }
    return Records(fields, np.zeros(size, np.int8), np.ones(size, np.int64), raw[regular]), list(
        raw[~regular]
    )


def _part(piece: Text, pattern: str, replacement: str = "") -> Text:
    parts = pc.replace_substring_regex(piece.dictionary, pattern, replacement, max_replacements=1)
    return parts.dictionary_encode().take(piece.indices)


def _distinct(text: np.ndarray, spans: np.ndarray) -> Text:
    words = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
    slots = np.zeros(2 << len(spans).bit_length(), np.int32)
    numbers, firsts = np.empty((2, len(spans)), np.int32)
    spans = spans[firsts[: kernels.number(words, spans, slots, numbers, firsts)]]
    offsets = np.append(0, np.cumsum(spans[:, 1] - spans[:, 0])).astype(np.int32)
    joined = np.empty(offsets[-1], np.uint8)
    kernels.copy(text, spans[:, 0].astype(np.int64), offsets, joined)
    values = pa.Array.from_buffers(
        pa.string(), len(spans), [None, pa.py_buffer(offsets), pa.py_buffer(joined)]
    )
    return pa.DictionaryArray.from_arrays(numbers, values, safe=False)
