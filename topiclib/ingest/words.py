"""From text to words, with Spark ML's tokeniser and stop words."""

from __future__ import annotations

import re

from pyspark.ml.feature import RegexTokenizer, StopWordsRemover
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib import settings

# Two characters or more, or a Chinese or Korean one. Persian and Indic words hold zero-width (non-)joiners.
_WORD = r"[\p{L}\p{N}](?:[\u200c\u200d]*+[\p{L}\p{M}\p{N}])++|[\p{IsHan}\p{IsHangul}]"
# Longer than nearly any word of a script that is written without spaces.
_PHRASE = r"[\p{IsHan}\p{IsHiragana}]{6}|[\p{IsThai}\p{IsLao}\p{IsKhmer}\p{IsMyanmar}]{20}"
_PHRASE_SHARE = 0.1


def with_words(table: DataFrame, options: settings.Text) -> DataFrame:
    """Adds `words`: the user's own tokens where there are any, and otherwise those found in `text`."""
    text, tokens = F.col("text"), F.col("tokens")
    if options.separator != "none":
        between = r"(?U)\s+" if options.separator == "space" else re.escape(options.separator)
        pieces = F.transform(F.split(text, between), lambda piece: F.btrim(piece, F.lit(" \t\r\n")))
        tokens = F.coalesce(tokens, pieces)
    table = table.withColumn("tokens", F.filter(tokens, lambda token: token.rlike(r"(?U)\S")))
    given = F.col("tokens").isNotNull()

    table = table.withColumn("lowered", _lowered(F.when(given, "").otherwise(text)))
    tokenizer = RegexTokenizer(inputCol="lowered", outputCol="found", pattern=_WORD, gaps=False)
    table = tokenizer.setToLowercase(False).transform(table)  # it would follow the machine's locale
    table = _without(table, "found", _stop_words(options))
    found = F.filter("found", lambda word: word.rlike(r"\p{L}"))
    table = table.withColumn("words", F.coalesce("tokens", found)).drop("lowered", "found", "tokens")
    return _without(table, "words", list(options.extra_stop_words)) if options.extra_stop_words else table


def unspaced_sources(views: DataFrame) -> list[int]:
    """The sources in which many pages are phrases, of a language that the tokeniser cannot split."""
    phrases = F.sum(F.when(F.col("page").rlike(_PHRASE), F.col("count")))
    shares = views.groupBy("source").agg((phrases / F.sum("count")).alias("share"))
    return sorted(row.source for row in shares.where(F.col("share") > _PHRASE_SHARE).collect())


def _lowered(text: Column) -> Column:
    """The default collation follows the machine's locale. İ would become an i with a second dot."""
    lowered = F.lower(F.collate(F.translate(text, "İ", "i"), "UNICODE"))
    return F.collate(lowered, "UTF8_BINARY")


def _stop_words(options: settings.Text) -> list[str]:
    """As the tokeniser would leave them: "isn't" comes out as "isn"."""
    listed = [] if options.stop_words == "none" else StopWordsRemover.loadDefaultStopWords(options.stop_words)
    extra = [word.replace("İ", "i").lower() for word in options.extra_stop_words]
    return [part for word in (*listed, *extra) for part in re.split("['’]", word)]


def _without(table: DataFrame, column: str, stop_words: list[str]) -> DataFrame:
    remover = StopWordsRemover(inputCol=column, outputCol="kept", stopWords=stop_words, caseSensitive=True)
    return remover.transform(table).drop(column).withColumnRenamed("kept", column)
