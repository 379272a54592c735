"""Markers that are planted in the input reach nothing that leaves the workspace, and forgetting is whole."""

import datetime as dt
import gzip
import os
import stat

import mlflow
import pandas as pd
import pytest

from tests.helpers import command, counts, done, holding, line, refused, rows
from topiclib.core import privacy
from topiclib.files.opening import open_folder
from topiclib.storage.writing import transaction

NAMES = ["zebulon.marker", "quill@marker.example", "AKIAMARKERKEY0123456"]
ADDRESSES = ["203.0.113.77", "2001:db8::abcd:77"]
IDS = ["198.51.100.77/32", "198.51.100.78, 10.0.0.1", "Ida <ida@marker.example>"]
SECRETS = ["pathmail@marker.example", "tokenMARKER0a1b2c3d", "bearerMARKER9z8y", "passwordMARKER"]
MARKERS = [*NAMES, *ADDRESSES, "198.51.100.7", "marker.example", "MARKER"]


def planted(folder):
    """Everybody comes daily and opens the secret pages, so each would be in the topics."""
    mail, token, bearer, password = SECRETS
    pages = [f"/{section}/{number}" for section in "ab" for number in range(4)]
    private = [f"/people/{mail}", f"/people/{mail.replace('@', '%40')}/edit", f"/account/reset/{token}"]
    people = [("192.0.2.1", name) for name in NAMES] + [(address, "-") for address in ADDRESSES]
    lines = [
        line(page, client, name, time=f"{day:02}/Jun/2025:12:00:00 +0000")
        for day in range(1, 7)
        for number, (client, name) in enumerate(people)
        for page in [*pages[number : number + 4], *private, f"/a/0?password={password}"]
    ]
    lines += [
        f"{ADDRESSES[0]} - {NAMES[0]} [never] GET /verify/{token} {mail} Authorization: Bearer {bearer}\n",
        line(f"/unsubscribe/{token}", name=NAMES[1], time="31/Feb/2025:12:00:00 +0000"),
    ]
    folder.mkdir()
    (folder / "access.log").write_text("".join(lines))
    events = [
        (f"2025-06-0{day}", user, page, f"Inbox of {mail}")
        for day in range(1, 7)
        for user in IDS
        for page in pages[:3] + private
    ]
    pd.DataFrame(events, columns=["day", "user", "page", "title"]).to_csv(folder / "events.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def used(spark, tmp_path_factory):
    """A workspace in which every command has run, under a umask that lets the group write."""
    folder = tmp_path_factory.mktemp("markers")
    umask = os.umask(0o002)
    workspace = folder / "w"
    logs = planted(folder / "logs")
    settings = ["model.topics=2", f"spark.conf.spark.some.password={SECRETS[3]}"]
    settings += [f"spark.master=spark://me:{SECRETS[3]}@127.0.0.1:7077"]  # a running session is used as it is
    results = [
        done(*arguments, "-w", workspace, settings=settings)
        for arguments in (
            ["run", logs],
            ["fit", "--day=2025-06-05", "--set=engine=spark", "--set=model.kind=lda"],
            ["update"],
            ["evaluate"],
            ["compare", "lda", "lsi"],
            ["label", 0, "First"],
            ["remove", "--day=2025-06-06"],
            ["report"],
            ["show"],
            ["recommend"],
            ["status"],
            ["log"],
            ["export", "rejects"],
        )
    ]
    yield workspace, "".join(result.out + result.err for result in results)
    os.umask(umask)


def test_no_marker_is_stored_or_printed(used):
    workspace, output = used
    assert holding(workspace, *MARKERS) == []
    assert [marker for marker in MARKERS if marker in output] == []
    assert len(rows(workspace, "rejects")) == 2
    assert len(rows(workspace, "users")) == len(NAMES + ADDRESSES + IDS)
    assert {page for _, _, page in counts(workspace) if "/a/" not in page and "/b/" not in page} == {
        *("/people/:email", "/people/:email/edit")
    }


def test_others_have_no_access_and_the_group_follows_the_umask(used):
    workspace, _ = used
    for path in [workspace, *workspace.rglob("*")]:
        expected = 0o600 if path.name == "secret.key" else 0o770 if path.is_dir() else 0o660
        assert stat.S_IMODE(path.stat().st_mode) == expected, path


def test_users_are_looked_up_and_forgotten_by_their_real_names(used, tmp_path):
    workspace, _ = used
    people = [*NAMES, *IDS, "198.51.100.77", ADDRESSES[1].upper()]
    results = [done("recommend", "--top=1", "--user", name, "-w", workspace) for name in people]
    assert not any("does not know" in result.err for result in results)
    stored = [result.out.splitlines()[1].split(",")[0].strip('"') for result in results]
    assert len(holding(workspace / "mlflow", *stored)) > 8

    output = done("forget", *people, "-w", workspace).out
    assert "Removed 8 users" in output
    assert "No MLflow run holds them" in output
    assert holding(workspace, *stored, *MARKERS) == []
    mlflow_store = mlflow.MlflowClient(f"sqlite:///{workspace}/mlflow/mlflow.db")
    served = mlflow.pyfunc.load_model(mlflow_store.get_model_version("topiclib", "1").source)
    asked = pd.DataFrame({"day": "2025-07-01", "user": [stored[0], "nobody"], "page": "/a/0"})
    assert len(set(served.predict(asked))) == 1

    # A late log does not bring them back, but a visit after the request is a new user's.
    later = dt.date.today() + dt.timedelta(2)
    times = [
        f"{day:%d/%b/%Y}:12:00:00 +0000" for day in (dt.date(2025, 6, 18), later - dt.timedelta(3), later)
    ]
    (tmp_path / "late.log").write_text("".join(line("/a/0", name=NAMES[0], time=time) for time in times))
    done("ingest", tmp_path / "late.log", "-w", workspace)
    assert [day for day, user, _ in counts(workspace) if user in stored] == [str(later)]


def test_a_report_waits_for_no_writer_and_passes_none(used):
    with transaction(open_folder(used[0])):
        assert "another command is writing" in command("report", "-w", used[0]).err


@pytest.mark.parametrize("pseudonymize", ["personal", "all"])
def test_a_forgotten_document_stays_out_when_its_file_grows(spark, tmp_path, pseudonymize):
    file = tmp_path / "notes.csv"
    workspace = tmp_path / "w"
    settings = [f"users.pseudonymize={pseudonymize}"]
    file.write_text("day,text\n2025-01-01,apple\n2025-01-01,secret\n2025-01-01,private\n")
    done("ingest", file, "-w", workspace, settings=settings)
    prefix = rows(workspace, "ingest")[0]["id_prefix"]
    done("forget", f"{prefix}-2", "-w", workspace)
    for word in ("pear", "plum"):
        file.write_text(f"{file.read_text()}2025-01-02,{word}\n")
        done("ingest", file, "-w", workspace)
    assert "Removed 1 user" in done("forget", f"{prefix}-3", "-w", workspace).out
    assert {page for _, _, page in counts(workspace)} == {"apple", "pear", "plum"}


def test_a_file_that_expands_past_the_limit_is_refused(tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"\n" * (16 << 20)) * 192)
    assert "past the limit of 250 times" in refused("ingest", tmp_path / "bomb.gz", "-w", tmp_path / "w")


@pytest.mark.parametrize(
    "name",
    [
        *("a@b.example", "Ada <A.b+c@b.co.uk>", "a%40b.example", "jürg@münchen.example", "1@163.com"),
        *("203.0.113.4/32", "203.0.113.4:443", "unknown, 203.0.113.4", "203.000.113.004", "ip:203.0.113.4"),
        *("[2001:db8::1]:80", "2001:DB8::/64", "ip:2001:db8::1", "fe80::1%eth0", "::ffff:203.0.113.4"),
        *("203-0-113-4.isp.example", "ip-10-0-0-1", "1:2:3:4:5:6:7:8", "1:2:3:4:5:6:7:8:443"),
    ],
)
def test_ids_that_are_personal(name):
    assert privacy.is_personal(name)


@pytest.mark.parametrize(
    "name",
    ["12347.0", "1234567890.1234567890", "ada", "@ada", "12:30:15", "2025-01-02-03", "user::name", "1-2-3-4"],
)
def test_ids_that_are_not(name):
    assert not privacy.is_personal(name)


@pytest.mark.parametrize(
    "page", ["/@ada", "/img/logo@2x.png", "/npm/react@18.2.0.tgz", "/maps/@52.5,13.4", "/50%"]
)
def test_what_only_looks_like_a_mail_address_stays(page):
    assert privacy.without_emails(page) == page


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s3a://key:se/cr+et@bucket/topics", "s3a://key@bucket/topics"),
        ("postgresql://me:p@ss@db/x?password=a&b=c", "postgresql://me@db/x?password=***&b=c"),
        ("hdfs://node:8020/a@b", "hdfs://node:8020/a@b"),
    ],
)
def test_passwords_leave_uris(text, expected):
    assert privacy.without_password(text) == expected
