"""The parts of a request that the rules look at, and what logs call them.

A format gives each part that it has as a column of text, escaped as Apache and nginx do it.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib.ingest.columns import plain
from topiclib.settings import Settings, Users

PARTS = (
    "head",  # of a combined log's line: stands for host, client and name
    *("host", "client", "name", "forwarded", "method", "status", "target", "agent"),
    "cookies",  # any text that may hold the cookie in users.cookie
    "id",  # the value of users.field, or of that cookie
)

# Without case or punctuation, and in order of preference.
_USUAL = {
    "host": "xhostheader cshost host requesthost clientrequesthost vhost servername",
    "client": "clientip remoteaddr remoteip remoteaddress cip clienthost clientaddr clientaddress ipaddress "
    "sourceip ip client remotehost remote realipremoteaddr",
    "name": "remoteuser csusername clientusername userid username user",
    "forwarded": "xforwardedfor forwardedfor xff cfconnectingip trueclientip xrealip proxyprotocoladdr "
    "proxyaddxforwardedfor",
    "method": "requestmethod csmethod clientrequestmethod method verb",
    "status": "status statuscode scstatus edgeresponsestatus downstreamstatus responsestatus responsecode "
    "firststatus code",
    "target": "request requestline requesturi csuristem csuri clientrequesturi requesturl requestpath "
    "url uri path page",
    "query": "csuriquery querystring args query",
    "agent": "useragent requestuseragent clientrequestuseragent agent ua",
    "cookies": "cookie cookies",
}
_HEADER = r"(?i)^\$?http[_.]|^cs(?=\()|^request_(?=\w+-)|^%(?=\{)|(?<=\})\w$"


class Format(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def parts(self) -> Collection[str]: ...

    def fields(self, lines: DataFrame, settings: Settings) -> DataFrame:
        """Adds its parts to `line`, with `day` and, where the line is no request, `reason`."""


def key(name: str) -> str:
    """One spelling for $http_user_agent, cs(User-Agent) and %{User-Agent}i."""
    return plain(re.sub(_HEADER, "", name))


def by_part(names: Iterable[str], users: Users) -> dict[str, list[str]]:
    """For each part, the names that may hold it, the likeliest first."""
    keys = {name: key(name) for name in names}
    wanted = {part: usual.split() for part, usual in _USUAL.items()}
    wanted["id"] = [key(name) for name in (users.field, users.cookie and f"cookie_{users.cookie}") if name]
    found = {
        part: [name for one in usual for name in keys if keys[name] == one] for part, usual in wanted.items()
    }
    if not found["client"]:
        found["client"], found["forwarded"] = found["forwarded"], []
    return {part: names for part, names in found.items() if names}


def with_query(fields: Mapping[str, Column]) -> Column:
    """The target, where a log has the query apart from it."""
    target, query = fields["target"], fields.get("query")
    if query is None:
        return target
    apart = ~target.contains("?") & ~query.isin("", "-")
    return F.when(apart, F.concat(target, F.lit("?"), F.ltrim(query, F.lit("?")))).otherwise(target)


def split_request(request: Column) -> tuple[Column, Column]:
    """The method, and what follows it."""
    method = F.substring_index(request, " ", 1)
    return method, F.ltrim(F.substr(request, F.length(method) + 1))
