"""From a text to its words."""

import html
import json
import re
import unicodedata
import zipfile
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from os import environ
from pathlib import Path

from topiclib.core import settings
from topiclib.core.errors import TopiclibError
from topiclib.ingest.rules import phrases

_HAN = (
    "\u2e80-\u2fdf\u3005\u3007\u3021-\u3029\u3038-\u303b"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
)
_HANGUL = "\u1100-\u11ff\u3131-\u318e\ua960-\ua97f\uac00-\ud7ff\uffa0-\uffdc"
_THAI_LAO_KHMER_BURMESE = "\u0e01-\u0eff\u1780-\u17ff\u1000-\u109f"

# Longer than nearly any word of a script that is written without spaces.
UNSEGMENTED_TEXT = f"[{_HAN}\u3041-\u309f]{{6}}|[{_THAI_LAO_KHMER_BURMESE}]{{20}}"


_MARKUP = re.compile(
    r"""(?isx)
    <!-- (?:(?!<!--|-->).)*+ -->
    | <(script|style)\b[^<>]*+> [^<]*+ (?:<(?!/?\1)[^<]*+)*+ </\1\s*+>
    | </?[a-z][\w:-]*+\s*+/?>
    | <[a-z][\w:-]*+ (?:\s++[\w:-]++){1,9}+ \s*+= [^<>]*+>  # without a value, it could be "a<b and c>d"
    | <(?:![a-z]|\?xml)[^<>]*+>
    """
)
_INLINE_TAG = re.compile(r"(?i)</?(?:a|b|i|u|em|strong|span|mark|font|small|wbr)\b")
_ENTITY = re.compile(r"&(?:amp;){0,3}(\#\d{1,7}|\#[xX][\da-fA-F]{1,6}|[a-zA-Z][a-zA-Z\d]{1,31});|&(nbsp)\b")
_URL = re.compile(r"(?i)\b(?:(?:https?|ftp)://|www\.)[^\s<>\"\u3000-\u9fff\uff00-\uffef]++")
_INVISIBLE = re.compile("\u00ad\r?\n|[\u00ad\u2060\ufeff]")  # soft hyphens, and what forbids a break
# Ligatures, presentation forms and full-width letters. NFKC of all would make "Acme™" one word.
_COMPATIBLE = re.compile("[\u0132\u0133\u017f\ufb00-\ufdff\ufe70-\ufefc\uff10-\uff9f\U0001d400-\U0001d7ff]++")


def plain_text(text: str) -> str:
    """The text that a reader sees, in NFC: without tags, entities, URLs, soft hyphens or ligatures."""
    text = _without_markup(text)
    if "&" in text:  # feeds escape their markup
        text = _without_markup(_ENTITY.sub(lambda entity: html.unescape(f"&{entity[1] or entity[2]};"), text))
    if "://" in text or "www." in text.lower():
        text = _URL.sub(" . ", text)
    if text.isascii():
        return text
    text = _COMPATIBLE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", text.replace("\u00a0", " "))


def _without_markup(text: str) -> str:
    """An inline tag may stand within a word or a phrase. Any other ends both."""
    return _MARKUP.sub(lambda tag: "" if _INLINE_TAG.match(tag[0]) else " . ", text) if "<" in text else text


class Tokenizer:
    def __init__(
        self, options: settings.Text, stop_words: frozenset[str], known_phrases: Sequence[str] = ()
    ) -> None:
        self._ranks = {phrase: rank for rank, phrase in enumerate(known_phrases)}
        self._options = options
        self._extra = set(options.extra_stop_words)
        # As a text would be split: "isn't" comes out as "isn".
        words = (*stop_words, *(_lowercase(plain_text(word)) for word in options.extra_stop_words))
        self._stop_words = {part for word in words for part in re.split("['’]", word)} | self._extra

    def tokenize(self, text: str | None, tokens: str | None) -> list[str]:
        """Tokenizes a document. The user's own `tokens`, a JSON list, take the place of its text."""
        return self.tokenize_with_identity(text, tokens)[0]

    def tokenize_with_identity(self, text: str | None, tokens: str | None) -> tuple[list[str], list[str]]:
        """A document's tokens, and those of its text as written, by which stored documents are known."""
        text = text or ""
        plain = plain_text(text) if tokens is None and self._options.separator == "none" else text
        words = self._split(plain, tokens)
        return words, words if plain == text else self._split(text, tokens)

    def _split(self, text: str, tokens: str | None) -> list[str]:
        separator = self._options.separator
        if tokens is not None:
            user_tokens = json.loads(tokens)
        elif separator == "space":
            user_tokens = text.split()
        elif separator != "none":
            user_tokens = [token.strip(" \t\r\n") for token in text.split(separator)]
        elif self._ranks:
            return [token for run in self._runs(text) for token in phrases.join_phrases(run, self._ranks)]
        else:
            return list(
                filter(self._is_content_word, _word_pattern(text.isascii()).findall(_lowercase(text)))
            )
        return [token for token in user_tokens if token and not token.isspace() and token not in self._extra]

    def runs(self, text: str) -> list[list[str]]:
        """The words, in runs that no punctuation, number or stop word breaks."""
        return self._runs(plain_text(text))

    def _runs(self, text: str) -> list[list[str]]:
        text = _lowercase(text)
        runs = list[list[str]]()
        end = -2
        for match in _word_pattern(text.isascii()).finditer(text):
            if self._is_content_word(match[0]):
                if match.start() - end != 1 or text[end] not in " \n-":
                    runs.append([])
                runs[-1].append(match[0])
                end = match.end()
        return runs

    def _is_content_word(self, word: str) -> bool:
        return word not in self._stop_words and any(map(str.isalpha, word))


def stop_words(language: str) -> frozenset[str]:
    """Spark ML's list. It is read from its jar, which takes no Java."""
    if language == "none":
        return frozenset()
    package = find_spec("pyspark")
    homes = [*((package and package.submodule_search_locations) or ()), environ.get("SPARK_HOME", "")]
    for jar in (jar for home in homes for jar in Path(home).glob("jars/spark-mllib_*.jar")):
        with zipfile.ZipFile(jar) as archive:
            return frozenset(
                archive.read(f"org/apache/spark/ml/feature/stopwords/{language}.txt").decode().split()
            )
    raise TopiclibError("Spark's stop words are not to be found: set SPARK_HOME, or text.stop_words=none")


def _lowercase(text: str) -> str:
    return text.replace("İ", "i").lower()  # lower() would give İ a second dot


@cache
def _word_pattern(in_ascii: bool) -> re.Pattern[str]:
    """The pattern of a word: two characters or more, or one Chinese or Korean character.

    Persian and Indic words hold zero-width joiners.
    """
    if in_ascii:
        return re.compile("[a-z0-9]{2,}")
    characters = map(chr, (*range(0x300, 0x1F000), *range(0xE0100, 0xE01F0)))
    marks = "".join(character for character in characters if unicodedata.category(character).startswith("M"))
    return re.compile(
        rf"[^\W_](?:[^\W_]|[\u200c\u200d]++[^\W_]|[\u200c\u200d]*+[{marks}])++|[{_HAN}{_HANGUL}]"
    )
