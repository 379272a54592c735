"""One ingest of many small logs. Each case has a file and a day of its own."""

import datetime as dt
from collections import Counter

import pyarrow.parquet as pq
import pytest

from tests.helpers import FIREFOX, PLAIN, accounts, counts, done, line, rows

A = "192.0.2.1"
TIME = "10/Jun/2025:12:00:00 +0000"
ANDROID = "Mozilla/5.0 (Linux; Android 12; {}) AppleWebKit/537.36 Chrome/120.0 Mobile Safari/537.36"

# name: (lines, the user and page of each view, the reasons of the other lines)
CASES = {
    "common": (
        [f'{A} - - [{TIME}] "GET /a HTTP/1.0" 200 -\n', f'Host.example - - [{TIME}] "GET /b" 200 7\n'],
        [(A, "/a"), ("host.example", "/b")],
        [],
    ),
    "equal lines": ([line(), line()], [(A, "/"), (A, "/")], []),
    "statuses": (
        [line(f"/{status}", status=status) for status in (200, 206, 304, 301, 404, 500)],
        [(A, "/200"), (A, "/206"), (A, "/304")],
        ["status"] * 3,
    ),
    "methods": (
        [line(method="POST"), line(method="HEAD"), f'{A} - - [{TIME}] "-" 408 - "-" "-"\n'],
        [],
        ["method"] * 3,
    ),
    "assets": (
        [line("/a.CSS"), line("/b.png;s=1?v=1"), line("/paper.pdf"), line("/find?q=a.js"), line("/js")],
        [(A, "/paper.pdf"), (A, "/find"), (A, "/js")],
        ["static asset"] * 2,
    ),
    "machine pages": (
        [line("/feed/"), line("/post/feed"), line("/sitemap.xml"), line("/wp-login.php"), line("/feeding")],
        [(A, "/feeding")],
        ["machine page"] * 4,
    ),
    "names": (
        [line(name="ada b"), line(name='""'), line(name=r"j\xC3\xBCrg"), line(client="-")],
        [("ada b", "/"), (A, "/"), ("jürg", "/")],
        ["no user"],
    ),
    "quoted fields": ([line(client=f'"{A}, 10.0.0.1"', name='"-"')], [(A, "/")], []),
    "from grep": (
        ["access.log.1:" + line(), "/var/log/access.log:" + line(client="2001:db8::1")],
        [(A, "/"), ("2001:db8::1", "/")],
        [],
    ),
    "torn": ([line("/torn")[:53] + line("/a"), line("/b")[:53] + "\n"], [(A, "/a")], ["not a log line"]),
    "ranges": (
        [line(page, status=206) for page in ("/a.pdf", "/b.pdf") * 3] + [line("/b.pdf"), line("/b.pdf")],
        [(A, "/a.pdf"), (A, "/b.pdf"), (A, "/b.pdf")],
        ["further range of a download"] * 5,
    ),
    "a half-written last line": (
        [line("/a"), line("/b", agent="Mozilla/5.0 (compatible; Googlebot/2.1)")[:-22]],
        [(A, "/a")],
        ["last line that is not finished yet"],
    ),
    "placeholder names": (
        [line(name=name) for name in ("anonymous", "NULL", "(null)", "unknown", "guest", '"-"')],
        [(A, "/")] * 6,
        [],
    ),
    "forwarded in other spellings": (
        [
            line(client="10.0.0.1", extra=extra)
            for extra in (
                f' "unknown, {A}"',
                f' "{A}:4711"',
                f' rt=0.1 xff="{A}, 10.0.0.2"',
                f" X-Forwarded-For:{A}",
                f' "for={A};proto=https"',
                f' 0.004 "{A}"',
                f' "-" "{A}"',
            )
        ],
        [(A, "/")] * 7,
        [],
    ),
    "a server's address is not forwarded": (
        [line(client="10.0.0.1", extra=f' "-" "{server}"') for server in ("10.0.0.5", f"{A}:8080")],
        [("10.0.0.1", "/")] * 2,
        [],
    ),
    "behind a CDN": (
        [
            line(client=edge, extra=f' "{A}"')
            for edge in ("172.68.1.1", "2606:4700::1", "151.101.1.1", "130.176.1.1")
        ],
        [(A, "/")] * 4,
        [],
    ),
    "sessions in paths": (
        [
            line(page)
            for page in (
                "/a;jsessionid=0A1B.n1?x",
                "/(S(lit3py55t21z5v55vlm25s55))/a",
                "/a;PHPSESSID=1",
                "/a;v=2",
            )
        ],
        [(A, "/a")] * 3 + [(A, "/a;v=2")],
        [],
    ),
    "frameworks' requests": (
        [
            line(page)
            for page in (
                *(
                    "/_next/data/x1/a.json",
                    "/_next/image?url=a&w=64",
                    "/a?_rsc=1x",
                    "/page-data/a/page-data.json",
                ),
                *(
                    "/a/_payload.json",
                    "/a/__data.json",
                    "/_ipx/w_64/a",
                    "/cdn-cgi/image/w=64/a",
                    "/?wc-ajax=cart",
                ),
            )
        ],
        [],
        ["machine page"] * 9,
    ),
    "ident": ([line().replace(" - - ", " someone - ")], [(A, "/")], []),
    "addresses": (
        [
            line(client=client)
            for client in (f"{A}:4711", f"::ffff:{A}", f"{A}, 10.0.0.1", "[2001:DB8::0:1]:80")
        ],
        [(A, "/")] * 3 + [("2001:db8::1", "/")],
        [],
    ),
    "forwarded": (
        [
            *(
                line(client=peer, extra=f' "{A}, 10.0.0.2"')
                for peer in ("127.0.0.1", "172.16.0.9", "fd00::1")
            ),
            line(client="172.32.0.9", extra=f' "{A}"'),
            line(client="10.1.1.1", extra=' "-"'),
            line(client="10.1.1.1", extra=" 0.004"),
        ],
        [(A, "/")] * 3 + [("172.32.0.9", "/"), ("10.1.1.1", "/"), ("10.1.1.1", "/")],
        [],
    ),
    "prefixes": (
        [
            "www.example:443 " + line(),
            "Jun 10 12:00:00 web nginx[7]: " + line(),
            line().replace(" - - ", "  -   - "),
        ],
        [(A, "/")] * 3,
        [],
    ),
    "paths": (
        [
            line(target)
            for target in ("//a///b/?x=1#y", "https://www.example/a/b/", "http://www.example?x", "/c d")
        ],
        [(A, "/a/b/"), (A, "/a/b/"), (A, "/"), (A, "/c d")],
        [],
    ),
    "escapes": (
        [
            line(target)
            for target in ("/n%C3%A9", r"/n\xc3\xa9", "/né", "/a+b%2B", "/5%/%zz%20", "/%E9%3F", r"/\"q\"")
        ],
        [(A, "/né")] * 3 + [(A, "/a+b+"), (A, "/5%/%zz "), (A, "/%E9?"), (A, '/"q"')],
        [],
    ),
    "decoded once": ([line("/%2541"), line(r"/\\x41")], [(A, "/%41"), (A, r"/\x41")], []),
    "quotes": (
        [line(agent=r"Mozilla/5.0 (X11) \"x\" \\"), line(agent='Mozilla/5.0 (X11) a"b'), line()[:-9] + "\n"],
        [(A, "/")] * 3,
        [],
    ),
    "a status inside the target": ([line(r"/x\" 200 1 \"", status=404)], [], ["status"]),
    "long fields": ([line("/p?" + r"a\"" * 20_000, agent=FIREFOX + r" \"" * 4_000)], [(A, "/p")], []),
    "windows": (["\ufeff" + line().replace("\n", "\r\n")] * 2, [(A, "/")] * 2, []),
    "bare return": ([line(agent=FIREFOX + "\rx")], [(A, "/")], []),
    "only returns": ([line().replace("\n", "\r")] * 2, [(A, "/")] * 2, []),
    "invalid bytes": (["\0\0" + line(agent=FIREFOX + "\udcff")], [(A, "/")], []),
    "a query like a header": ([line("/a?f=id,user,date,url,x"), line()], [(A, "/a"), (A, "/")], []),
    "an agent in another place": (
        [line(agent="Wget/1").replace('512 "-"', fields) for fields in ('512 0.01 "-"', "512 -")]
        + [line().partition(' "-"')[0] + ' "https://cut.exa\n'],
        [(A, "/")],
        ["robot on the list"] * 2,
    ),
    "year zero": ([line(time="01/Jan/0000:12:00:00 +0000")], [], ["unreadable time"]),
    "no last newline": ([line().rstrip()], [(A, "/")], []),
    "broken": (
        [
            "\n",
            "rotated\n",
            line(time="31/Feb/2025:12:00:00 +0000"),
            line(time="01/Foo/2025:12:00:00 +0000"),
            line("*"),
        ],
        [],
        ["empty line", "not a log line", "unreadable time", "unreadable time", "unreadable target"],
    ),
    "robots": (
        [
            line(agent=agent)
            for agent in (
                "Mozilla/5.0 (compatible; bingbot/2.0)",
                "Wget/1.21",
                "python-requests/2.32",
                "NewThing/1.0 (+https://new.example)",
                "Mozilla/4.0 (compatible; MSIE 6.0; Windows NT 5.1)",
            )
        ],
        [],
        ["robot on the list"] * 3
        + ["robot by the signs in its agent", "robot that poses as an extinct browser"],
    ),
    "people": (
        [line(agent=agent) for agent in (ANDROID.format("CUBOT X30"), ANDROID.format("ViewSonic M1"), "-")],
        [(A, "/")] * 3,
        [],
    ),
    "robots.txt": (
        [
            line("/robots.txt", status=404),
            line("/a"),
            line("/b", agent=FIREFOX + "x"),
            line("/a", client="192.0.2.2"),
        ],
        [("192.0.2.2", "/a")],
        ["status"] + ["robot that fetched robots.txt"] * 2,
    ),
    "a crawler behind a shared address": (
        [line("/robots.txt", agent="Wget/1.21"), line("/a"), line("/a.css")],
        [(A, "/a")],
        ["robot on the list", "static asset"],
    ),
    "several crawlers behind one address": (
        [line(page, agent=f"{FIREFOX}.{n}") for n in range(4) for page in ("/robots.txt", "/a")]
        + [line("/b")],
        [(A, "/b")],
        ["robot that fetched robots.txt"] * 8,
    ),
    "changing agents": (
        [line(agent=f"{FIREFOX}.{n}") for n in range(14)],
        [],
        ["robot that keeps changing its agent"] * 14,
    ),
    "a proxy": (
        [line(client="10.0.0.1", agent=f"{FIREFOX}.{n}") for n in range(14)]
        + [line(client="10.0.0.1")] * 1000,
        [("10.0.0.1", "/")] * 1014,
        [],
    ),
    "volume": (
        [line(f"/{n % 2}") for n in range(1001)] + [line("/a.css")] + [line(client="192.0.2.2")] * 1000,
        [("192.0.2.2", "/")] * 1000,
        ["robot with too many views in a day"] * 1001 + ["static asset"],
    ),
    "past the limits": (
        [line("/" + "a" * 5000), line(name="n" * 5000), line("/a?" + "b" * 2**20), line("/" + "a" * 4000)],
        [(A, "/" + "a" * 4000)],
        ["page or user past the limit of 4096 characters"] * 2 + ["log line past the limit of 1 MiB"],
    ),
    "bait for backtracking": (
        [line()] + [piece * (500_000 // len(piece)) + "x\n" for piece in ("a ", "[", '\\"', "1, ", " - ")],
        [(A, "/")],
        ["not a log line"] * 5,
    ),
    "formulas": ([line(name="=1+1"), line(name="@SUM(A1)")], [("'=1+1", "/"), ("'@SUM(A1)", "/")], []),
    "an office": (
        [line(agent=f"{FIREFOX}.{n}") for n in range(14)] + [line("/a.css")],
        [(A, "/")] * 14,
        ["static asset"],
    ),
}
DAYS = {name: dt.date(2025, 1, 1) + dt.timedelta(number) for number, name in enumerate(CASES)}


@pytest.fixture(scope="module")
def ingested(tmp_path_factory):
    logs = tmp_path_factory.mktemp("logs")
    workspace = tmp_path_factory.mktemp("workspace")
    for name, (lines, _, _) in CASES.items():
        text = "".join(lines).replace("10/Jun/2025", f"{DAYS[name]:%d/%b/%Y}")
        (logs / name).write_bytes(text.encode(errors="surrogateescape"))
    result = done("ingest", logs, "-w", workspace, settings=[PLAIN])
    return counts(workspace), accounts(workspace), workspace, result


@pytest.mark.parametrize("name", CASES)
def test_views_and_reasons(ingested, name):
    stored_views, reasons, *_ = ingested
    _, views, others = CASES[name]
    assert {key[1:]: count for key, count in stored_views.items() if key[0] == str(DAYS[name])} == Counter(
        views
    )
    assert reasons[name] == Counter(others + ["view"] * len(views))


def test_the_summary_counts_every_line_and_rejected_ones_are_shown(ingested):
    *_, workspace, result = ingested
    total = sum(len(lines) for lines, _, _ in CASES.values())
    assert f"Read {total:,} lines from {len(CASES)} files" in result.out
    assert "bait for backtracking rejected (not a log line), such as '- " in result.err
    examples = {
        (row["file"].rpartition("/")[2], row["reason"], row["line"]) for row in rows(workspace, "rejects")
    }
    assert ("broken", "not a log line", "xxxxxxx") in examples
    assert max(len(text) for *_, text in examples) <= 301


def test_parquet_keeps_what_csv_makes_harmless(ingested, tmp_path):
    done("export", "counts", "-w", ingested[2], "-o", tmp_path / "counts.parquet")
    assert {"=1+1", "@SUM(A1)"} < set(pq.read_table(tmp_path / "counts.parquet")["user"].to_pylist())
