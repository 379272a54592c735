"""Dated text: its words, its documents' ids and their labels."""

import csv
import gzip
import hashlib
import hmac
import io
import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import PLAIN, accounts, counts, done, line, read, refused, rows
from topiclib.core.catalogue import TITLES
from topiclib.core.settings import Settings
from topiclib.files.opening import open_folder
from topiclib.ingest.sources import splits
from topiclib.storage.corpora import document_labels
from topiclib.storage.workspace import Snapshot

# time, text, label; and the day and the words that they should give
DOCUMENTS = [
    ("2017", "The cat's CATS, the cat: 42 x 3D isn't_it?", "007", "2017-01-01", "cat cats cat 3d"),
    ("2017", "The cat's CATS, the cat: 42 x 3D isn't_it?", "007", "2017-01-01", "cat cats cat 3d"),
    ("2018.0", 'He said "tea",\n2019,more tea,99\n\nend,', "", "2018-01-01", "said tea tea end"),
    ("never", "lost", "a", None, ""),
    (
        "2019-03",
        "ÉTÉ cafe\u0301 हिन्दी МИР TITLE İzmir 茶",
        "b",
        "2019-03-01",
        "été café हिन्दी мир title izmir 茶",
    ),
    ("2019", "The 12, a ... 😀", "b", None, ""),
    ("2020-05-06T10:00", "long, " * 25_000, " c ", "2020-05-06", "long " * 25_000),
    ("01/2021", '[10/Jun/2025:12:00:00 +0000] "GET /NaN" noise', "d", "2021-01-01", "jun get nan"),
    ("March 2021", '{"json": "inside"}\n', "d", "2021-03-01", "json inside"),
]
NAMES = ("year", "text", "label", "user", "title", "views")
RECORDS = [dict(zip(NAMES, (*document[:3], "ada", "Unused", "5"), strict=True)) for document in DOCUMENTS]


def as_csv(separator, newline):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, NAMES, delimiter=separator, lineterminator=newline)
    writer.writeheader()
    writer.writerows(RECORDS)
    return stream.getvalue()


def as_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def labels(workspace):
    return [tuple(row.values()) for row in rows(workspace, "document_labels")]


def prefixes(workspace):
    return {row["file"].rpartition("/")[2]: row["id_prefix"] for row in rows(workspace, "ingest")}


def test_every_format_gives_the_same_documents(tmp_path):
    saved = {
        "clean.csv": as_csv(",", "\n").rstrip(),
        "spreadsheet.csv": "\ufeffNotes;;\r\n;;\r\n\r\n" + as_csv(";", "\r\n"),
        "lines.txt": "\ufeff" + as_jsonl(RECORDS).replace("\n", "\r\n\r\n"),
    }
    folder = tmp_path / "in"
    workspace = tmp_path / "w"
    folder.mkdir()
    for name, text in saved.items():
        (folder / name).write_bytes(gzip.compress(text.encode()))
    pq.write_table(pa.Table.from_pylist(RECORDS), folder / "t.parquet", row_group_size=2)
    result = done(
        "ingest",
        folder,
        "-w",
        workspace,
        settings=["input.columns.label=label", "text.extra_stop_words=Noise", "input.overlap=add"],
    )
    assert (
        "time from 'year', text from 'text', title from 'title', label from 'label', and one document"
        in result.out
    )
    assert "no spaces" not in result.err

    ids = prefixes(workspace)
    assert len(set(ids.values())) == 4
    documents_with_words = [
        (day, f"{prefix}-{number}", label.strip(), words.split())
        for prefix in ids.values()
        for number, (_, _, label, day, words) in enumerate(DOCUMENTS, 1)
        if day
    ]
    assert counts(workspace) == Counter(
        (day, user, word) for day, user, _, words in documents_with_words for word in words
    )
    assert labels(workspace) == sorted(
        (day, user, label) for day, user, label, _ in documents_with_words if label
    )
    common = {"view": 7, "unreadable time": 1, "no word left": 1}
    assert accounts(workspace) == {
        "clean.csv": {**common, "header or title": 1, "empty line or line break in a field": 4},
        "spreadsheet.csv": {**common, "header or title": 2, "empty line or line break in a field": 6},
        "lines.txt": {**common, "empty line": 9},
        "t.parquet": common,
    }
    assert not Snapshot(open_folder(workspace)).has(TITLES)

    done("ingest", folder, "-w", tmp_path / "once", settings=["text.extra_stop_words=Noise"])
    assert counts(tmp_path / "once") == {
        key: count for key, count in counts(workspace).items() if key[1].startswith(ids["clean.csv"])
    }


def test_own_tokens_and_ids_in_a_file_that_is_split(tmp_path, monkeypatch):
    monkeypatch.setattr(splits, "TASK_BYTES", 2000)
    monkeypatch.setattr(splits, "MIN_TASK_BYTES", 1)
    folder = tmp_path / "in"
    workspace = tmp_path / "w"
    (folder / "year=2018").mkdir(parents=True)
    tokens = ["我", "The", "the", "42", " ", None, "New York", "的", "我"]
    records = [{"year": 2017.0, "body": tokens}] + [{"year": 2017, "body": f"n{n}"} for n in range(2, 300)]
    records += [{"year": 2017, "body": body} for body in ([], None, [["a"]], {"a": "b"})]
    (folder / "a.jsonl").write_text(as_jsonl(records))
    pq.write_table(pa.table({"body": [None, tokens]}), folder / "year=2018/b.parquet")
    (folder / "c.csv").write_text("year,body\n2019,我 |The|the|42||New York|的|我\n")
    settings = ["input.columns.text=body", "text.separator=|", "text.extra_stop_words=的"]
    done("ingest", folder, "-w", workspace, settings=settings)
    a, b, c = (prefixes(workspace)[name] for name in ("a.jsonl", "b.parquet", "c.csv"))
    token_counts = {"我": 2, "The": 1, "the": 1, "42": 1, "New York": 1}
    documents = (("2017-01-01", f"{a}-1"), ("2018-01-01", f"{b}-2"), ("2019-01-01", f"{c}-1"))
    assert counts(workspace) == {
        **{(*document, token): count for document in documents for token, count in token_counts.items()},
        **{("2017-01-01", f"{a}-{n}", f"n{n}"): 1 for n in range(2, 300)},
    }
    reasons = {"view": 299, "no word left": 2, "a list or an object in place of a value": 2}
    assert accounts(workspace)["a.jsonl"] == reasons
    assert document_labels(Snapshot(open_folder(workspace)), None) is None
    assert "input.columns.label" in refused("export", "document_labels", "-w", workspace)


def test_labels_follow_their_files(spark, tmp_path):
    first = tmp_path / "a.jsonl"
    second = tmp_path / "b.jsonl"
    workspace = tmp_path / "w"
    third = tmp_path / "c.parquet"
    pq.write_table(pa.table({"year": [2017], "author": ["di"], "text": ["Tee"], "kind": [None]}), third)
    settings = ["input.columns.user=author", "users.pseudonymize=all", "text.stop_words=German"]
    labelled = [*settings, "input.columns.label=kind"]

    def posts(*triples):
        return as_jsonl({"year": 2017, "author": a, "text": text, "kind": kind} for a, text, kind in triples)

    def stored(name):
        key = bytes.fromhex((workspace / "secret.key").read_text())
        return "2017-01-01", "u-" + hmac.new(key, name.encode(), hashlib.sha256).hexdigest()[:16]

    first.write_text(
        posts(("ada", "Der Tee, the Tee", "x"), ("bo", "我们今天去公园散步", None), ("cy", ["a"], 1))
    )
    second.write_text(posts(("ada", "Tee", "y"), ("ada", "Tee", "y")))
    result = done("ingest", first, second, third, "-w", workspace, settings=labelled)
    assert "no spaces between words" in result.err
    assert labels(workspace) == sorted([(*stored("ada"), "y"), (*stored("cy"), "1")])

    first.write_text(first.read_text() + posts(("ada", "Tee, Tee", "x")))
    done("ingest", first, "-w", workspace, settings=settings)
    assert labels(workspace) == [(*stored("ada"), "y")]
    assert counts(workspace) == {
        (*stored("ada"), "tee"): 6,
        (*stored("ada"), "the"): 1,
        (*stored("bo"), "我们今天去公园散步"): 1,
        (*stored("cy"), "a"): 1,
        (*stored("di"), "tee"): 1,
    }
    snapshot = Snapshot(open_folder(workspace))
    local, on_spark = (document_labels(snapshot, session).arrow() for session in (None, spark))
    assert local.schema == pa.schema({"day": pa.date32(), "user": pa.string(), "label": pa.string()})
    assert local.to_pylist() == on_spark.to_pylist()
    assert len(list(workspace.glob("tables/document_labels/*"))) == 2


def test_events_in_json_lines(tmp_path):
    day = "2025-03-04"
    lines = [
        'ut short"}',
        *[json.dumps({"ts": day, "user": None, "note": "x" * 1000})] * 70,
        '{"ts": 1741089600, "user": 12345678901234567890, "page": "007", "count": 2.0, "kind": NaN}',
        f'{{"ts": "{day}", "user": 17850.0, "page": "NaN", "count": "3", "kind": "k", "text": {{}}}}',
        f'{{"ts": "{day}", "user": "1.50", "page": "[x]", "count": 1, "kind": ""}}',
        f'{{"ts": "{day}", "user": "a", "page": "x"}}',
        f'{{"ts": "{day}", "user": "a", "page": ["x"], "count": 1}}',
        f'{{"ts": "{day}", "user": "a", "page": "x", "count": 1}}' * 2,
        '{"ts": 2017, "user": "a", "page": "x", "count": 1}',
        "[1]",
        '{"ts": "2025-03-04", "user": "cu',
    ]
    (tmp_path / "events").write_text("\n".join(lines))
    result = done(
        "ingest", tmp_path / "events", "-w", tmp_path / "w", settings=[PLAIN, "input.columns.label=kind"]
    )
    assert "(not one JSON object), such as '[0]'" in result.err
    assert counts(tmp_path / "w") == {
        (day, "12345678901234567890", "007"): 2,
        (day, "17850", "NaN"): 3,
        (day, "1.50", "[x]"): 1,
        (day, "a", "x"): 2,
    }
    assert labels(tmp_path / "w") == [(day, "17850", "k")]
    assert accounts(tmp_path / "w")["events"] == {
        "view": 4,
        "no user": 70,
        "not one JSON object": 2,
        "last line that is not finished yet": 1,
        "a list or an object in place of a value": 1,
        "count is not a whole number of 0 or more": 1,
        "unreadable time": 1,
    }


def test_a_log_with_json_among_its_lines_is_a_log(tmp_path):
    (tmp_path / "log").write_text('{"level": "info"}\n' + line())
    assert read(tmp_path / "log", Settings())[0] == {("2025-06-10", "192.0.2.1", "/"): 1}


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        (b'[["year", "text"], [2017, "tea"]]', [], "neither an array of objects nor JSON Lines"),
        (b'{\n  "year": 2017,\n  "text": "tea"\n}\n', [], "neither an array of objects nor JSON Lines"),
        (b'{"rows": [\n{"year": 2017, "text": "tea"}\n]}', [], "neither an array of objects nor JSON Lines"),
        (b"year,text\n2017,tea\n", ["input.format=jsonl"], "is not JSON Lines"),
        (b"year,body\n2017,a; b; c\n", [], "or input.columns.text (for documents) to one of 'year', 'body'"),
        (b"year,url,text\n2017,/a,tea\n", [], "If its rows are documents, set input.columns.text"),
        (b"year,month,user,page\n2017,3,a,x\n", [], "no time column"),
        (b"year,text\n2017,tea\n", ["input.columns.label=kind"], "no column 'kind'"),
        (b"year,text,p\n2017,tea,x\n", ["input.columns.text=text", "input.columns.page=p"], "leave out"),
        (b'year,text\n2017,tea\n2018,"open\n2019,"tea"\n', [], "row that starts on line 3"),
        (b'year,text,label\n2017,"a \\"b\\", c",\n', [], "row that starts on line 2"),
        (b'year,text\n2017,"cut in\nthe mid', [], "never closed"),
        (b'{"year": 2017, "text": "caf\xe9"}', [PLAIN], "not UTF-8"),
        (b"year,text\n2017,tea\n", ["text.separator= "], "none, space, or the text between tokens"),
        (b"year,text\n2017,tea\n", ["text.stop_words=klingon"], "'english'"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, content, settings, cause):
    (tmp_path / "t.csv").write_bytes(content)
    assert cause in refused("ingest", tmp_path / "t.csv", "-w", tmp_path / "w", settings=settings)
    assert not (tmp_path / "w").exists()
