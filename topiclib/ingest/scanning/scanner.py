"""Reads the regular lines of a combined log, many times faster than `patterns.COMBINED` does.

A line is regular if `kernels.cut` can cut it, and each piece has its form in _FORMS. Then the pieces are what
the pattern would find, and no limit applies to them. The cheap rules of `requests` are repeated here, to run
once per distinct value. tests/ingest/test_scanning.py holds both ways to the same result.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.ingest.limits import FIELD_CHARACTERS
from topiclib.ingest.reasons import Reason
from topiclib.ingest.scanning import kernels
from topiclib.ingest.scanning.contract import YEARS, Rules, Zone

REASONS = (None, Reason.METHOD, Reason.STATUS, Reason.ASSET)  # a request's `reason` is a position in this
CANDIDATE, METHOD, STATUS, ASSET = range(len(REASONS))

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DATE = (
    rf"(?:(?:0[1-9]|1\d|2[0-8])/(?:{'|'.join(_MONTHS)})|(?:29|30)/(?:Jan|{'|'.join(_MONTHS[2:])})"
    rf"|31/(?:Jan|Mar|May|Jul|Aug|Oct|Dec))/(?:{'|'.join(map(str, YEARS))})"
    rf"|29/Feb/(?:{'|'.join(str(year) for year in YEARS if year % 4 == 0)})"
)
_FORMS = {
    "head": r"[^ \[][^\[]*",
    "date": rf"\[(?:{_DATE}):(?:[01]\d|2[0-3])",
    "clock": r":[0-5]\d:\d\d [+-](?:0\d|1[0-4])[0-5]\d\] ",
    "request": r"[A-Z]+ [^ ]+ HTTP/[\d.]+",
    "answer": r' \d{3} (?:\d+|-)(?: ")?',
    "tail": r' "[^"]*".*|(?: [\w=-]*(?:\.[\w=-]*)?)*',  # a quoted field, or none that could be an address
}
_ADDRESSES = r"\d\.\d+\.\d|:[\da-fA-F]*:"


class Piece(NamedTuple):
    values: pa.Array  # distinct
    numbers: np.ndarray  # each line's position in them


class Scanned(NamedTuple):
    requests: dict[str, pa.Array]  # day, reason, and as dictionaries head, forwarded, agent and target
    others: pa.Array  # the lines that are not regular


def scan(lines: bytes, rules: Rules) -> Scanned:
    """`lines` must end with a newline."""
    text = np.frombuffer(lines + bytes(kernels.SPARE_BYTES), np.uint8)
    ends = np.empty(np.count_nonzero(text == ord("\n")), np.int32)
    spans = np.zeros((len(kernels.PIECES), len(ends), 2), np.int32)
    kernels.cut(text, FIELD_CHARACTERS, ends, spans)
    pieces = {name: _distinct(text, piece) for name, piece in zip(kernels.PIECES, spans, strict=True)}

    regular = np.ones(len(ends), bool)
    for name, form in _FORMS.items():
        regular &= _matches(pieces[name].values, f"^(?:{form})$")[pieces[name].numbers]
    others = _slices(text, np.column_stack([np.append(0, ends[:-1] + 1), ends])[~regular])
    if len(others):
        pieces = {name: _only(piece, regular) for name, piece in pieces.items()}
    return Scanned(_requests(pieces, rules) if regular.any() else {}, others)


def _distinct(text: np.ndarray, spans: np.ndarray) -> Piece:
    words = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
    slots = np.zeros(2 << len(spans).bit_length(), np.int32)
    numbers, firsts = np.empty((2, len(spans)), np.int32)
    count = kernels.number(words, spans, slots, numbers, firsts)
    return Piece(_slices(text, spans[firsts[:count]]).view(pa.string()), numbers)


def _slices(text: np.ndarray, spans: np.ndarray) -> pa.Array:
    offsets = np.append(0, np.cumsum(spans[:, 1] - spans[:, 0])).astype(np.int32)
    joined = np.empty(offsets[-1], np.uint8)
    kernels.copy(text, spans[:, 0].astype(np.int64), offsets, joined)
    return pa.Array.from_buffers(pa.binary(), len(spans), [None, pa.py_buffer(offsets), pa.py_buffer(joined)])


def _only(piece: Piece, lines: np.ndarray) -> Piece:
    numbers = piece.numbers[lines]
    used = np.bincount(numbers, minlength=len(piece.values)) > 0
    return Piece(piece.values.filter(used), (np.cumsum(used, dtype=np.int32) - 1)[numbers])


def _requests(pieces: dict[str, Piece], rules: Rules) -> dict[str, pa.Array]:
    request, answer, tail = pieces["request"], pieces["answer"], pieces["tail"]
    method, target = _word(request.values, " ", 0), _word(request.values, " ", 1)
    path = _word(_word(target, "#", 0), "?", 0)
    answered = _matches(answer.values, f"^ (?:{'|'.join(rules.statuses).replace('x', '.')}) ")
    reason = np.select(
        [
            ~_is_in(method, rules.methods)[request.numbers],
            ~answered[answer.numbers],
            _is_in(_extension(path), rules.asset_extensions)[request.numbers],
        ],
        [METHOD, STATUS, ASSET],
        CANDIDATE,
    )
    quoted = _word(tail.values, '"', 1)
    forwarded = pc.if_else(_matches(quoted, _ADDRESSES), quoted, "")
    return {
        "day": pa.array(_days(pieces["date"], pieces["clock"], rules.zone)),
        "reason": pa.array(reason.astype(np.int8)),
        "head": pa.DictionaryArray.from_arrays(*reversed(pieces["head"])),
        "forwarded": forwarded.dictionary_encode().take(tail.numbers),
        "agent": pa.DictionaryArray.from_arrays(*reversed(pieces["agent"])),
        "target": (target if rules.whole_target else path).dictionary_encode().take(request.numbers),
    }


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, pattern))


def _is_in(texts: pa.Array, wanted: list[str]) -> np.ndarray:
    return np.asarray(pc.is_in(texts, pa.array(wanted, pa.string())))


def _word(texts: pa.Array, separator: str, position: int) -> pa.Array:
    """Empty where there are too few."""
    words = pc.split_pattern(texts, separator, max_splits=position + 1)
    offsets = words.offsets.to_numpy()
    at = offsets[:-1] + position
    return words.values.take(pa.array(at, mask=at >= offsets[1:])).fill_null("")


def _extension(paths: pa.Array) -> pa.Array:
    words = pc.split_pattern(_word(paths, ";", 0), ".", max_splits=1, reverse=True)
    return pc.ascii_lower(words.values.take(words.offsets.to_numpy()[1:] - 1))


def _days(date: Piece, clock: Piece, zone: Zone) -> np.ndarray:
    """Since 1970. Seconds do not count, as in `times.local_day`."""

    def number(piece: Piece, start: int, end: int) -> np.ndarray:
        return np.asarray(pc.utf8_slice_codeunits(piece.values, start, end).cast(pa.int64()))

    month = np.asarray(pc.index_in(pc.utf8_slice_codeunits(date.values, 4, 7), pa.array(_MONTHS)))
    first = ((number(date, 8, 12) - 1970) * 12 + month).astype("datetime64[M]").astype("datetime64[D]")
    hours = (first.astype(np.int64) + number(date, 1, 3) - 1) * 24 + number(date, 13, 15)
    east = np.where(_matches(clock.values, "-"), -1, 1) * (number(clock, 8, 10) * 60 + number(clock, 10, 12))
    seconds = (hours * 3600)[date.numbers] + ((number(clock, 1, 3) - east) * 60)[clock.numbers]
    offset = np.array(zone.offsets)[np.searchsorted(zone.changes, seconds, side="right")]
    return np.asarray((seconds + offset) // 86_400, np.int32)
