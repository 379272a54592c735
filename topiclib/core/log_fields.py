"""Every field of a log, declared once. docs/internals/extending.md says how to add one.

The formats find a field by its aliases, and give its value as text, escaped as Apache and nginx do it.
A stored field is also a column of the table `requests`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa


@dataclass(frozen=True)
class LogField:
    """A field's declaration.

    Attributes:
        name: Its name in `Records`, in a pattern's groups and, if it is stored, in `requests`.
        aliases: What logs call it, in order of preference and with spaces between. They have no case,
            punctuation or header prefix: `useragent` matches $http_user_agent, %{User-Agent}i and User-Agent.
        apache: For each of Apache's directives without an argument, the nginx variables that mean the same.
        headers: The HTTP headers that carry it. Caddy logs each only for the requests that have it.
        pattern: A regular expression for its value in a layout. Without one, it ends at the text after it.
        has_spaces: Whether it may hold spaces where a layout does not quote it.
        is_list: Whether it may be a list such as "a, b".
        has_fallbacks: Whether a later alias stands in where a record's first is empty.
        in_layouts: Whether the aliases hold for layouts and W3C logs, and not only for keys and columns.
        stored_as: The type of its column in `requests`, text or a number, or None if it is not stored.
        rule: For a stored field, the function that gives the stored value or None, as "module:name". It
            takes the text and the ingest's `Options`, and is not called for a placeholder such as "-".
    """

    name: str
    aliases: str = ""
    apache: Mapping[str, str] = field(default_factory=dict)
    headers: tuple[str, ...] = ()
    pattern: str | None = None
    has_spaces: bool = False
    is_list: bool = False
    has_fallbacks: bool = False
    in_layouts: bool = True
    stored_as: pa.DataType | None = None
    rule: str | None = None


LOG_FIELDS: dict[str, LogField] = {}


def declare(log_field: LogField) -> LogField:
    if (log_field.stored_as is None) != (log_field.rule is None):
        raise ValueError(f"the log field {log_field.name} needs both `stored_as` and `rule`, or neither")
    for declared in LOG_FIELDS.values():
        if declared.name == log_field.name or set(declared.aliases.split()) & set(log_field.aliases.split()):
            raise ValueError(
                f"the log field {log_field.name} shares its name or an alias with {declared.name}"
            )
    LOG_FIELDS[log_field.name] = log_field
    return log_field


def stored_fields() -> list[LogField]:
    return [log_field for log_field in LOG_FIELDS.values() if log_field.stored_as is not None]


def stored_columns() -> dict[str, pa.DataType]:
    """The columns that log fields add to `requests`. Each is null where a request has no value."""
    return {log_field.name: log_field.stored_as for log_field in stored_fields()}


# When, and what was asked for.

TIME = declare(
    LogField(
        "time",
        "timeiso8601 timelocal timestamp time ts msec datetime startutc startlocal edgestarttimestamp "
        "timeiso timegenerated timegeneratedutc starttime timestampms date",
        in_layouts=False,  # those write a time in pieces
    )
)
HOST = declare(
    LogField(
        "host",
        "xhostheader cshost host requesthost clientrequesthost vhost servername",
        apache={"%v": "server_name", "%V": "host"},
        pattern=r"[\w.-]*+|\[[\w:.]++\]",
    )
)
METHOD = declare(
    LogField(
        "method",
        "requestmethod csmethod clientrequestmethod httpmethod method verb",
        apache={"%m": "request_method"},
        pattern=r"[A-Z][A-Z_-]*+|-",
    )
)
TARGET = declare(
    LogField(
        "target",
        "request requestline requesturi csuristem csuri clientrequesturi requesturl requestpath "
        "clientrequestpath url uri path page",
        apache={"%r": "request", "%U": "uri"},
        has_spaces=True,
    )
)
QUERY = declare(LogField("query", "csuriquery querystring args query", apache={"%q": "is_args query"}))
PURPOSE = declare(
    LogField(
        "purpose",
        "secpurpose purpose xpurpose xmoz nextrouterprefetch",
        headers=("Sec-Purpose", "Purpose"),
        has_fallbacks=True,
    )
)
REFERRER = declare(
    LogField(
        "referrer",
        "referer referrer csreferer clientrequestreferer requestreferer pagereferrer referrerurl",
        headers=("Referer",),
        has_spaces=True,
    )
)

# Who asked.

CLIENT = declare(
    LogField(
        "client",
        "clientip remoteaddr remoteip remoteaddress cip clienthost clientaddr clientaddress ipaddress "
        "sourceip ip client remotehost remote realipremoteaddr downstreamremoteaddress",
        apache={"%a": "remote_addr", "%h": "remote_host"},
        is_list=True,
        has_fallbacks=True,
    )
)
FORWARDED = declare(
    LogField(
        "forwarded",
        "xforwardedfor forwardedfor xff cfconnectingip trueclientip xrealip proxyprotocoladdr "
        "proxyaddxforwardedfor xforwarded forwarded xoriginalforwardedfor xclientip fastlyclientip "
        "xazureclientip",
        headers=("X-Forwarded-For", "X-Real-Ip", "Cf-Connecting-Ip"),
        is_list=True,
        has_fallbacks=True,
    )
)
NAME = declare(
    LogField(
        "name",
        "remoteuser csusername clientusername userid username user",
        apache={"%u": "remote_user"},
        has_spaces=True,
    )
)
ID = declare(LogField("id"))  # its aliases are users.field, and the cookie in users.cookie
ANONYMOUS = declare(
    LogField(
        "anonymous",
        "anonymousid anonid userpseudoid domainuserid visitorid cookieid deviceid",
        in_layouts=False,
    )
)
# Any text that may hold the cookie in users.cookie.
COOKIES = declare(LogField("cookies", "cookie cscookie cookies", headers=("Cookie",), has_spaces=True))
AGENT = declare(
    LogField(
        "agent",
        "useragent csuseragent requestuseragent clientrequestuseragent agent ua",
        headers=("User-Agent",),
        has_spaces=True,
    )
)

# The response.

STATUS = declare(
    LogField(
        "status",
        "status statuscode scstatus edgeresponsestatus downstreamstatus responsestatus responsecode "
        "httpstatuscode httpstatus firststatus code",
        apache={"%s": "first_status"},
        pattern=r"\d{3}|-",
    )
)
