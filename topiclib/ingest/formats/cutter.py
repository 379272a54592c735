"""Cuts the regular lines of a combined log into the pieces that `combined` reads, a whole block at once.

    192.0.2.1 - ada [10/Jun/2025:12:00:00 +0000] "GET / HTTP/1.1" 200 512 "-" "Firefox" 0.004
    |-head---------||-minute---------|   |offset| |-request----| |response||ref||agent| |tail|

A line is regular if it is printable ASCII with the quotes of the common or the combined format, none of them
escaped, and each piece has its form. Then the pieces are those that the pattern would find, as
tests/ingest/test_cutter.py checks. All loops are NumPy's and Arrow's, so there is nothing to compile or load.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.ingest.columns import Text, keep_where, match_regex
from topiclib.ingest.formats.records import Records
from topiclib.ingest.limits import LOG_LINE_BYTES

_NEWLINE = ord("\n")
_SPACE = ord(" ")
_QUOTE = ord('"')
_BACKSLASH = ord("\\")
_COLON = ord(":")
_ZERO = ord("0")
_CACHED_BYTES = 128 << 10  # so many stay in a core's cache between the steps of a comparison
_MINUTE = len("[10/Jun/2025:12:00")
_SECOND = len(":00")
_OFFSET = len(" +0000] ")
_SECONDS = [str(second) for second in range(15 * 60)]

# The pieces between a line's edges, in order, and their forms. Those with no name are skipped.
_PIECES = (
    "head",
    "time",
    "",
    "request",
    "",
    "response",
    "referrer",
    "agent",
    "",
    "tail",
    "",
)
_FORMS = {
    "head": r"[^ \[][^\[]*",
    "time": r"\[\d\d/[A-Za-z]{3}/\d{4}:\d\d:\d\d:00 [+-]\d{4}\] ",
    "request": r"[A-Z]+ [^ ]+ HTTP/[\d.]+",
    "response": r' \d{3} (?:\d+|-)(?: ")?',
    "tail": r"(?: (?:[^\[]|\[+[^\d\[])*[^ \[])?",  # with a bracket and a digit, it could hold another line
}


def cut(block: bytes) -> tuple[Records | None, dict[int, bytes]]:
    """The records of the regular lines, and the others by their index. The block ends in a newline."""
    ends, lines, edges = _edges(np.frombuffer(block, np.uint8))
    if not len(lines):
        return None, dict(enumerate(block.split(b"\n")[:-1]))
    text = np.frombuffer(block, np.uint8).copy()
    seconds = _round_times_down(text, edges[:, _PIECES.index("time")] + _MINUTE)
    offsets = np.append(edges, len(block)).astype(np.int32)
    all_pieces = pa.Array.from_buffers(
        pa.string(), edges.size, [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    )
    pieces = {
        name: all_pieces.take(np.arange(position, edges.size, len(_PIECES))).dictionary_encode()
        for position, name in enumerate(_PIECES)
        if name
    }
    fits = np.ones(len(lines), bool)
    for name, form in _FORMS.items():
        fits &= match_regex(pieces[name], f"^(?:{form})$")
    if not fits.all():
        lines = lines[fits]
        seconds = seconds[fits]
        pieces = {name: piece.filter(fits) for name, piece in pieces.items()}
    faults = np.zeros(len(lines), np.int8)
    # The lines take turns with their newlines.
    bounds = np.append(0, np.column_stack([ends, ends + 1])).astype(np.int32)
    raw = pa.Array.from_buffers(pa.binary(), 2 * len(ends), [None, pa.py_buffer(bounds), pa.py_buffer(block)])
    records = Records(
        _fields(pieces, seconds), faults, np.ones(len(lines), np.int64), raw.take(2 * lines), positions=lines
    )
    others = np.delete(np.arange(len(ends)), lines)
    return records if len(lines) else None, dict(
        zip(others.tolist(), raw.take(2 * others).to_pylist(), strict=True)
    )


def _edges(text: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns where each line ends, the indices of those that can be cut, and where their pieces start."""
    # A mark is the offset of a quote or of an unprintable byte, which a newline is too.
    marks = np.concatenate(
        [start + _marks(text[start : start + _CACHED_BYTES]) for start in range(0, len(text), _CACHED_BYTES)]
    )
    newlines = np.flatnonzero(text[marks] == _NEWLINE)
    first_mark = np.append(0, newlines[:-1] + 1)
    is_quote = (text[marks] == _QUOTE) & (text[marks - 1] != _BACKSLASH)
    n_marks = newlines - first_mark
    start = np.append(0, marks[newlines[:-1]] + 1)
    end = marks[newlines]
    # Each line's first six quotes. The line's end stands in for those that it lacks.
    quotes = [marks[np.minimum(first_mark + number, newlines)] for number in range(6)]
    seconds_start = np.maximum(quotes[0] - _OFFSET - _SECOND, 0)

    is_common = n_marks == 2
    is_combined = (n_marks >= 6) & (quotes[4] == quotes[3] + 2) & (text[quotes[4] - 1] == _SPACE)
    has_only_quotes = np.add.reduceat(is_quote, first_mark, dtype=np.int64) == n_marks
    has_head = start < seconds_start - _MINUTE
    is_within_limit = end - start <= LOG_LINE_BYTES
    lines = np.flatnonzero(has_only_quotes & (is_combined | is_common) & has_head & is_within_limit)
    colon = seconds_start[lines]
    has_digits = np.all([_is_digit(text[colon + step]) for step in (-2, -1, 1, 2)], axis=0)
    lines = lines[(text[colon] == _COLON) & has_digits]
    edges = [
        start,
        seconds_start - _MINUTE,
        quotes[0],
        quotes[0] + 1,
        quotes[1],
        quotes[1] + 1,
    ]
    edges += [np.minimum(edge, end) for edge in (quotes[2] + 1, quotes[4] + 1, quotes[5], quotes[5] + 1, end)]
    return end, lines, np.column_stack(edges)[lines]


def _marks(text: np.ndarray) -> np.ndarray:
    return np.flatnonzero((text - np.uint8(32) > 126 - 32) | (text == _QUOTE))


def _round_times_down(text: np.ndarray, colons: np.ndarray) -> np.ndarray:
    """Rewrites each time as the start of its quarter of an hour, and returns the seconds that are taken off.

    A block then has few different times. Every zone changes its clock at such a start. `colons` are those
    between the minutes and the seconds.
    """
    minute = 10 * (text[colons - 2].astype(np.int32) - _ZERO) + (text[colons - 1] - _ZERO)
    second = 10 * (text[colons + 1].astype(np.int32) - _ZERO) + (text[colons + 2] - _ZERO)
    quarter = minute - minute % 15
    text[colons - 2] = _ZERO + quarter // 10
    text[colons - 1] = _ZERO + quarter % 10
    text[colons + 1] = _ZERO
    text[colons + 2] = _ZERO
    return 60 * (minute - quarter) + np.minimum(second, 59)


def _is_digit(characters: np.ndarray) -> np.ndarray:
    return characters - np.uint8(_ZERO) < 10


def _fields(pieces: dict[str, Text], seconds: np.ndarray) -> dict[str, Text]:
    """Converts the pieces to the fields that `combined`'s pattern gives."""
    request = pieces["request"]
    response = pieces["response"]
    words = pc.split_pattern(request.dictionary, " ", max_splits=1)
    word_offsets = np.asarray(words.offsets)
    methods = words.values.take(word_offsets[:-1])
    targets = words.values.take(word_offsets[1:] - 1)
    statuses = pc.utf8_slice_codeunits(response.dictionary, 1, 4)
    time = pieces["time"]
    times = pc.utf8_slice_codeunits(time.dictionary, len("["), -len("] "))
    # A referrer's piece ends with the quotes between it and the agent. A line in the common format has none.
    referrer = pieces["referrer"]
    referrers = pc.utf8_slice_codeunits(referrer.dictionary, 0, -len('" "'))
    has_referrer = np.asarray(pc.binary_length(referrer.dictionary))[np.asarray(referrer.indices)] > 0
    return {
        "second": pa.DictionaryArray.from_arrays(seconds.astype(np.int32), pa.array(_SECONDS)),
        "referrer": keep_where(pa.DictionaryArray.from_arrays(referrer.indices, referrers), has_referrer),
        "head": pieces["head"],
        "time": pa.DictionaryArray.from_arrays(time.indices, times),
        "method": methods.dictionary_encode().take(request.indices),
        "target": targets.dictionary_encode().take(request.indices),
        "status": statuses.dictionary_encode().take(response.indices),
        "agent": pieces["agent"],
        "cookies": pieces["tail"],
    }
