"""Archives, compressions, encodings, JSON arrays and workbooks give what the plain file gives."""

import codecs
import datetime as dt
import gzip
import io
import json
import lzma

import openpyxl
import pytest

from tests.helpers import counts, done, line, refused
from tests.ingest.writers import zipped
from topiclib.core.errors import InputError
from topiclib.core.settings import Input
from topiclib.ingest.sources import locations, unpacking
from topiclib.ingest.sources.fingerprints import fingerprint
from topiclib.ingest.user_tables import UserFile

HEADER = ["day", "user", "page"]
ROWS = [["2025-03-03", "007", "/thé"], ["2025-03-04", "15769", "/茶,😀"]]
TABLE = 'day,user,page\n2025-03-03,007,/thé\n2025-03-04,15769,"/茶,😀"\n'
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
COUNTS = {tuple(row): 1 for row in ROWS}


def workbook(**sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.value == 7):
            cell.number_format = "000"
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def packed(text):
    return {
        "utf-16-le": codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
        "utf-16-be": codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        "utf-32": text.encode("utf-32"),
        "utf-16.gz": gzip.compress(text.encode("utf-16")),
        "t.xz": lzma.compress(text[:9].encode()) + lzma.compress(text[9:].encode()),
        "t.zip": zipped({"a/": "", "a/t": text, "__MACOSX/a/._t": "x", "a/.DS_Store": "x"}),
        "gz.zip": zipped({"t.gz": gzip.compress(text.encode("utf-16"))}),
    }


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def examine(path):
    (location,) = locations.find([str(path)], lambda _: False, None)
    return fingerprint(location)


SHEET = [HEADER, [dt.date(2025, 3, 3), 7, "/thé"], [dt.date(2025, 3, 4), 15769.0, "/茶,😀"]]
TABLES = packed(TABLE) | {"t.xlsx": workbook(Views=SHEET), "xlsx.zip": zipped({"t.xlsx": workbook(A=SHEET)})}


def test_every_packing_has_the_digest_of_the_plain_file(tmp_path):
    folder = write(tmp_path / "in", TABLES | {"plain.csv": TABLE.encode()})
    assert len({examine(path).digest for path in folder.iterdir()}) == 1
    done("ingest", folder, "-w", tmp_path / "w")
    assert counts(tmp_path / "w") == COUNTS


@pytest.mark.parametrize(
    "content",
    [
        TABLES["gz.zip"],
        workbook(Views=[["Views in March"], [], *SHEET]),
        json.dumps(OBJECTS).encode(),
        lzma.compress(json.dumps(OBJECTS, indent=2, ensure_ascii=False).encode("utf-16")),
    ],
    ids=["zip", "workbook", "array", "pretty"],
)
def test_a_packed_table_is_read_and_previewed(tmp_path, content):
    folder = write(tmp_path / "in", {"export": content})
    assert "/茶,😀" in done("ingest", folder, "--dry-run", "-w", tmp_path / "w").out
    done("ingest", folder, "-w", tmp_path / "w")
    assert counts(tmp_path / "w") == COUNTS


def test_a_log_in_utf16(tmp_path):
    folder = write(tmp_path / "in", {"a.log": f"{line('/a').strip()}\r\n".encode("utf-16")})
    done("ingest", folder, "-w", tmp_path / "w", settings=["users.pseudonymize=none"])
    assert counts(tmp_path / "w") == {("2025-06-10", "192.0.2.1", "/a"): 1}


def test_an_array_is_the_same_wherever_its_chunks_end(tmp_path, monkeypatch):
    folder = write(tmp_path, {"a": json.dumps(OBJECTS * 3, indent=1, ensure_ascii=False).encode()})
    whole = examine(folder / "a")
    for size in range(12, 40):
        monkeypatch.setattr(unpacking, "CHUNK_BYTES", size)
        assert examine(folder / "a") == whole
    assert whole.lines == 6


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "t.zip",
            zipped({"a": TABLE, "copy": TABLE, "b": "user;day;page\nc;2025-03-05;/c\n", "Notes": "x\n" * 20}),
        ),
        ("t.xlsx", workbook(a=SHEET, b=[HEADER, ["2025-03-05", "c", "/c"]], Notes=[["x"]])),
    ],
    ids=["zip", "workbook"],
)
def test_each_member_is_a_file(tmp_path, name, content):
    folder = write(tmp_path / "in", {name: content})
    workspace = tmp_path / "w"
    assert f"{name}/Notes" in refused("ingest", folder, "-w", workspace)
    for _ in range(2):
        done("ingest", folder, "-w", workspace, settings=["input.exclude=Notes"])
        assert counts(workspace) == COUNTS | {("2025-03-05", "c", "/c"): 1}
        folder = folder.rename(folder.with_name(f"{folder.name}-moved"))
    done("ingest", folder, "-w", workspace, settings=["input.exclude=Notes"])
    done("remove", folder / name / "b", "-w", workspace)
    assert counts(workspace) == COUNTS
    done("remove", name, "-w", workspace)
    assert "no data" in refused("ingest", folder, "-w", tmp_path / "v", settings=[f"input.exclude={name}"])


@pytest.mark.classic
@pytest.mark.parametrize("prefix", ["", "viewfs://packing"])
def test_spark_reads_packed_files(spark, tmp_path, prefix):
    for conf in (spark.conf, spark._jsc.hadoopConfiguration()):
        conf.set("fs.viewfs.mounttable.packing.linkFallback", "file:///")
    array = json.dumps([{"day": "2025-03-05", "user": "c", "page": "/c"}], indent=1)
    files = {"t.zip": zipped({"a.xlsx": TABLES["t.xlsx"], "b.xz": lzma.compress(array.encode())})}
    files["d.csv.gz"] = gzip.compress("day,user,page\r\n2025-03-06,d,/d".encode("utf-16"))
    folder = write(tmp_path / "in", files)
    done("ingest", f"{prefix}{folder}", "-w", tmp_path / "w", settings=["engine=spark"])
    assert counts(tmp_path / "w") == COUNTS | {("2025-03-05", "c", "/c"): 1, ("2025-03-06", "d", "/d"): 1}


def test_a_sheet_can_be_a_table_about_users(tmp_path):
    write(tmp_path, {"t.xlsx": workbook(a=SHEET, b=[["Results"], ["user", "outcome"], [7, 0.5]])})
    table = UserFile(examine(tmp_path / "t.xlsx/b"), {"user": ["user"], "outcome": ["outcome"]}, {}, Input())
    assert list(table.rows()) == [{"user": "007", "outcome": "0.5"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TABLES["t.xz"][:-9], "truncated or damaged"),
        (TABLES["t.zip"][:-30], "truncated or damaged"),
        (zipped({"xl/workbook.xml": "<"}), "no valid workbook"),
        (zipped({"[Content_Types].xml": "<a/>"}), "office document"),
        (zipped({"a": "x", "b": "y"}), "'a', 'b'"),
        (zipped({"a.zip": TABLES["t.zip"]}), "packed again"),
        (json.dumps(OBJECTS).encode()[:-1], "breaks off at item 3"),
        (b'[{"a": 1}, {"a": x}, {"a": 1}]', "breaks off at item 2"),
        (b'[{"a":' + b"[" * 200_000, "nested past the limit"),
        (b'[{"a": "\xe9"}]', "not UTF-8"),
        (TABLE.encode("utf-16-le"), "byte order mark"),
        (lzma.compress(b"x\n" * 500_000), "expands past the limit"),
        (zipped({"a": "x\n" * 500_000}), "expands past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(unpacking, "EXPANSION_FREE_BYTES", 300_000)
    with pytest.raises(InputError, match=cause):
        examine(write(tmp_path, {"file": content}) / "file")
