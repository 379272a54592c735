"""Writes views as each server and each table format does, and damages what is written."""

import csv
import datetime as dt
import io
import ipaddress
import json
import zipfile
from typing import NamedTuple
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from tests.helpers import FIREFOX

OWN_FORMAT = '$msec\t$status\t"$request"\t$http_user_agent\t[$remote_addr]'
ALPHABET = [*"abcXYZ019-_~ ?#%+=&,;|:@$'\"\\()[]{}<>é茶😀", "%41", "\\x41", "HTTP"]


class View(NamedTuple):
    time: dt.datetime
    user: str
    page: str
    target: str  # as a browser would send the page

    @property
    def utc(self):
        return self.time.astimezone(dt.UTC)


def random_views(rng, count):
    views = []
    for _ in range(count):
        zone = dt.timezone(dt.timedelta(minutes=15 * rng.randint(-48, 56)))
        time = dt.datetime.fromtimestamp(1_740_700_800 + rng.randrange(2 * 86_400), zone)
        bits = rng.choice([0xC6120000 + rng.randrange(2**17), (0x20010DB8 << 96) + rng.randrange(2**40)])
        page = "".join(
            f"/{''.join(rng.choices(ALPHABET, k=rng.randint(0, 6)))}x" for _ in range(rng.randint(1, 2))
        )
        target = quote(page, safe=rng.choice(["/", "/+=&,;|:@$'()[]"])) + rng.choice(["", "?q=a%20b&r=1"])
        views.append(View(time, str(ipaddress.ip_address(bits)), page, target))
    return views


def combined(view, client=None, after=""):
    time = f"{view.time:%d/%b/%Y:%H:%M:%S %z}"
    return f'{client or view.user} - - [{time}] "GET {view.target} HTTP/1.1" 200 512 "-" "{FIREFOX}"{after}'


def own_format(view):
    return f'{view.time.timestamp():.3f}\t200\t"GET {view.target} HTTP/1.1"\t{FIREFOX}\t[{view.user}]'


def iis(view):
    stem, _, query = view.target.partition("?")
    agent = FIREFOX.replace(" ", "+")
    query = query or "-"
    return f"{view.utc:%Y-%m-%d %H:%M:%S} 10.0.0.4 GET {stem} {query} 443 - {view.user} {agent} - 200 0 15"


def cloudfront(view):
    stem, _, query = view.target.replace("%", "%25").partition("?")
    cells = [
        *f"{view.utc:%Y-%m-%d %H:%M:%S}".split(),
        "FRA2",
        "512",
        view.user,
        "GET",
        "d1.cloudfront.example",
        stem,
    ]
    return "\t".join([*cells, "200", "-", FIREFOX.replace(" ", "%20"), query or "-", "-", "Hit"])


def load_balancer(view, kind="https "):
    return (
        f"{kind}{view.utc:%Y-%m-%dT%H:%M:%S.%fZ} app/shop/50dc {view.user}:2817 10.0.0.1:80 0.000 0.001 "
        f'0.000 200 200 34 366 "GET https://shop.example:443{view.target} HTTP/1.1" "{FIREFOX}" AES TLSv1.2'
    )


def proxy_manager(view, upstream="- 200 ", sent_to=" [Sent-to 10.0.0.5]"):
    return (
        f'[{view.time:%d/%b/%Y:%H:%M:%S %z}] {upstream}200 - GET https shop.example "{view.target}" '
        f'[Client {view.user}] [Length 512] [Gzip -]{sent_to} "{FIREFOX}" "-"'
    )


def nginx_json(view):
    row = {"time_iso8601": view.time.isoformat(), "remote_addr": view.user, "status": "200"}
    return json.dumps(row | {"request": f"GET {view.target} HTTP/2.0", "http_user_agent": FIREFOX})


def caddy(view):
    request = {
        "remote_ip": view.user,
        "method": "GET",
        "uri": view.target,
        "headers": {"User-Agent": [FIREFOX]},
    }
    return json.dumps(
        {"level": "info", "ts": view.time.timestamp() + 0.25, "request": request, "status": 200}
    )


IIS_FIELDS = (
    "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) "
    "cs(Referer) sc-status sc-substatus time-taken"
)
CLOUDFRONT_FIELDS = (
    "#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) "
    "cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type"
)

# name: (the lines above the first view, a view's line)
LINES = {
    "common": ([], lambda view: combined(view).partition(' "-"')[0]),
    "combined": ([], combined),
    "virtual-host": ([], lambda view: "shop.example:443 " + combined(view, after=" 0.004 cache=HIT")),
    "proxied": ([], lambda view: combined(view, "10.0.0.1:4711", f' "{view.user}, 10.0.0.2"')),
    "syslog": ([], lambda view: "<190>Mar  1 00:00:01 web-1 nginx[7]: " + combined(view)),
    "rfc5424": ([], lambda view: '<190>1 2025-03-01T00:00:01Z web nginx 7 - [m a="]"] ' + combined(view)),
    "containerd": ([], lambda view: "2025-03-01T00:00:01.123456789Z stdout F " + combined(view)),
    "docker": ([], lambda view: json.dumps({"log": combined(view) + "\n", "stream": "stdout"})),
    "own": ([], own_format),
    "iis": (["#Software: Microsoft Internet Information Services 10.0", IIS_FIELDS], iis),
    "cloudfront": (["#Version: 1.0", CLOUDFRONT_FIELDS], cloudfront),
    "application-balancer": ([], load_balancer),
    "classic-balancer": ([], lambda view: load_balancer(view, kind="")),
    "proxy-manager": ([], proxy_manager),
    "proxy-manager-standard": ([], lambda view: proxy_manager(view, upstream="", sent_to="")),
    "nginx-json": ([], nginx_json),
    "caddy": ([], caddy),
    "events.jsonl": ([], lambda view: json.dumps(_row(view))),
}  # fmt: skip


def _row(view):
    return {"time": view.time.isoformat(), "user": view.user, "page": view.page}


def as_lines(name, views):
    above, write = LINES[name]
    return "".join(f"{line}\n" for line in [*above, *map(write, views)]).encode()


def as_csv(views, separator):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, ("time", "user", "page"), delimiter=separator)
    writer.writeheader()
    writer.writerows(map(_row, views))
    return stream.getvalue().encode()


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def as_parquet(views):
    stream = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(list(map(_row, views))), stream)
    return stream.getvalue()


def damaged(rng, line, longest=40):
    """A line with a few bytes dropped, added, repeated or replaced, or noise in its place."""
    line = bytearray(line)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(line) + 1)
        end = start + rng.choice([0, 1, 1, rng.randrange(10), len(line)])
        sign = bytes([rng.choice(b'"\\ \t\r\n\0[]{}:,.%-/?#$09')])
        repeated = rng.choice([sign, line[start : start + rng.randint(1, 4)]]) * rng.randrange(longest)
        line[start:end] = rng.choice([b"", sign, repeated, rng.randbytes(rng.randrange(12))])
    return bytes(line)
