"""Finding files, and counting each one's lines once across ingests."""

import bz2
import gzip
import hashlib
import hmac
import json
import os
import shutil
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import PLAIN, accounts, command, contents, counts, done, line, refused, rows, views_by_file
from topiclib.ingest.sources import fingerprints
from topiclib.ingest.sources.locations import Location
from topiclib.pipeline import ingesting

A = "192.0.2.1"
DAY = "2025-06-10"
NEXT_DAY = "2025-06-11"
LATER = "11/Jun/2025:12:00:00 +0000"
CUT = {"not a log line": 1}


def test_no_name_folder_or_compression_hides_a_file(spark, tmp_path):
    def twice(compress):
        return lambda content: compress(content[:30]) + compress(content[30:])

    files = {
        "_under.log": bytes,
        ".hidden": bytes,
        "deep/er/12:00 [a]{b}%41*.log": bytes,
        "plain.gz": bytes,
        "members.log.gz": twice(gzip.compress),
        "hidden-gzip.log": gzip.compress,
        "streams.bz2": twice(bz2.compress),
        "frames.zst": twice(lambda content: pa.compress(content, "zstd", asbytes=True)),
    }
    logs = tmp_path / "my logs [1]"
    (logs / "deep/er").mkdir(parents=True)
    for number, (name, pack) in enumerate(files.items()):
        (logs / name).write_bytes(pack(line(f"/{number}").encode()))
    (logs / "empty").touch()
    (logs / "deep/loop").symlink_to(logs)
    (logs / "zz-copy.gz").write_bytes(gzip.compress(line("/0").encode()))
    (logs / "backup.zip").write_bytes(b"PK\x03\x04")
    workspace = logs / "work space [2] 100%"
    settings = [PLAIN, "input.exclude=*.zip"]

    done("ingest", logs, "-w", workspace, settings=settings)
    assert counts(workspace) == {(DAY, A, f"/{number}"): 1 for number in range(len(files))}
    assert accounts(workspace) == {
        **{name.rpartition("/")[2]: {"view": 1} for name in files},
        "empty": {"no data in the file": 0},
        "backup.zip": {"file left out by the settings": 0},
        "zz-copy.gz": {"copy of another file": 1},
    }
    before = contents(workspace)
    assert "Nothing new" in done("ingest", logs, "-w", workspace, settings=settings).out
    assert contents(workspace) == before
    shutil.copy(logs / ".hidden", logs / "rotated")
    assert "Nothing new" in done("ingest", logs, "-w", workspace, settings=settings).out
    assert accounts(workspace)["rotated"] == {"copy of another file": 1}
    done(
        "fit",
        "-w",
        workspace,
        settings=["engine=spark", "model.kind=lda", "model.topics=1", "vocabulary.min_users=1"],
    )
    assert len(rows(workspace, "topics")) == len(files)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    (folder / "access.log").write_text(
        line("/b")
        + line("/a")
        + line("/a")
        + line("/a", name="ada", time=LATER)
        + line("/?q=secret")[:59]
        + "\n"
    )
    done("ingest", f"{folder}/acc*.log", "-w", folder / "w")
    return folder


@pytest.fixture
def workspace(first, tmp_path):
    return shutil.copytree(first / "w", tmp_path / "w")


def pseudonym(workspace, user):
    key = bytes.fromhex((workspace / "secret.key").read_text())
    return "u-" + hmac.new(key, user.encode(), hashlib.sha256).hexdigest()[:16]


def test_addresses_are_stored_only_as_keyed_hashes(workspace):
    user = pseudonym(workspace, A)
    ada = pseudonym(workspace, "ada")
    assert counts(workspace) == {(DAY, user, "/a"): 2, (DAY, user, "/b"): 1, (NEXT_DAY, ada, "/a"): 1}
    assert (workspace / "secret.key").stat().st_mode & 0o077 == 0
    assert [row["line"] for row in rows(workspace, "rejects")] == [
        '000.0.0.0 - - [00/Jun/0000:00:00:00 +0000] "GET /?x=xxxxxx'
    ]
    assert not any(content and A.encode() in content for content in contents(workspace).values())


def test_all_users_can_be_pseudonymized(first, tmp_path):
    done("ingest", first / "access.log", "-w", tmp_path, settings=["users.pseudonymize=all"])
    assert {user for _, user, _ in counts(tmp_path)} == {pseudonym(tmp_path, A), pseudonym(tmp_path, "ada")}
    assert pseudonym(tmp_path, A) != pseudonym(first / "w", A)


def test_a_second_ingest_adds_and_rewrites_only_its_days(workspace, tmp_path):
    (tmp_path / "other.log").write_text(line("/a", time="10/Jun/2025:13:00:00 +0000") + line("/c"))
    done("ingest", tmp_path / "other.log", "-w", workspace)
    user = pseudonym(workspace, A)
    edges = [
        (row["day"], row["user"], json.loads(row["pages"]), json.loads(row["counts"]))
        for row in rows(workspace, "hyperedges")
    ]
    ada = pseudonym(workspace, "ada")
    assert edges == [(DAY, user, ["/a", "/b", "/c"], [3, 1, 1]), (NEXT_DAY, ada, ["/a"], [1])]
    assert counts(workspace)[DAY, user, "/a"] == 3
    assert accounts(workspace) == {"access.log": {"view": 4, **CUT}, "other.log": {"view": 2}}
    for table in ("counts", "requests"):
        assert len(list(workspace.glob(f"tables/{table}/*/day={NEXT_DAY}"))) == 1


def test_files_that_start_with_another_count_its_lines_once(first, workspace, tmp_path):
    start = (first / "access.log").read_text()
    (tmp_path / "access.log.1").write_text(start + line("/c"))
    (tmp_path / "access.log.2.gz").write_bytes(gzip.compress((start + line("/c") * 2).encode()))
    done("ingest", f"{tmp_path}/access.log.*", "-w", workspace)
    assert sum(counts(workspace).values()) == 6
    assert accounts(workspace) == {
        "access.log": {"counted in another file": 4, **CUT},
        "access.log.1": {"view": 4, "counted in another file": 1, **CUT},
        "access.log.2.gz": {"view": 2, "counted in another file": 4, **CUT},
    }
    assert len(rows(workspace, "rejects")) == 3
    assert "Nothing new" in done("ingest", first / "access.log", "-w", workspace).out


def test_changed_rules_replace_a_share_and_can_empty_a_day(first, workspace):
    done("ingest", first / "access.log", "-w", workspace, settings=["views.machine_pages=^/a"])
    assert counts(workspace) == {(DAY, pseudonym(workspace, A), "/b"): 1}
    assert accounts(workspace) == {"access.log": {"view": 1, "machine page": 3, **CUT}}


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        (None, [], "no file matches"),
        (b"", [], "no data"),
        (gzip.compress(line().encode() * 100)[:-20], [], "bad.log is truncated or damaged"),
        (b"\xfd7zXZ\0", [], "bad.log is truncated or damaged"),
        (b"LZIP\x01", [], "compressed with LZMA"),
        (
            (line(agent="curl/8", time="20/Jun/2025:12:00:00 +0000") + "what\n").encode(),
            [],
            "1 filtered (robot on the list)",
        ),
        (zlib.compress(line().encode()), [], "compressed with zlib"),
        (gzip.compress(gzip.compress(line().encode())), [], "compressed twice"),
        (line().encode(), ["input.log_format=$remote_addr $request"], "it has no date"),
        (line().encode(), ["input.log_format=%h %t %u%r"], "nothing stands between"),
        (b"#Fields: time c-ip cs-uri-stem\n", [], "#Fields line without date"),
        ((line() * 100 + "what\n" * 11).encode(), [], "11 of the 111 lines of"),
        (line().encode(), ["input.timezone=Asia/Tokyo"], "built with input.timezone=UTC"),
        (line().encode(), [PLAIN], "built with users.pseudonymize=personal"),
        (line().encode(), ["robots.extra_agents=(?<a>b)"], "patterns are Python's: write (?P<name>...)"),
        (line().encode(), ["model.topics=50", "vocabulary.min_users=1"], "more than the data can hold"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_leaves_the_workspace_as_it_was(workspace, tmp_path, content, settings, cause):
    if content is not None:
        (tmp_path / "bad.log").write_bytes(content)
    before = contents(workspace)
    assert cause in refused("run", tmp_path / "bad.log", "-w", workspace, settings=settings)
    assert contents(workspace) == before


@pytest.mark.classic
def test_files_behind_a_uri(spark, tmp_path):
    """Hadoop's viewfs is a filesystem of its own, which only Spark can open."""
    site = tmp_path / "site"
    (site / "day=2025-06-10").mkdir(parents=True)
    (site / "a b%41[1].log").write_text(line("/0"))
    (site / "c.log.gz").write_bytes(gzip.compress(line("/1").encode()))
    (site / "_hidden-gzip.log").write_bytes(gzip.compress(line("/2").encode()))
    pq.write_table(pa.table({"user": [A], "page": ["/3"]}), site / "day=2025-06-10/t.parquet")
    spark.conf.set("fs.viewfs.mounttable.test.link./logs", site.as_uri())
    done("ingest", "viewfs://test/logs/*", "-w", tmp_path / "w", settings=[PLAIN])
    assert views_by_file(tmp_path / "w") == {
        name: {(DAY, A, f"/{number}"): 1}
        for number, name in enumerate(("a b%41[1].log", "c.log.gz", "_hidden-gzip.log", "t.parquet"))
    }
    assert "Nothing new" in done("ingest", site, "-w", tmp_path / "w").out
    for uri, cause in (
        ("viewfs://test/logs/x*", "no file matches"),
        ("nofs://me:secret@x/y", "no connector"),
    ):
        message = refused("ingest", uri, "-w", tmp_path / "w")
        assert (cause in message, "secret" in message) == (True, False)


def test_a_known_file_is_not_read(tmp_path, monkeypatch):
    def opened(path, real=Location.open):
        names.add(path.pure_path.name)
        return real(path)

    logs = tmp_path / "logs"
    logs.mkdir()
    for name in ("a", "b", "c"):
        (logs / name).write_text(line(f"/{name}"))
    done("ingest", logs, "-w", tmp_path / "w", settings=[PLAIN])
    (logs / "d").write_text(line("/d"))
    before = (logs / "b").stat()
    names = set()
    (logs / "b").write_text(line("/B"))
    os.utime(logs / "b", ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and time
    monkeypatch.setattr(Location, "open", opened)
    done("ingest", logs, "-w", tmp_path / "w")
    assert names == {"b", "d"}
    (logs / "a").rename(logs / "a.1")
    monkeypatch.setattr(fingerprints, "fingerprint", None)
    assert "Nothing new" in done("ingest", logs, "-w", tmp_path / "w").out


def test_a_half_written_line_counts_once_it_is_whole(tmp_path):
    text = line("/a") + line("/b") + line("/c", agent="Mozilla/5.0 (X11) Googlebot/2.1") + line("/d")
    for end in [*range(len(line("/a")), len(text), 23), len(text)]:
        (tmp_path / "log").write_text(text[:end])
        done("ingest", tmp_path / "log", "-w", tmp_path / "w", settings=[PLAIN])
        assert counts(tmp_path / "w") == {
            (DAY, A, page): 1 for page in ("/a", "/b", "/d") if line(page).rstrip() in text[:end]
        }


def test_a_huge_gzip_file_is_announced(tmp_path, monkeypatch):
    monkeypatch.setattr(ingesting, "SLOW_BYTES", 1 << 20)
    monkeypatch.setattr("topiclib.ingest.engine.available_cores", lambda: 2)
    text = (line() * 20_000).encode()
    for name, content in (("big.gz", gzip.compress(text)), ("big", text)):
        (tmp_path / name).write_bytes(content)
        stderr = command("ingest", tmp_path / name, "-w", tmp_path / "w" / name).err
        assert ("big.gz is 2 MiB once unpacked" in stderr) == (name == "big.gz")


def test_an_unreadable_file_is_named(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/gone.log").symlink_to(tmp_path / "nowhere")
    assert f"cannot read {tmp_path}/logs/gone.log" in refused(
        "ingest", tmp_path / "logs", "-w", tmp_path / "a/b"
    )
    assert not (tmp_path / "a").exists()


def test_a_lost_key_is_not_replaced(workspace, tmp_path):
    (workspace / "secret.key").unlink()
    (tmp_path / "other.log").write_text(line("/c"))
    result = command("ingest", tmp_path / "other.log", "-w", workspace)
    assert (result.status, "secret.key" in result.err) == (2, True)
