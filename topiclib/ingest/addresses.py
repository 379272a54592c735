"""IP addresses in SQL: their canonical form, and the networks that they lie in."""

from __future__ import annotations

import ipaddress
from collections.abc import Sequence
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

_IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_LONGEST = 300  # a host's name has at most 253 characters
ADDRESS = rf"^(?:{_IPV4}|(?=.*::|(?:[^:]*+:){{7}})[0-9a-f:]++)$"  # in canonical form
PRIVATE = (  # for RE2 too
    r"^(?:(?:10|127)\.\d{1,3}|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.\d{1,3}\.\d{1,3}$"
    r"|^f[cd][0-9a-f]{2}:|^(?:::1|localhost|unix:)$"
)
PRIVATE_NETWORKS = ("10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "::1/128")


def bare(address: Column) -> Column:
    """In lower case, and without a port or a zone."""
    text = F.lower(F.substring(address, 1, _LONGEST))
    portless = F.regexp_replace(text, r"^\[(.*)\](?::\d+)?$|^([^:]+|::ffff:\d+\.[\d.]+):\d+$", "$1$2")
    text = F.when(address.contains(":") | address.startswith("["), portless).otherwise(text)
    return F.substring_index(text, "%", 1)


def with_canonical(rows: DataFrame, source: str, target: str) -> DataFrame:
    """Adds an address without its port or zone, and for IPv6 as RFC 5952 writes it.

    Each step is a column of its own, because the next reads it several times.
    """
    text, groups = F.col(target), F.col("groups")
    rows = rows.withColumn(target, bare(F.col(source)))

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


def digits(address: Column) -> Column:
    """A bare address as 32 hex digits, with IPv4 mapped into IPv6. Null for other text."""
    quads = F.transform(
        F.split(F.substring_index(address, ":", -1), r"\."), lambda quad: quad.try_cast("int")
    )
    four = F.lower(F.array_join(F.transform(quads, lambda quad: F.lpad(F.hex(quad), 2, "0")), ""))
    zeros = F.concat(F.lit(":"), F.repeat(F.lit("0:"), 8 - F.regexp_count(address, F.lit("[^:]+"))))
    groups = F.split(F.btrim(F.replace(address, F.lit("::"), zeros), F.lit(":")), ":")
    six = F.array_join(F.transform(groups, lambda group: F.lpad(group, 4, "0")), "")
    mapped = F.concat(F.lit("0" * 20 + "ffff"), four)
    return F.when(address.rlike(rf"^(?:::ffff:)?{_IPV4}$"), mapped).when(address.rlike(ADDRESS), six)


def is_within(digits: Column, networks: Sequence[str]) -> Column:
    def as_digits(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> str:
        return f"{int(address) | (0xFFFF << 32) * (address.version == 4):032x}"

    ranges = [ipaddress.ip_network(network) for network in networks]
    return reduce(or_, (digits.between(as_digits(one[0]), as_digits(one[-1])) for one in ranges))
