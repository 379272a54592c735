"""Who a view belongs to."""

from __future__ import annotations

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib import settings
from topiclib.ingest import addresses
from topiclib.ingest.addresses import ADDRESS, PRIVATE, with_canonical
from topiclib.ingest.limits import FIELD_CHARACTERS

# The values of `known_by`. By default, only names are stored as they are.
BY_ADDRESS, BY_ID, BY_NAME = "address", "id", "name"

_NOTHING = ("", "-", '""', '"-"')


def with_id(requests: DataFrame, options: settings.Users) -> DataFrame:
    """Fills in `id` from `cookies`, and leaves it null where there is none."""
    found = [F.col("id")]
    if options.cookie:
        pair = rf'(?:^|[\s;"]){re.escape(options.cookie)}=(?:\\x22|\\?")?+([^\s;"\\]*+)'
        found.append(F.regexp_extract("cookies", pair, 1))
    return requests.withColumn("id", F.coalesce(*(F.when(~value.isin(*_NOTHING), value) for value in found)))


def with_user(rows: DataFrame, options: settings.Users) -> DataFrame:
    """Adds `address`, `user` and `known_by`, from `id`, `name`, `client`, `forwarded` and `agent`."""
    if options.trusted_proxies:
        rows = rows.withColumns({"client": _last_untrusted(options), "forwarded": F.lit(None).cast("string")})
    rows = rows.withColumns(
        {name: F.btrim(F.substring_index(name, ",", 1), F.lit(' "')) for name in ("client", "forwarded")}
    )
    rows = with_canonical(with_canonical(rows, "client", "peer"), "forwarded", "origin")
    trusted = {"private": F.col("peer").rlike(PRIVATE), "always": F.lit(True), "never": F.lit(False)}
    forwarded = F.col("origin").rlike(ADDRESS) & trusted[options.forwarded]
    origin, peer = ("origin", "peer") if options.canonical_address else ("forwarded", "client")
    rows = rows.withColumn("address", F.when(forwarded, F.col(origin)).otherwise(F.col(peer)))

    address, name, has_id = F.col("address"), F.col("name"), F.col("id").isNotNull()
    address = F.when(~address.isin("unknown", *_NOTHING), address)
    if options.with_agent:
        address = F.concat(address, F.lit(" "), F.substring(F.md5(F.coalesce("agent", F.lit(""))), 1, 8))
    named = F.lit(options.use_name) & ~name.isin(*_NOTHING)
    known_by = F.when(has_id | (named & F.lower(name).rlike(ADDRESS)), BY_ID).when(named, BY_NAME)
    return rows.withColumns(
        {"user": F.coalesce("id", F.when(named, name), address), "known_by": known_by.otherwise(BY_ADDRESS)}
    )


def _last_untrusted(options: settings.Users) -> Column:
    """Each proxy adds its peer to the forwarded list, so only the list's end cannot be forged."""
    listed = F.col("forwarded") if options.forwarded != "never" else F.lit(None)
    hops = F.split(F.right(F.concat_ws(",", listed, "client"), F.lit(FIELD_CHARACTERS)), r"\s*+,\s*+")
    hops = F.transform(hops, addresses.bare)
    hops = F.transform(hops, lambda hop: F.struct(hop.alias("text"), addresses.digits(hop).alias("digits")))
    hops = F.filter(hops, lambda hop: hop["digits"].isNotNull())
    if options.forwarded == "always":
        hops = F.slice(hops, 1, F.greatest(F.size(hops) - 1, F.lit(1)))
    networks = (*options.trusted_proxies, *addresses.PRIVATE_NETWORKS)
    untrusted = F.filter(hops, lambda hop: ~addresses.is_within(hop["digits"], networks))
    found = F.coalesce(F.try_element_at(untrusted, F.lit(-1)), F.get(hops, 0))["text"]
    # A peer that is logged by its host's name is no trusted proxy, unless every peer is.
    peer = addresses.bare(F.trim(F.substring_index("client", ",", -1)))
    is_host = addresses.digits(peer).isNull() & ~peer.rlike(PRIVATE) & F.lit(options.forwarded != "always")
    return F.coalesce(F.when(~is_host, found), "client")


def with_addresses_marked(rows: DataFrame) -> DataFrame:
    """For a table: a user that is an address gets the pseudonym that it would get in a log."""
    rows, is_address = with_canonical(rows, "user", "peer"), F.col("peer").rlike(ADDRESS)
    rows = rows.withColumn("known_by", F.when(is_address, BY_ADDRESS).otherwise(BY_NAME))
    return rows.withColumn(
        "user", F.when(F.col("known_by") == BY_NAME, F.col("user")).otherwise(F.col("peer"))
    )
