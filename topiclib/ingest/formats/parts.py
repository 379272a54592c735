"""The fields of a request that the rules look at, and what logs call them.

A format gives each as text, escaped as Apache and nginx do it. `cookies` is any text that may hold the cookie
in users.cookie, and `id` is the value of users.field, or of that cookie.
"""

import re
from collections.abc import Iterable

from topiclib.settings import Users

# Without case or punctuation, and in order of preference.
_USUAL = {
    "host": "xhostheader cshost host requesthost clientrequesthost vhost servername",
    "client": "clientip remoteaddr remoteip remoteaddress cip clienthost clientaddr clientaddress ipaddress "
    "sourceip ip client remotehost remote realipremoteaddr downstreamremoteaddress",
    "name": "remoteuser csusername clientusername userid username user",
    "forwarded": "xforwardedfor forwardedfor xff cfconnectingip trueclientip xrealip proxyprotocoladdr "
    "proxyaddxforwardedfor xforwarded forwarded xoriginalforwardedfor xclientip fastlyclientip "
    "xazureclientip",
    "method": "requestmethod csmethod clientrequestmethod httpmethod method verb",
    "status": "status statuscode scstatus edgeresponsestatus downstreamstatus responsestatus responsecode "
    "httpstatuscode httpstatus firststatus code",
    "target": "request requestline requesturi csuristem csuri clientrequesturi requesturl requestpath "
    "url uri path page",
    "query": "csuriquery querystring args query",
    "agent": "useragent csuseragent requestuseragent clientrequestuseragent agent ua",
    "cookies": "cookie cscookie cookies",
    "purpose": "secpurpose purpose xpurpose xmoz nextrouterprefetch",
}
_HEADER = r"(?i)^\$?http[_.]|^cs(?=\()|^request_(?=\w+-)|^%(?=\{)|(?<=\})\w$|(?<=[a-z])_[sd]$"


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def key(name: str) -> str:
    """One spelling for $http_user_agent, cs(User-Agent), %{User-Agent}i and Azure's userAgent_s."""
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


def with_query(target: str, query: str | None) -> str:
    """The target, where a log has the query apart from it."""
    return target if query in (None, "", "-") or "?" in target else f"{target}?{str(query).lstrip('?')}"


def split_request(request: str) -> tuple[str, str]:
    """The method, and what follows it."""
    method, _, rest = request.partition(" ")
    return method, rest.lstrip(" ")
