"""The settings for pages and users, and the files in conf/."""

import json
from collections import Counter
from hashlib import md5
from pathlib import Path

import pytest

from tests.helpers import FIREFOX, line, read
from topiclib.core.settings.loading import configure

A = "192.0.2.1"
DAY = "2025-06-10"
CONF = Path(__file__).parents[2] / "conf"


@pytest.fixture
def read_with(tmp_path):
    def run(config, *texts):
        (tmp_path / "in").mkdir()
        for number, text in enumerate(texts):
            (tmp_path / f"in/{number}").write_text(text)
        if isinstance(config, str):
            (tmp_path / "settings.yaml").write_text(config)
        return read(
            tmp_path / "in",
            configure(tmp_path / "settings.yaml" if isinstance(config, str) else config),
        )

    return run


def test_every_default_rule_has_a_setting(read_with):
    lines = [
        "Shop.example:443 " + line("//a%20b?z=1&id=7&id=7&b=2#top", name="ada", method="POST", status=302),
        line("/a.css", client="2001:DB8::1", agent="curl/8"),
        line("/feed/", client="10.0.0.1", extra=f' "{A}"'),
        line("/robots.txt"),
        line("/a.pdf"),
        line("/private/a"),
        line(agent="OurMonitor"),
        line("/let-in", agent="OurMonitor for people"),
    ]
    config = """
        views: {methods: [get, post], statuses: [2xx, 302], asset_extensions: .PDF, machine_pages: ^/private/}
        robots: {by_agent: no, by_behaviour: no, extra_agents: ^Our, allowed_agents: [people]}
        users: {use_name: no, canonical_address: no, forwarded: never, cookie: absent}
        pages: {keep_query: [id, b], keep_host: yes, keep_fragment: yes, decode: no, collapse_slashes: no}
        """
    views, result = read_with(config, "".join(lines))
    assert {key[1:] for key in views} == {
        (A, "shop.example//a%20b?b=2&id=7#top"),
        ("2001:DB8::1", "/a.css"),
        ("10.0.0.1", "/feed/"),
        (A, "/robots.txt"),
        (A, "/let-in"),
    }
    assert result.warnings == ["no view has the cookie 'absent' of users.cookie: see that the server logs it"]


def test_rules_for_pages_and_users(read_with):
    def shop(*arguments, host="shop.example", **keywords):
        return f"{host}:443 {line(*arguments, **keywords)}"

    lines = [
        shop("/item/123/reviews", extra=' "-" "theme=dark; old_visitor=no; visitor=v7"'),
        shop(
            "/item/9", host="www.Shop.example", client="198.51.100.9", extra=f' "203.0.113.66, {A}, 10.0.0.2"'
        ),
        shop("/item/9", client=A, extra=' "203.0.113.66"'),  # not a trusted proxy, so the field is forged
        shop("/item/9", agent=FIREFOX + " Other"),
        shop("/en/blog/tea", name="ada"),
        shop("/item/9/edit"),
        shop("/cart"),
        shop("/item/gone"),
        shop("/item/9", host="other.example"),
    ]
    row = {
        "at": DAY,
        "who": {"ip": A, "session": "s1"},
        "site": "shop.example",
        "what": "/item/1",
        "status": 200,
    }
    config = r"""
        input: {columns: {time: at, user: who.ip, page: what, host: site}}
        users: {cookie: visitor, field: who.session, with_agent: yes, trusted_proxies: 198.51.100.0/24}
        pages:
          hosts: [shop.example, '*.shop.example']
          include: [^/item/, /blog/]
          exclude: /edit$
          rewrite: ['^/item/\d+ -> /item/:id', '^/(en|de)/(.*) -> /$2 ($1)', '^/item/gone -> ']
        """
    anonymous = json.dumps(row | {"who": {"ip": A}, "status": 404}) + "\n"
    views, result = read_with(config, "".join(lines), anonymous * 200 + json.dumps(row))
    firefox, other = (f"{A} {md5(agent.encode()).hexdigest()[:8]}" for agent in (FIREFOX, FIREFOX + " Other"))
    assert {key[1:]: count for key, count in views.items()} == {
        ("v7", "/item/:id/reviews"): 1,
        (firefox, "/item/:id"): 2,
        (other, "/item/:id"): 1,
        ("ada", "/blog/tea (en)"): 1,
        ("s1", "/item/:id"): 1,
    }
    dropped = {"page left out by the settings": 2, "other or unknown host": 1, "no page": 1, "status": 200}
    assert result.lines == {"view": 6, **dropped}


def test_the_file_for_nginx(read_with):
    times = {
        "/winter": ("15/Jan/2025:22:30:00 +0000", "2025-01-15"),
        "/summer": ("15/Jul/2025:22:30:00 +0000", "2025-07-16"),
        "/east": ("15/Jul/2025:03:44:00 +0545", "2025-07-14"),
        "/west": ("14/Jul/2025:12:30:00 -0930", "2025-07-15"),
        "/local": ("15/Jul/2025:23:30:00", "2025-07-15"),
    }
    lines = [line(page, time=time) for page, (time, _) in times.items()]
    lines += [
        line("/product?utm_source=x&id=7", client="198.51.100.9", extra=f' "{A}"'),
        line("/orders/1234"),
        *[line("/shared", name="staging")] * 40,
        line("/admin/users"),
        line(agent="ShopHealthCheck/2"),
    ]
    views, result = read_with(CONF / "nginx.yaml", "".join(lines))
    assert views.pop((DAY, "staging", "/shared")) == 40
    assert "85% of the views belong to the user 'staging'" in result.warnings[0]
    dated = [(day, A, page) for page, (_, day) in times.items()]
    assert views == Counter([*dated, (DAY, A, "/product?id=7"), (DAY, A, "/orders/:id")])


def test_the_file_for_events(read_with):
    table = "InvoiceDate;StockCode;Description;CustomerID\n"
    table += "01/02/2025 8:26;0071;Mug;017\n01/02/2025 8:30;0071;Mug;\n"
    views, result = read_with(CONF / "events.yaml", table)
    assert (views, result.lines["no user"]) == ({("2025-02-01", "017", "0071"): 1}, 1)


def test_the_file_for_text(read_with):
    views, _ = read_with(
        CONF / "text.yaml", json.dumps({"year": 2024, "abstract": "We propose the tea of teas."})
    )
    assert {(day, word) for day, _, word in views} == {("2024-01-01", "tea"), ("2024-01-01", "teas")}
