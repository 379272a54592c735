"""The rules for addresses, escapes and times, against other ways to the same answer."""

import datetime as dt
import ipaddress
import random
import re
from urllib.parse import unquote
from zoneinfo import ZoneInfo

import pytest

from topiclib.core.time_units import DAY
from topiclib.corpus.dates import day_of
from topiclib.ingest.rules import addresses, pages, times


def apply(rule, values):
    return {value: rule(value) for value in values}


def day_in_berlin(text):
    time = times.local_time(text, ZoneInfo("Europe/Berlin"), "day-first")
    return time and day_of(time // DAY)


def test_ipv6_is_canonical():
    rng = random.Random(0)
    expected = {"::": "::", "::1.2.3.4": "::102:304", "1:2:3": "1:2:3"}
    for _ in range(400):
        groups = [rng.choice([0, 0, 0, 1, 0xAB, 0xFFFF, rng.randrange(65536)]) for _ in range(8)]
        if rng.random() < 0.1:
            groups[:6] = 0, 0, 0, 0, 0, 0xFFFF
        address = ipaddress.IPv6Address(":".join(f"{group:x}" for group in groups))
        for spelling in (address.exploded.upper(), str(address), f"[{address}]:443", f"{address}%eth0"):
            expected[spelling] = str(address.ipv4_mapped or address)
    assert apply(addresses.canonical, expected) == expected


def test_decoding_matches_urllib_and_keeps_what_is_broken():
    rng = random.Random(0)
    pieces = [
        "%",
        "+",
        "z",
        "é",
        "%41",
        "%25",
        "%C3",
        "%A9",
        "%E2",
        "%82",
        "%AC",
        "%F0",
        "%9F",
        "%ED",
        "%A0",
        "$1",
    ]
    texts = {"".join(rng.choices(pieces, k=rng.randint(1, 7))) for _ in range(3000)} | {"%F0%9F%82%A0"}

    def reference(text):
        decoded = unquote(text, errors="surrogateescape")
        return re.sub("[\udc80-\udcff]", lambda stray: f"%{ord(stray[0]) - 0xDC00:02X}", decoded)

    results = apply(pages.decode_escapes, texts)
    assert results == {text: reference(text) for text in texts}


def test_spellings_of_a_time():
    evening = int(dt.datetime(2025, 3, 3, 23, 30, tzinfo=dt.UTC).timestamp())  # the 4th in Berlin
    same_day = [
        *("2025030412", "202503041200", "20250304120000", "20250303T233000Z"),
        *("2025-03-04", "2025/3/4", "20250304", "2025-03-04 23:59:59.999", "2025-03-04T00:00", "04.03.2025"),
        *("4/3/25", "4 March 2025", "04-Mar-25", "Mar 4, 2025", "Tuesday, March 4th, 2025 11:30 PM"),
        *(
            "2025-03-03T23:30:00Z",
            "2025-03-03 18:30:00-05",
            "2025-03-05T04:00:00+05:30",
            "3/3/2025 11:30 pm UTC",
        ),
        *("Mon, 03 Mar 2025 23:30:00 GMT", "03/Mar/2025:23:30:00 +0000", "2025-03-04 12:10 AM +0100"),
        *(str(evening), f"{evening}.5", f"{evening}000", f"{evening}000000", f"{evening}000000000"),
    ]
    unreadable = [
        "",
        "soon",
        "2025-02-30",
        "2025-03",
        "45720",
        "12:30",
        "2025-03-04 25:00",
        "2025-03-04 9:00 XYZ",
        "1.74E+09",
    ]

    expected = dict.fromkeys(same_day, dt.date(2025, 3, 4)) | dict.fromkeys(unreadable)
    assert apply(day_in_berlin, expected) == expected


def test_plain_times_are_read_as_all_others():
    rng = random.Random(0)
    texts = set()
    for _ in range(1500):
        date = f"{rng.choice([1599, 2024, 2025, 3000])}-{rng.randrange(14):02}-{rng.randrange(33):02}"
        clock = f"{rng.choice('T ')}{rng.randrange(26):02}:{rng.randrange(62):02}"
        clock += rng.choice(["", ":61", ":00.250"]) + rng.choice(["", "Z", "-03:30", "+14:00", "+19:00"])
        texts.add(date + clock * (rng.random() < 0.8))

    results = apply(day_in_berlin, [*texts, *(f"Mon, {text}" for text in texts)])  # a weekday is ignored
    assert {text: results[text] for text in texts} == {text: results[f"Mon, {text}"] for text in texts}
    assert len(set(results.values())) > 100


def test_which_dates_could_be_swapped():
    swappable = ["01/02/2025", "1.2.25 9:00", "01-02-2025T10:00", "Sat, 01/02/2025", "01.02.2025."]
    others = ["2025-01-02", "1 Feb 2025", "Feb 1 25", "20/5-03-02T00:52", "1/2/20255"]
    assert [text for text in swappable + others if re.match(times.NUMERIC_DATE, text)] == swappable


@pytest.mark.parametrize(
    ("serial", "time"),
    [
        ("45720", "2025-03-04T00:00:00"),
        ("45720,75", "2025-03-04T18:00:00"),
        ("36526.5", "2000-01-01T12:00:00"),
    ],
)
def test_serial_dates(serial, time):
    assert times.from_spreadsheet(serial) == time
