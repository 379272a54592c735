"""S3 at its edges: slow and lossy links, unusual keys, ways to sign in, and versioning."""

import datetime as dt
import json
import os
import pickle
import re
import secrets
import subprocess
import sys
import threading
import time
from functools import partial

import boto3
import pyarrow as pa
import pytest
from werkzeug.wrappers import Response

from tests.helpers import PLAIN, command, counts, done, holding, line, refused
from tests.servers import MADE_UP_KEYS, s3_application, wsgi_server
from topiclib.core.errors import TopiclibError
from topiclib.files import aws, buckets, objects
from topiclib.files.opening import open_folder
from topiclib.storage import delta
from topiclib.storage.writing import transaction

pytestmark = pytest.mark.long

TABLE = delta.Content({"all": lambda: [pa.record_batch({"user": ["a"]})]})


class Link:
    """Stands before Moto. It records the requests, and a test may replace `carry` to spoil them."""

    def __init__(self):
        self.moto = s3_application()
        self.carry = self.moto
        self.requests = []

    def __call__(self, request, respond):
        self.requests.append(request)
        return self.carry(request, respond)

    def signers(self):
        """The key ids that have signed since the last call."""
        signatures = [request["HTTP_AUTHORIZATION"] for request in self.requests]
        self.requests.clear()
        return {re.search(r"Credential=([^/]+)", signature)[1] for signature in signatures}


@pytest.fixture(scope="module")
def server():
    link = Link()
    with wsgi_server(link) as link.url:
        link.admin = boto3.client(
            "s3", "us-east-1", endpoint_url=link.url, aws_access_key_id="admin", aws_secret_access_key="x"
        )
        yield link


@pytest.fixture
def link(server, monkeypatch):
    for name, value in (MADE_UP_KEYS | {"AWS_ENDPOINT_URL": server.url}).items():
        monkeypatch.setenv(name, value)
    server.carry = server.moto
    server.name = f"site-{secrets.token_hex(4)}"
    server.uri = f"s3://{server.name}"
    server.admin.create_bucket(Bucket=server.name)
    server.requests.clear()
    return server


def pages(workspace):
    return "".join(sorted(page[1:] for _, _, page in counts(workspace)))


def on_an_executor(folder, link, statement):
    """Runs a statement on the pickled folder, in a process without the driver's variables and profiles."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment |= {
        name: value for name, value in MADE_UP_KEYS.items() if name.endswith(("FILE", "DISABLED"))
    }
    # What is not handed over must not send it off this machine.
    environment |= {"AWS_ENDPOINT_URL": f"{link.url}/wrong", "AWS_METADATA_ENDPOINT": f"{link.url}/wrong"}
    script = f"import pickle, sys; folder = pickle.load(sys.stdin.buffer); {statement}"
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(folder), env=environment, check=True)


# Slow and lossy links


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(buckets, "SILENCE_SECONDS", 0.5)


@pytest.mark.usefixtures("impatient")
def test_a_download_may_outlast_the_timeout_while_bytes_arrive(link):
    def trickle(request, respond):
        for byte in b"".join(link.moto(request, respond)):
            time.sleep(0.05)
            yield bytes([byte])

    link.admin.put_object(Bucket=link.name, Key="a", Body=b"x" * 20)
    link.requests.clear()
    link.carry = trickle
    assert open_folder(link.uri).read("a") == b"x" * 20
    assert len(link.requests) == 1


@pytest.mark.usefixtures("impatient")
def test_an_upload_is_given_time_by_its_size(link, monkeypatch):
    def slow_uploads(request, respond):
        if request["REQUEST_METHOD"] == "PUT" and "_delta_log" not in request["PATH_INFO"]:
            time.sleep(0.8)
        return link.moto(request, respond)

    link.carry = slow_uploads
    folder = open_folder(link.uri)
    content = bytes(1 << 20)
    folder.write("whole", content)
    monkeypatch.setattr(objects, "ONE_REQUEST_BYTES", 200)
    with folder.create("large") as stream:
        stream.write(content)
    assert folder.read("whole") == folder.read("large") == content
    assert delta.write(folder / "table", TABLE)


def test_a_silent_server_fails_a_read_a_write_and_a_publication(link, monkeypatch):
    ended = threading.Event()

    def silent(methods, request, respond):
        if request["REQUEST_METHOD"] in methods:
            ended.wait(20)
        return link.moto(request, respond)

    folder = open_folder(link.uri)
    folder.write("a", b"x")
    monkeypatch.setattr(buckets, "SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(buckets, "SLOWEST_BYTES_PER_SECOND", 1 << 30)
    monkeypatch.setattr(buckets, "from_url", partial(buckets.from_url, retry_config={"max_retries": 0}))
    try:
        link.carry = partial(silent, ["GET"])
        with pytest.raises(OSError, match="cannot reach"):
            folder.read("a")
        link.carry = partial(silent, ["PUT"])
        with pytest.raises(OSError, match="cannot reach"):
            folder.write("b", b"x")
        with pytest.raises(TopiclibError, match="Error performing PUT"):
            delta.write(folder / "table", TABLE)
    finally:
        ended.set()


def test_a_write_whose_answer_is_lost_is_no_conflict(link, tmp_path):
    answered = set()

    def lose_first_answers(request, respond):
        if request["REQUEST_METHOD"] != "PUT" or request["PATH_INFO"] in answered:
            return link.moto(request, respond)
        answered.add(request["PATH_INFO"])
        list(link.moto(request, lambda *_: None))
        return Response(status=503)(request, respond)

    link.carry = lose_first_answers
    (tmp_path / "a.log").write_text(line("/a"))
    done("ingest", tmp_path / "a.log", "-w", f"{link.uri}/w", settings=[PLAIN])
    assert pages(f"{link.uri}/w") == "a"
    assert f"/{link.name}/w/manifest/00000001.json" in answered
    with pytest.raises(FileExistsError):
        open_folder(f"{link.uri}/w").write("manifest/00000001.json", b"another writer's")


# Unusual keys


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", "01234"),
        ("logs", "0123"),
        ("logs/*", "0123"),
        ("logs/**/*.log", "0123"),
        ("logs//AWSLogs", "1"),
        ("logs//AWSLogs/*.log", "1"),
        ("logs//AWSLogs/b.log", "1"),
        ("logs/*/AWSLogs", "1"),
        ("logs/web1", "23"),
        ("logs//a.log", "0"),
        ("/root.log", "4"),
    ],
)
def test_keys_that_are_no_paths_are_read(link, tmp_path, pattern, expected):
    keys = ["logs/a.log", "logs//AWSLogs/b.log", "logs/web1//c.log", "logs/web1/./c.log", "/root.log"]
    for number, key in enumerate(keys):
        link.admin.put_object(Bucket=link.name, Key=key, Body=line(f"/{number}").encode())
    link.admin.put_object(Bucket=link.name, Key="logs//", Body=b"")
    done("ingest", f"{link.uri}/{pattern}", "-w", tmp_path)
    assert pages(tmp_path) == expected


def test_a_folder_with_such_keys_or_with_markers_is_listed_and_deleted(link):
    for key in ("odd/a", "odd//b", "odd/c//d", "marked/a/b"):
        link.admin.put_object(Bucket=link.name, Key=key, Body=b"x")
    for key in ("marked/", "marked/a/", "marked/c/", "marked/empty"):
        link.admin.put_object(Bucket=link.name, Key=key, Body=b"")
    assert open_folder(f"{link.uri}/marked").list() == ["a/b", "empty"]
    folder = open_folder(f"{link.uri}/odd")
    assert folder.list() == ["/b", "a", "c//d"]
    assert folder.children() == {"a", "c"}
    folder.delete()
    assert link.admin.list_objects_v2(Bucket=link.name, Prefix="odd")["KeyCount"] == 0


# Signing in


def test_executors_get_the_endpoint_and_the_encryption(link, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{link.url}/wrong")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", link.url)
    monkeypatch.setenv("AWS_SERVER_SIDE_ENCRYPTION", "aws:kms")
    monkeypatch.setenv("AWS_SSE_KMS_KEY_ID", "made-up-kms-key")
    monkeypatch.setenv("AWS_SSE_BUCKET_KEY_ENABLED", "true")
    folder = open_folder(link.uri)
    on_an_executor(folder, link, "folder.write('a', b'x')")
    delta.write(folder / "table", TABLE)
    assert len(folder.list()) > 2
    for name in folder.list():
        stored = link.admin.head_object(Bucket=link.name, Key=name)
        assert (stored["ServerSideEncryption"], stored["SSEKMSKeyId"]) == ("aws:kms", "made-up-kms-key")


@pytest.mark.parametrize("variable", aws._SHARED_VARIABLES)
def test_obstore_knows_each_variable_that_is_handed_on(link, monkeypatch, variable):
    values = {
        "AWS_SERVER_SIDE_ENCRYPTION": "AES256",
        "AWS_CHECKSUM_ALGORITHM": "sha256",
        "AWS_SSE_CUSTOMER_KEY_BASE64": "bWFkZS11cA==",
    }
    monkeypatch.setenv(variable, values.get(variable, "false"))
    assert open_folder(f"{link.uri}/w").list() == []


@pytest.fixture
def profiles(link, monkeypatch, tmp_path_factory):
    """Only ~/.aws tells how to reach the store. The profile `sso` gives new keys each time that it is run."""
    home = tmp_path_factory.mktemp("aws")
    (home / "keys.py").write_text(
        "import json, pathlib, secrets, sys\n"
        "if not pathlib.Path(sys.argv[1]).exists(): sys.exit('log in first')\n"
        "keys = {'AccessKeyId': secrets.token_hex(4), 'SecretAccessKey': 'x', 'SessionToken': 'x'}\n"
        "print(json.dumps(keys | json.loads(pathlib.Path(sys.argv[1]).read_text())))\n"
    )
    (home / "credentials").write_text("[default]\naws_access_key_id=laptop\naws_secret_access_key=hunter2\n")
    (home / "config").write_text(
        f"[default]\nregion=eu-west-1\nendpoint_url={link.url}\n"
        f"[profile sso]\nservices=local\ncredential_process={sys.executable} -S {home}/keys.py {home}/end\n"
        f"[services local]\ns3=\n  endpoint_url={link.url}\n"
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(home / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(home / "credentials"))
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", f"{link.url}/wrong")
    return home


def expire_keys_in(home, minutes):
    end = dt.datetime.now(dt.UTC) + dt.timedelta(minutes=minutes)
    (home / "end").write_text(json.dumps({"Version": 1, "Expiration": end.isoformat()}))


def test_a_profile_signs_for_the_driver_the_executors_and_publish(link, profiles, tmp_path):
    folder = open_folder(link.uri)
    folder.write("logs/a.log", line("/a").encode())
    assert "/eu-west-1/" in link.requests[0]["HTTP_AUTHORIZATION"]
    on_an_executor(folder, link, "folder.write('b', b'x')")
    result = done("ingest", f"{link.uri}/logs", "-w", tmp_path)
    assert delta.write(folder / "table", TABLE)
    assert folder.deleted_copies() is None
    assert link.signers() == {"laptop"}
    assert "hunter2" not in result.out + result.err + repr(folder) + repr(pickle.loads(pickle.dumps(folder)))
    assert not holding(tmp_path, "hunter2")
    assert not any(b"hunter2" in folder.read(name) for name in folder.list())


def test_variables_come_before_a_profile(link, profiles, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "given")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "x")
    open_folder(link.uri).write("a", b"x")
    assert link.signers() == {"given"}


def test_keys_that_expire_are_renewed_wherever_the_profile_is(link, profiles, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "sso")
    expire_keys_in(profiles, minutes=2)
    folder = open_folder(link.uri)
    folder.write("a", b"x")
    expiring = link.signers()
    sent_early = pickle.loads(pickle.dumps(folder))
    on_an_executor(folder, link, "folder.read('a')")  # it cannot renew them, and uses what it has
    expiring |= link.signers()

    expire_keys_in(profiles, minutes=60)
    folder.read("a")
    renewed = link.signers()
    assert len(renewed) == 1
    assert not renewed & expiring
    sent_early.read("a")
    on_an_executor(folder, link, "folder.read('a')")
    with folder.create("large") as stream:
        monkeypatch.setattr(objects, "ONE_REQUEST_BYTES", 200)
        stream.write(bytes(11 << 20))
    delta.write(folder / "table", TABLE)
    assert link.signers() == renewed


def test_a_profile_without_keys_leaves_each_node_its_role(link, profiles):
    (profiles / "credentials").write_text("")
    assert "aws_access_key_id" not in open_folder(link.uri).storage_options
    assert open_folder(link.uri).storage_options["aws_region"] == "eu-west-1"


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "(absent) could not be found"), ("sso", "log in first")]
)
def test_a_profile_that_fails_takes_one_line(link, profiles, monkeypatch, name, cause):
    monkeypatch.setenv("AWS_PROFILE", name)
    message = refused("status", "-w", f"{link.uri}/w")
    assert "cannot sign in to AWS" in message
    assert cause in message
    assert message.count("\n") == 1


# Deleted copies


def test_noncurrent_versions_are_told_of_until_they_are_purged(link, tmp_path):
    folder = open_folder(f"{link.uri}/w")
    folder.write("unversioned", b"x")
    folder.delete("unversioned")
    assert folder.deleted_copies() is None
    assert open_folder(tmp_path).deleted_copies() is None

    link.admin.put_bucket_versioning(Bucket=link.name, VersioningConfiguration={"Status": "Enabled"})
    for name in ("kept", "gone", "../w2/gone"):
        folder.write(name, b"x")
    folder.delete("../w2")
    assert folder.deleted_copies() is None
    folder.delete("gone")
    for _ in range(2):  # asking deletes nothing
        copies = folder.deleted_copies()
        assert copies.certain
        assert f"{link.uri}/w " in copies.advice

    (version,) = link.admin.list_object_versions(Bucket=link.name, Prefix="w/gone")["Versions"]
    link.admin.delete_object(Bucket=link.name, Key="w/gone", VersionId=version["VersionId"])
    with transaction(folder):  # as a second `forget` does
        pass
    assert folder.deleted_copies() is None


def test_forget_fails_until_a_versioned_bucket_is_purged(link, tmp_path):
    link.admin.put_bucket_versioning(Bucket=link.name, VersioningConfiguration={"Status": "Enabled"})
    (tmp_path / "a.log").write_text(line(client="192.0.2.1") + line(client="192.0.2.2"))
    done("ingest", tmp_path / "a.log", "-w", f"{link.uri}/w")
    result = command("forget", "192.0.2.1", "-w", f"{link.uri}/w")
    assert (result.status, "noncurrent versions" in result.err) == (1, True)
    for version in link.admin.list_object_versions(Bucket=link.name)["Versions"]:
        if not version["IsLatest"]:
            link.admin.delete_object(Bucket=link.name, Key=version["Key"], VersionId=version["VersionId"])
    done("forget", "192.0.2.1", "-w", f"{link.uri}/w")


def test_versions_that_may_not_be_listed_are_uncertain(link):
    link.carry = Response("<Error><Code>AccessDenied</Code></Error>", 403)
    copies = open_folder(f"{link.uri}/w").deleted_copies()
    assert not copies.certain
    assert "s3:ListBucketVersions" in copies.advice
