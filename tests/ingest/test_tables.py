import datetime as dt
import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import PLAIN, accounts, counts, done, line, read, refused, rows
from topiclib.core.settings import Settings

# The same two events as people save them. Each file has a user of its own in the place of {}.
SAVED = {
    "clean.csv": "day,user,page,count\n2025-03-13,{},/a.css?x,2\n2025-03-04,{},né,1\n",
    "spreadsheet.csv": "\ufeffVisits in March;;;\r\n\r\n Date ;User ID;PAGE;Views\r\n"
    "13.03.2025;{};/a.css?x;2,0\r\n;;;\r\n04.03.2025; {} ;né;1\r\n",
    "american.txt": "Page\tTimestamp\tUser\r/a.css?x\t3/13/25 1:00 PM\t{}\r"
    "/a.css?x\t3/13/25\t{}\rné\t3/4/25\t{}",
    "quoted.csv": '"day","note","user","page","count"\r\n'
    '"2025-03-13","two\nlines, ""quoted""","{}","/a.css?x","2"\n'
    '"day","note","user","page","count"\n\n"2025-03-04","","{}","né","1"\n',
}


def test_tables_as_people_save_them(tmp_path):
    (tmp_path / "in").mkdir()
    for number, (name, text) in enumerate(SAVED.items()):
        (tmp_path / "in" / name).write_bytes(text.replace("{}", f"00{number}").encode())
    done("ingest", tmp_path / "in", "-w", tmp_path / "w")
    events = {("2025-03-13", "/a.css?x"): 2, ("2025-03-04", "né"): 1}
    assert counts(tmp_path / "w") == {
        (day, f"00{number}", page): count
        for number in range(len(SAVED))
        for (day, page), count in events.items()
    }
    lines = {name: sum(reasons.values()) for name, reasons in accounts(tmp_path / "w").items()}
    assert lines == {name: len(text.splitlines()) for name, text in SAVED.items()}


def test_every_row_is_accounted_for(tmp_path):
    table = (
        'when,who,sku,n,views\n2025-03-04,a,x,3,9\n2025-03-04,a,x,"1,200",9\n2025-03-04,,x,1,9\n2025-03-04,a,x,0,9\n'
        "never,a,x,1,9\n2025-03-04,a,,1,9\n2025-03-04,a,x,-1,9\n2025-03-04,a,x,1.5,9\n2025-03-04,a,x,1,9,9\n"
        "2025-03-04,1.23457E+11,x,1,9\n2025-03-04,na,1E5,2,9\n2025-03-04,NULL,x,1,9\n2025-03-04,\\N,x,1,9\n"
    )
    (tmp_path / "t.gz").write_bytes(gzip.compress(table.encode()))
    columns = {"time": "When", "user": "who", "page": "sku", "count": "n"}
    settings = [f"input.columns.{role}={name}" for role, name in columns.items()]
    result = done("ingest", tmp_path / "t.gz", "-w", tmp_path / "w", settings=settings)
    assert "time from 'when', user from 'who', page from 'sku', count from 'n'" in result.out
    assert counts(tmp_path / "w") == {("2025-03-04", "a", "x"): 1203, ("2025-03-04", "na", "1E5"): 2}
    assert {(row["outcome"], row["reason"]): int(row["lines"]) for row in rows(tmp_path / "w", "ingest")} == {
        ("kept", "view"): 3,
        ("filtered", "header or title"): 1,
        ("filtered", "no user"): 3,
        ("filtered", "count of zero"): 1,
        ("rejected", "unreadable time"): 1,
        ("rejected", "no page"): 1,
        ("rejected", "id that a spreadsheet has rounded"): 1,
        ("rejected", "count is not a whole number of 0 or more"): 2,
        ("rejected", "more fields than the header"): 1,
    }


def test_parquet_types_and_partitions(spark, tmp_path):
    late = pd.Timestamp("2025-03-04 23:30")  # the 5th in Berlin, if it is UTC
    times = {
        "date": pa.array([late.date()]),
        "naive-us": pa.array([late], pa.timestamp("us")),
        "naive-ns": pa.array([late], pa.timestamp("ns")),
        "utc-ms": pa.array([late - dt.timedelta(1)], pa.timestamp("ms", "UTC")),
        "utc-ns": pa.array([late - dt.timedelta(1)], pa.timestamp("ns", "UTC")),
    }
    (tmp_path / "in").mkdir()
    for name, time in times.items():
        table = pa.table({"Time": time.take([0, 0]), "user": [17850000.0, None], "page": [name] * 2})
        pq.write_table(table, tmp_path / "in" / name)
    same = [(day, "p", 7, 2) for day in ("2025-03-01", "2025-03-02")]
    spark.createDataFrame(same, "day string, user string, page int, count int").write.partitionBy(
        "day"
    ).parquet(str(tmp_path / "in" / "by-day"))
    done("ingest", tmp_path / "in", "-w", tmp_path / "w", settings=["input.timezone=Europe/Berlin"])
    assert counts(tmp_path / "w") == {
        **{("2025-03-04", "17850000", name): 1 for name in times},
        **{(day, "p", "7"): 2 for day, *_ in same},
    }
    assert sum(int(row["lines"]) for row in rows(tmp_path / "w", "ingest")) == 12


def test_binary_ids_unused_columns_and_folders_that_are_not_the_time(tmp_path):
    folder = tmp_path / "year=2025/month=03/day=04"
    folder.mkdir(parents=True)
    columns = {
        "timestamp": pa.array(["2025-03-04 10:00"] * 2).dictionary_encode(),
        "user": pa.array([b"\xff\x01", b"\xfe\x01"], pa.binary(2)),
        "page": pa.array([2**63, 7], pa.uint64()),
        "clock": pa.array([1, 2], pa.time32("s")),
    }
    pq.write_table(pa.table(columns), folder / "t.parquet")
    for _ in range(2):  # by then the glob matches the workspace's own tables too
        done("ingest", f"{tmp_path}/**/*.parquet", "-w", tmp_path, settings=[PLAIN])
    assert counts(tmp_path) == {("2025-03-04", "ff01", str(2**63)): 1, ("2025-03-04", "fe01", "7"): 1}


@pytest.mark.parametrize(
    ("text", "views", "others"),
    [
        (
            "day,user,page\n2025-03-04,a,/x\npage,note,day,user\n/y,,2025-03-04,b\n",
            ["a /x", "b /y"],
            {"header or title": 2},
        ),
        (
            "day,user,page,note\n2025-03-04,a,/x,hello\n2025-03-04,/y,hello\n2025-03-04,b,/z\n",
            ["a /x", "b /z"],
            {"header or title": 1, "fewer fields than the header, which may have shifted": 1},
        ),
        ("day;user;page\n45720;a;/x\n45720,5;b;/y\n", ["a /x", "b /y"], {"header or title": 1}),
        (
            "day,user_id,anonymous_id,page\n2025-03-04,a,c1,/x\n2025-03-04,NULL,c2,/y\n2025-03-04,,,/z\n",
            ["a /x", "c2 /y"],
            {"header or title": 1, "no user": 1},
        ),
        (
            "day,user,page,note\n2025-03-04,a,/x,hello\n2025-03-04,b,/half",
            ["a /x"],
            {"header or title": 1, "last line that is not finished yet": 1},
        ),
    ],
    ids=["a header that changes", "short rows", "serial dates", "anonymous ids", "a half-written row"],
)
def test_rows_that_are_easily_misread(tmp_path, text, views, others):
    (tmp_path / "t.csv").write_text(text)
    stored_views, result = read(tmp_path / "t.csv", Settings())
    assert stored_views == {("2025-03-04", *view.split()): 1 for view in views}
    assert result.lines == {"view": len(views), **others}


def test_rows_are_kept_by_a_column(tmp_path):
    table = "".join(f"2025-03-04,a,{event},{event}\n" for event in ("view", "Buy", "scroll", ""))
    (tmp_path / "t.csv").write_text(f"day,user,Event Type,page\n{table}")
    done("ingest", tmp_path / "t.csv", "-w", tmp_path / "w", settings=["input.where.event_type=view,buy"])
    assert {page for *_, page in counts(tmp_path / "w")} == {"view", "Buy"}
    assert accounts(tmp_path / "w")["t.csv"]["another kind of event"] == 2
    message = refused("ingest", tmp_path / "t.csv", "-w", tmp_path / "w", settings=["input.where.kind=view"])
    assert "no column 'kind'" in message


@pytest.mark.parametrize(
    ("dates", "doubt", "order", "day"),
    [
        (["14/03/25"], "the year could be the first number or the last", "year-first", "2014-03-25"),
        (["04/03/2025"], "day and month could be swapped", "month-first", "2025-04-03"),
        (["14/03/2025", "03/14/2025"], "in more than one order", "day-first", "2025-03-14"),
    ],
)
def test_a_doubt_about_dates_is_named(tmp_path, dates, doubt, order, day):
    (tmp_path / "t.csv").write_text("day,user,page\n" + "".join(f"{date},a,x\n" for date in dates))
    assert doubt in refused("ingest", tmp_path / "t.csv", "-w", tmp_path / "w")
    assert read(tmp_path / "t.csv", Settings(input={"date_order": order}))[0] == {(day, "a", "x"): 1}


def test_settings_for_tables(tmp_path):
    (tmp_path / "t.csv").write_text(
        "day,user,page\n01/02/2025,a,https://x.example//a%20b?q\n01/02/2025,a,/a.css\n"
    )
    assert "input.date_order" in refused("ingest", tmp_path / "t.csv", "-w", tmp_path / "w")
    settings = [PLAIN, "input.date_order=month-first", "pages.rules_for_tables=true"]
    done("ingest", tmp_path / "t.csv", "-w", tmp_path / "w", settings=settings)
    assert counts(tmp_path / "w") == {("2025-01-02", "a", "/a b"): 1}


def test_an_address_has_one_pseudonym_in_tables_and_logs(tmp_path):
    (tmp_path / "t.csv").write_text("day,user,page\n2025-06-10,2001:DB8:0::1,/\n2025-06-10,10:30,/\n")
    (tmp_path / "log").write_text(line(client="2001:db8::1"))
    done("ingest", tmp_path / "t.csv", tmp_path / "log", "-w", tmp_path / "w")
    assert {user[:2]: count for (_, user, _), count in counts(tmp_path / "w").items()} == {"u-": 2, "10": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"day,who,page\n2025-03-04,a,x\n", "set input.columns.user to one of 'day', 'who', 'page'"),
        (b"day | who | page\n2025-03-04 | a | x\n", "set input.columns.user to one of"),
        (b"day,user,page,User\n2025-03-04,a,x,b\n", "more than one column 'user'"),
        (b"day,user,page\n2025-03-04,a,caf\xe9\n", "not UTF-8"),
        ("day,user,page\n".encode("utf-16-le"), "UTF-16"),
        (b"day;user;page;count\n2025-03-04;a;x;1.200\n", "thousands or with decimals"),
        (b'day,user,page\n2025-03-04,a,"x\n2025-03-05,b,y\n', "quote that is never closed"),
        (b'day,user,page\n2025-03-04,a,"cut in the mid', "ends inside a quoted field"),
        (b"PAR1 and then nothing", "truncated or damaged"),
        (b"PK\x03\x04", "truncated or damaged"),
        (b"\xd0\xcf\x11\xe0", "spreadsheet workbook"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    assert cause in refused("ingest", tmp_path / "t.csv", "-w", tmp_path / "w", settings=[PLAIN])
    assert not (tmp_path / "w").exists()
