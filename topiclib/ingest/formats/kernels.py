"""Cuts lines at their quotes, and numbers the distinct values of each piece.

192.0.2.1 - ada [10/Jun/2025:12:00:00 +0000] "GET / HTTP/1.1" 200 512 "-" "Firefox" 0.004
|-head---------||-minute--------|   |-offset| |-request----| |-answer-|    |-agent| |-tail|
"""

from __future__ import annotations

import numpy as np

from topiclib.jit import kernel

PIECES = ("head", "minute", "offset", "request", "answer", "agent", "tail")
MINUTE_BYTES, SECOND_BYTES, OFFSET_BYTES = len("[10/Jun/2025:12:00"), len(":00"), len(" +0000] ")
SPARE_BYTES = 8  # after the text, so that a word can be read at any of its bytes

_NEWLINE, _RETURN, _SPACE, _QUOTE, _BACKSLASH, _COLON = b'\n\r "\\:'
_IS_DIGIT = np.array([chr(byte) in "0123456789" for byte in range(256)])
_IS_PLAIN = np.array(
    [chr(byte).isascii() and chr(byte).isprintable() and byte != _QUOTE for byte in range(256)]
)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def cut(text: np.ndarray, longest: int, ends: np.ndarray, spans: np.ndarray) -> None:
    """Fills in the newline that `ends` each line, and `spans`: (piece, line, start and end).

    Pieces stay empty unless the line is printable ASCII, has no escaped quote, and has the quotes of the
    common or of the combined format.
    """
    quotes, at = np.zeros(6, np.int64), 0
    for line in range(len(ends)):
        start, found, clean = at, 0, True
        while True:
            while _IS_PLAIN[text[np.uint64(at)]]:
                at += 1
            if text[at] == _NEWLINE:
                break
            if text[at] != _QUOTE:
                clean &= text[at] == _RETURN and text[at + 1] == _NEWLINE
            elif found < len(quotes):
                clean &= text[at - 1] != _BACKSLASH
                quotes[found] = at
                found += 1
            at += 1
        ends[line], end = at, at - (text[at - 1] == _RETURN)
        at += 1
        offset = quotes[0] - OFFSET_BYTES
        second = offset - SECOND_BYTES
        date = second - MINUTE_BYTES
        combined = found == 6 and quotes[4] == quotes[3] + 2 and text[quotes[3] + 1] == _SPACE
        if not (clean and (combined or found == 2) and start < date and end - start <= longest):
            continue
        if not (text[second] == _COLON and _IS_DIGIT[text[second + 1]] and _IS_DIGIT[text[second + 2]]):
            continue
        spans[0, line, 0], spans[0, line, 1] = start, date
        spans[1, line, 0], spans[1, line, 1] = date, second
        spans[2, line, 0], spans[2, line, 1] = offset, quotes[0]
        spans[3, line, 0], spans[3, line, 1] = quotes[0] + 1, quotes[1]
        spans[4, line, 0], spans[4, line, 1] = quotes[1] + 1, quotes[2] + 1 if combined else end
        if combined:
            spans[5, line, 0], spans[5, line, 1] = quotes[4] + 1, quotes[5]
            spans[6, line, 0], spans[6, line, 1] = quotes[5] + 1, end


@kernel
def number(
    words: np.ndarray, spans: np.ndarray, slots: np.ndarray, numbers: np.ndarray, firsts: np.ndarray
) -> int:
    """Gives equal spans equal `numbers`, and lists the first span with each. Returns how many there are.

    `words` has the eight bytes from each position on. `slots` is an empty hash table, of a power of two.
    """
    count, mask = 0, len(slots) - 1
    for line in range(len(spans)):
        start, size = spans[line, 0], spans[line, 1] - spans[line, 0]
        whole, last = size & ~7, (np.uint64(1) << np.uint64(8 * (size & 7))) - np.uint64(1)
        digest = (words[start + whole] & last) * _MIXER
        for at in range(0, whole, 8):
            digest = (digest ^ (digest >> np.uint64(32)) ^ words[start + at]) * _MIXER
        slot = np.int64(((digest ^ (digest >> np.uint64(32))) * _MIXER) >> np.uint64(32)) & mask
        while slots[slot]:
            twin = firsts[slots[slot] - 1]
            other = spans[twin, 0]
            if spans[twin, 1] - other == size:
                differences = (words[start + whole] ^ words[other + whole]) & last
                for at in range(0, whole, 8):
                    differences |= words[start + at] ^ words[other + at]
                if not differences:
                    break
            slot = (slot + 1) & mask
        if not slots[slot]:
            firsts[count] = line
            count += 1
            slots[slot] = count
        numbers[line] = slots[slot] - 1
    return count


@kernel
def copy(text: np.ndarray, starts: np.ndarray, offsets: np.ndarray, joined: np.ndarray) -> None:
    """Fills `joined` between each two `offsets` with the text from one of `starts` on."""
    for span in range(len(starts)):
        source, target = text[starts[span] :], joined[offsets[span] : offsets[span + 1]]
        for at in range(len(target)):
            target[at] = source[at]
