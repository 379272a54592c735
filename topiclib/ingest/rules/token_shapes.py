"""Tells a random token from words, versions and product codes, by its shape.

A text is a token unless it has a shape that random characters seldom have.
"""

import re
from enum import Enum, auto
from itertools import pairwise
from urllib.parse import unquote

# Each letter, with those that commonly follow it. These are half of all pairs of letters, and 98% of the
# pairs in English, French, German and Spanish words.
_FOLLOWERS = """
    a:bcdefghijklmnpqrstuvwyz b:abeilorsu c:acehiklorstuy d:adegilorsuy e:abcdefghijklmnopqrstuvwxyz
    f:aefilorstu g:aeghilnorstu h:aeilmnorstuwy i:abcdefgklmnopqrstuvz j:aeou k:aeilnorstu
    l:abcdefgiklmnopstuvy m:abeimopsu n:abcdefghiklmnorstuvwz o:abcdefghiklmnoprstuvwxyz p:aefhiloprstu q:u
    r:abcdefghiklmnoprstuvwyz s:abcefghiklmnopqstuwy t:abcehilorstuwyz u:abcdefghilmnoprst v:aeio w:aehinos
    x:eipt y:aeimnops z:aeiou
"""
_COMMON_PAIRS = {(row[0], follower) for row in _FOLLOWERS.split() for follower in row[2:]}

_EXTENSION = re.compile(r"\.(?:html?|php|aspx?|jsp|pdf|md)$")
_PART = re.compile(r"[A-Za-z0-9@:=]++")  # @, : and = separate no words, so a part with one has no shape
_OTHER_LETTER = re.compile(r"[^\W\x00-\x7f]")
_LETTERS = re.compile(r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])")
_HEX = re.compile(r"(?i)(?=\D*+\d)[0-9a-f]++|[a-f]{8,}+|[0-9a-f-]{20,}+")  # or a UUID
_WORD = re.compile(
    r"""(?x)
    [A-Za-z][a-z]*+                                            # router
    | (?:[a-z]{3,10}+ | [a-z]?[A-Z][a-z]{2,10}+) \d{0,4}+      # office365, iPhone15
      (?:[A-Z][a-z]{2,}+ \d{0,4}+)*+                           # MacBookPro18
    """
)
_CODE = re.compile(
    r"""(?x)
    [A-Z]{1,12} | i[A-Z]{2}\d{0,2}                             # BIOS, iOS17
    | [A-Z]{0,5} \d{1,5} (?:[A-Z]{1,4} \d{0,4} [A-Z]?)?        # 1000XM4, WR841N
    | [A-Za-z]?[a-z]{0,4} \d{1,5} (?:[a-z]{1,4} \d{0,2} [a-z]?)?  # 1000xm4, M404n
    """
)
_VERSION_OR_DATE = re.compile(
    r"""(?x)
    [vV]?\d{1,4} (?:\.(?:\d{1,4}|x)){1,3} (?:[-.]?(?:alpha|beta|dev|post|rc|a|b)\.?\d{0,2})?
    | (?:19|20)\d\d - [01]\d (?:-[0-3]\d)?
    """
)
_WINDOWS_CODE = re.compile(r"0x[0-9A-Fa-f]{8}|(?:KB|kb)\d{6,7}")  # an error or an update
_MODEL_OR_SHORT_CODE = re.compile(
    r"""(?x)
    [A-Z]{1,6} -? \d{2,6} (?:[A-Z]{1,3} \d{1,4})? (?:-?[A-Z]{1,6})? \+?  # RTX4090, QN65Q80CAFXZA, EOS-90D
    | [A-Za-z][a-z]{0,3} -? \d{3,5} [a-z]{0,2}
    """
)


class Expected(Enum):
    """What the path around a text suggests that it is. This decides the shapes that are ambiguous."""

    TOKEN = auto()
    EITHER = auto()
    SUBJECT = auto()  # of an article, such as a product or an error


def is_token(text: str, expected: Expected) -> bool:
    """Whether a path's segment or a query's value could be a random token."""
    text = _EXTENSION.sub("", unquote(text))
    if len(text) < _shortest_token(text, expected):
        return False
    if _VERSION_OR_DATE.fullmatch(text) or _WINDOWS_CODE.fullmatch(text):
        return False
    if _HEX.fullmatch(text):
        return True
    parts = _PART.findall(text)
    if not all(any(shape.fullmatch(part) for shape in (_WORD, _CODE, _WINDOWS_CODE)) for part in parts):
        return True
    if _OTHER_LETTER.search(text) or _is_words(parts, expected):
        return False
    if _is_evenly_grouped(parts):
        return True
    return not (_is_slug(text, parts, expected) or _is_model_number(text, parts, expected))


def could_be_model_number(text: str) -> bool:
    """Whether it has a shape that is usual for products, but that some random short codes have too."""
    return bool(_MODEL_OR_SHORT_CODE.fullmatch(_EXTENSION.sub("", text)))


def _shortest_token(text: str, expected: Expected) -> int:
    if expected is Expected.TOKEN:
        return 4
    return 5 if expected is Expected.EITHER and text.isdigit() else 6


def _is_words(parts: list[str], expected: Expected) -> bool:
    """Whether it is all words, as `getting-started` and `iPhone15Pro` are."""
    words = [part for part in parts if not re.fullmatch(r"\d\d?", part)]
    has_long_word = any(len(word) > 2 for word in words)
    return has_long_word and all(map(_WORD.fullmatch, words)) and _is_pronounceable(" ".join(words), expected)


def _is_slug(text: str, parts: list[str], expected: Expected) -> bool:
    """Whether a word vouches for the other parts, as in `galaxy-s23`, `reset-vpn` and `ERR_TIMED_OUT`."""
    words = [part for part in parts if part.isalpha() and (text.isupper() or not part.isupper())]
    return any(len(word) >= 5 and _is_pronounceable(word, expected) for word in words)


def _is_model_number(text: str, parts: list[str], expected: Expected) -> bool:
    """Whether it has short parts in one case with a number among them, as `WH-1000XM4` has."""
    if expected is Expected.TOKEN or not all(len(part) <= 5 or not part.isalpha() for part in parts):
        return False
    cased = text.removeprefix("i")  # as in i7-12700K
    number = r"\d" if expected is Expected.SUBJECT else r"\d\d"
    return (cased.isupper() or cased.islower()) and bool(re.search(number, text))


def _is_evenly_grouped(parts: list[str]) -> bool:
    """Whether it is one part, or is grouped as codes to be typed are, such as `K7QF-9X2M`."""
    return len(set(map(len, parts))) == 1


def _is_pronounceable(text: str, expected: Expected) -> bool:
    """Whether few of its letter pairs are rare, as half of random ones are. A subject may always have one."""
    pairs = [pair for word in _LETTERS.findall(text) for pair in pairwise(word.lower())]
    rare = sum(pair not in _COMMON_PAIRS for pair in pairs)
    return rare <= max(len(pairs) // 8, 1 if expected is Expected.SUBJECT else 0)
