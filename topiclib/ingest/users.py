"""Who a view belongs to: client addresses in canonical form, and their pseudonyms."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib import settings

PSEUDONYM_DIGITS = 16  # 64 bits: among a hundred million users, two share one with probability 0.0003

_IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_ADDRESS = rf"^(?:{_IPV4}|(?=.*::|(?:.*?:){{7}})[0-9a-f:]++)$"
_PRIVATE = (
    rf"^(?={_IPV4}$)(?:10|127|192\.168|172\.(?:1[6-9]|2\d|3[01]))\."
    rf"|^f[cd][0-9a-f]{{2}}:|^(?:::1|localhost|unix:)$"
)


def with_user(rows: DataFrame, options: settings.Users) -> DataFrame:
    """Adds `user` and `is_address`, from `name`, `client` and `forwarded`."""
    rows = with_canonical(with_canonical(rows, "client", "peer"), "forwarded", "origin")
    trusted = {"private": F.col("peer").rlike(_PRIVATE), "always": F.lit(True), "never": F.lit(False)}
    forwarded = trusted[options.forwarded] & F.col("origin").rlike(_ADDRESS)
    origin, peer = ("origin", "peer") if options.canonical_address else ("forwarded", "client")
    address = F.when(forwarded, F.col(origin)).otherwise(F.col(peer))
    named = F.lit(options.use_name) & ~F.col("name").isin("-", '""', "")
    return rows.withColumns({"user": F.when(named, F.col("name")).otherwise(address), "is_address": ~named})


def with_canonical(rows: DataFrame, source: str, target: str) -> DataFrame:
    """Adds an address without its port or zone, and for IPv6 as RFC 5952 writes it.

    Each step is a column of its own, because the next reads it several times.
    """
    text, groups = F.col(target), F.col("groups")
    bare = F.regexp_replace(F.lower(source), r"^\[(.*)\](?::\d+)?$|^([^:]+|::ffff:\d+\.[\d.]+):\d+$", "$1$2")
    rows = rows.withColumn(target, F.substring_index(bare, "%", 1))

    quads = F.split(F.substring_index(text, ":", -1), r"\.")
    halves = [
        F.hex(F.get(quads, i).try_cast("int") * 256 + F.get(quads, i + 1).try_cast("int")) for i in (0, 2)
    ]
    in_hex = F.concat(F.regexp_replace(text, "[^:]*$", ""), F.lower(F.concat_ws(":", *halves)))
    rows = rows.withColumn(
        "groups", F.when(text.contains(":"), F.when(text.rlike(f":{_IPV4}$"), in_hex).otherwise(text))
    )

    # All eight groups, between colons and without leading zeros.
    zeros = F.concat(F.lit(":"), F.repeat(F.lit("0:"), 8 - F.regexp_count(groups, F.lit("[^:]+"))))
    expanded = F.concat(F.lit(":"), F.btrim(F.replace(groups, F.lit("::"), zeros), F.lit(":")), F.lit(":"))
    rows = rows.withColumn("groups", F.regexp_replace(expanded, ":0+(?=[^:])", ":"))

    numbers = [F.conv(F.get(F.split(groups, ":"), index), 16, 10).cast("int") for index in (7, 8)]
    mapped = F.concat_ws(
        ".", *(part.cast("int") for number in numbers for part in (number / 256, number % 256))
    )
    shortened = F.coalesce(*(_without_run(groups, length) for length in range(8, 1, -1)), groups)
    canonical = (
        F.when(groups.isNull() | ~groups.rlike("^:(?:[0-9a-f]{1,4}:){8}$"), text)
        .when(groups.startswith(":0:0:0:0:0:ffff:"), mapped)
        .otherwise(F.regexp_replace(shortened, "^:(?!:)|(?<!:):$", ""))
    )
    return rows.withColumn(target, canonical).drop("groups")


def _without_run(groups: Column, length: int) -> Column:
    run = ":" + "0:" * length
    return F.when(groups.contains(run), F.overlay(groups, F.lit("::"), F.instr(groups, run), len(run)))


def with_addresses_marked(rows: DataFrame) -> DataFrame:
    """For a table: a user that is an address gets the pseudonym that it would get in a log."""
    rows = with_canonical(rows, "user", "peer").withColumn("is_address", F.col("peer").rlike(_ADDRESS))
    return rows.withColumn("user", F.when(F.col("is_address"), F.col("peer")).otherwise(F.col("user")))


def pseudonymized(rows: DataFrame, everyone: bool, key: bytes) -> DataFrame:
    """Replaces addresses, or every user, by a keyed hash."""
    # As a literal, the key would show in query plans, and so in Spark's UI and event logs.
    secret = rows.sparkSession.createDataFrame(pa.table({"key": [key]}))
    digest = F.lower(F.hex(F.hmac("key", F.col("user").cast("binary"))))
    pseudonym = F.concat(F.lit("u-"), F.substring(digest, 1, PSEUDONYM_DIGITS))
    hidden = F.col("is_address") | F.lit(everyone)
    rows = rows.crossJoin(F.broadcast(secret))
    return rows.withColumn("user", F.when(hidden, pseudonym).otherwise(F.col("user"))).drop("key")
