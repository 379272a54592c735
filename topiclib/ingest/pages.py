"""From a request's target to the name of a page."""

from __future__ import annotations

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib import settings
from topiclib.ingest.limits import NAME_CHARACTERS
from topiclib.ingest.reasons import Reason
from topiclib.settings.values import REWRITE_ARROW

_HOST = r"(?i)^https?://(?:[^/?#@]*@)?([^/?#]*)"

# Well-formed UTF-8 in percent escapes (RFC 3629, section 4). Any other "%" stays as it is written.
_X = "[0-9A-F]"
_TAIL = f"%[89AB]{_X}"
_CHARACTER = (
    f"%[0-7]{_X}|%(?:C[2-9A-F]|D{_X}){_TAIL}|%(?:E0%[AB]{_X}|ED%[89]{_X}|E[1-9ABCEF]{_TAIL}){_TAIL}"
    f"|%(?:F0%[9AB]{_X}|F4%8{_X}|F[1-3]{_TAIL}){_TAIL}{_TAIL}"
)
_STRAY_PERCENT = rf"(?i)\G((?:[^%]|{_CHARACTER})*+)%"


def trimmed(target: Column, options: settings.Pages) -> Column:
    """Without the parts that no rule will look at, so that more lines group together."""
    return target if options.keep_query or options.keep_fragment else _before_query(target)


def asset_extensions(options: settings.Views) -> list[str]:
    return [extension.lower().lstrip(".") for extension in options.asset_extensions]


def is_asset(target: Column, options: settings.Views) -> Column:
    extension = F.substring_index(F.substring_index(_before_query(target), ";", 1), ".", -1)
    return F.lower(extension).isin(asset_extensions(options))


def is_too_long(target: Column) -> Column:
    """Whether its path is past the limit even if all of it is escapes, which take up to 16 for one."""
    return F.octet_length(_before_query(target)) > 16 * NAME_CHARACTERS


def rules(options: settings.Pages) -> list[tuple[Column, Reason]]:
    """The user's own choice of hosts and pages, from `host` and `path`."""
    found = []
    if options.hosts:
        hosts = tuple("^" + re.escape(host).replace(r"\*", ".*") + "$" for host in options.hosts)
        found.append((~matches_any(F.coalesce("host", F.lit("")), hosts), Reason.OTHER_HOST))
    path = _bounded(F.col("path"))
    if options.include:
        found.append((~matches_any(path, options.include), Reason.PAGE_LEFT_OUT))
    return [*found, (matches_any(path, options.exclude), Reason.PAGE_LEFT_OUT)]


def rewritten(path: Column, options: settings.Pages) -> Column:
    for rule in options.rewrite:
        pattern, _, replacement = rule.partition(REWRITE_ARROW)
        # $1 and \1 name a group. Any other $ or \ is itself.
        replacement = re.sub(
            r"[$\\](\d)?", lambda sign: f"${sign[1]}" if sign[1] else f"\\{sign[0]}", replacement
        )
        path = F.regexp_replace(_bounded(path), pattern, replacement)
    return path


def is_machine_page(path: Column, options: settings.Views) -> Column:
    return matches_any(_bounded(path), options.machine_pages)


def matches_any(text: Column, patterns: tuple[str, ...]) -> Column:
    return text.rlike("|".join(f"(?:{pattern})" for pattern in patterns)) if patterns else F.lit(False)


def with_page(rows: DataFrame, options: settings.Pages) -> DataFrame:
    """Adds `path` and `page` from `target`, whose own host wins over the virtual `host`."""
    target, decode = F.col("target"), decoded if options.decode else lambda text: text
    path = F.regexp_replace(_before_query(target), f"{_HOST}/?", "/")
    rows = rows.withColumn("path", path).withColumn("path", decode(F.col("path")))
    if options.collapse_slashes:
        rows = rows.withColumn("path", F.regexp_replace("path", "//+", "/"))

    host = F.coalesce(F.nullif(F.regexp_extract(target, _HOST, 1), F.lit("")), F.nullif("host", F.lit("-")))
    rows = rows.withColumn("host", F.lower(F.regexp_replace(_bounded(host), r"\.?(?::\d++)?$", "")))
    parts = [F.col("host")] * options.keep_host + [rewritten(F.col("path"), options)]
    if options.keep_query:
        pairs = F.split(F.regexp_extract(target, r"^[^?#]*\?([^#]*)", 1), "&")
        pairs = F.filter(
            pairs, lambda pair: decoded(F.substring_index(pair, "=", 1)).isin(*options.keep_query)
        )
        query = F.array_join(F.array_sort(F.array_distinct(F.transform(pairs, decode))), "&")
        parts.append(F.when(F.size(pairs) > 0, F.concat(F.lit("?"), query)))
    if options.keep_fragment:
        parts.append(decode(F.regexp_extract(target, "(#.+)", 1)))
    return rows.withColumn("page", F.concat_ws("", *parts))


def decoded(text: Column) -> Column:
    r"""Undoes %HH and the server's \xHH, \t, \" and \\. A "+" stays."""
    escaped = F.replace(F.replace(text, F.lit("\\\\"), F.lit("%5C")), F.lit('\\"'), F.lit('"'))
    for letter, code in (("t", "%09"), ("n", "%0A"), ("r", "%0D")):
        escaped = F.replace(escaped, F.lit("\\" + letter), F.lit(code))
    escaped = F.regexp_replace(escaped, r"\\(?:x|u00(?=[0-7]))(\p{XDigit}{2})", "%$1")
    escaped = F.replace(F.regexp_replace(escaped, _STRAY_PERCENT, "$1%25"), F.lit("+"), F.lit("%2B"))
    return F.when(text.contains("%") | text.contains("\\"), F.url_decode(escaped)).otherwise(text)


def unescaped(text: Column) -> Column:
    """Undoes the server's escapes alone, in text that is not part of a URL."""
    return F.when(text.contains("\\"), decoded(F.replace(text, F.lit("%"), F.lit("%25")))).otherwise(text)


def _bounded(text: Column) -> Column:
    """Short enough for any pattern. What is cut is still too long for a page."""
    return F.substring(text, 1, NAME_CHARACTERS + 1)


def _before_query(target: Column) -> Column:
    return F.substring_index(F.substring_index(target, "#", 1), "?", 1)
