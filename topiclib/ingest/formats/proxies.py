"""The default logs of proxies, load balancers and object stores."""

from topiclib.ingest.formats.patterns import ISO_TIME, LOCAL_TIME, Pattern

# docs.aws.amazon.com/elasticloadbalancing/latest/application/load-balancer-access-logs.html
LOAD_BALANCER = Pattern(
    "AWS load balancer log",
    rf"""(?sx)
    (?:[a-z]\w*+\ )?+                           # the type, which a Classic Load Balancer does not write
    (?P<time>{ISO_TIME})\ \S++\                 # and the balancer's name
    (?P<client>\S{{1,64}}):\d++\                # IPv6 has no brackets
    (?:\S++\ ){{4}}                             # the target, and three durations
    (?P<status>\d{{3}}|-)\ (?:\S++\ ){{3}}      # as the balancer sent it; then the target's, and two sizes
    "(?P<request>(?:[^"\\]++|\\.|"(?!\ "|\Z))*+)"
    (?:\ "(?P<agent>(?:[^"\\]++|\\.|"(?!\ |\Z))*+))?+
    """,
)

# docs.haproxy.org/3.0/configuration.html#8.2.3
# Captured headers come in any order, so each is told by its looks.
_AGENT = r"(?!https?://|\w+/[\w.+*-]+[,;|}])[A-Za-z][^|}]*/\d[^|}]*+|[\w-]+/[\d.]+(?=[|}])"
_FORWARDED = r"(?:unknown,\ ?)*+(?:\d++\.\d++\.\d++\.\d|[\da-f]{1,4}:[\da-f]*+:)[^|}]*+"
_REFERRER = r"(?:https?|android-app)://[^|}/]++/[^|}]*+"  # an Origin header has no path
HAPROXY = Pattern(
    "HAProxy log",
    rf"""(?sx)
    (?P<client>\S{{1,64}}):\d++\ \[(?P<time>{LOCAL_TIME})\]\ \S++\ \S++\    # the frontend and the server
    (?:[-+]?\d++/){{4}}[-+]?\d++\ (?P<status>\d{{3}}|-1)\ \S++\             # five durations, and a size
    (?P<cookies>\S++)\ \S++\ \S{{4}}\ [\d/+]++\ [\d/]++\                    # state, connections and queues
    (?: \{{
        (?=(?:[^|}}]*+\|)*?(?P<agent>{_AGENT})|)
        (?=(?:[^|}}]*+\|)*?(?P<forwarded>{_FORWARDED})|)
        (?=(?:[^|}}]*+\|)*?(?P<referrer>{_REFERRER})|)
        [^}}]*+\}}\ (?:\{{[^}}]*+\}}\ )?+
    )?+
    "(?P<request>[^"]*+)
    """,
)

# envoyproxy.io/docs/envoy/latest/configuration/observability/access_log/usage, and Istio's longer default
ENVOY = Pattern(
    "Envoy or Istio log",
    rf"""(?sx)
    \[(?P<time>{ISO_TIME})\]\ "(?P<request>(?:[^"]++|"(?!\ \d))*+)"[ ]
    (?P<status>\d{{1,3}})\ \S++\                          # and flags
    (?:(?:[^\s"]++\ ){{0,2}}+(?:"[^"]*+"\ ){{1,2}}+)?+    # Istio's details of a failure
    \d++\ \d++\ (?:\d++|-)\ \S++\                         # sizes and durations
    "(?P<forwarded>[^"]*+)"\ "(?P<agent>(?:[^"]++|"(?!\ "))*+)"\ "[^"]*+"\ "(?P<host>[^"]*+)"\ "[^"]*+"
    (?:\ ?\S++\ \S++\ \S++\ (?P<client>\S++))?+           # Istio's cluster and addresses
    """,
)

# Nginx Proxy Manager's log formats `proxy` and `standard`
PROXY_MANAGER = Pattern(
    "Nginx Proxy Manager log",
    rf"""(?sx)
    \[(?P<time>{LOCAL_TIME})\][ ]
    (?:[A-Z-]++\ (?:\d{{3}}|-)(?:(?:,\ |\ :\ )(?:\d{{3}}|-))*+\ )?+    # the cache's and upstreams' statuses
    (?P<status>\d{{3}})\ -\ (?P<method>\S++)\ \S++\ (?P<host>\S++)[ ]    # with the scheme between
    "(?P<target>[^"]*+)"\ \[Client\ (?P<client>[^]]++)\][ ]
    (?:\[[^"]*+)?+                                                  # size, compression and upstream
    "(?P<agent>[^"]*+)"(?:\ "(?P<referrer>[^"]*+)")?+
    """,
)

# docs.aws.amazon.com/AmazonS3/latest/userguide/LogFormat.html
# An operation on anything but an object stands as its own method, and so is no view.
S3 = Pattern(
    "S3 access log",
    rf"""(?sx)
    \w++\ (?P<host>[\w.-]++)\ \[(?P<time>{LOCAL_TIME})\]\                 # the owner, and the bucket
    (?P<client>\S++)\ \S++\ \S++\                                         # the requester, and an id
    (?:(?:REST|WEBSITE)\.(?=\w++\.OBJECT\ ))?+
    (?P<method>(?<=\.)\w++|[A-Z0-9_.]++)\S*+\ \S++\                       # and the key
    (?:"[A-Z]++\ (?:/(?P=host)(?=/))?+(?P<target>(?:[^"]++|"(?!\ \d))*+)"|-|"-")\    # without the bucket
    (?P<status>\d{{3}}|-)\ (?:\S++\ ){{5}}                                # an error, sizes and durations
    (?:"(?P<referrer>(?:[^"]++|"(?!\ ))*+)"|-)\ (?:"(?P<agent>(?:[^"]++|"(?!\ |\Z))*+)|-)
    """,
)
