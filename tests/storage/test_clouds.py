"""Azure's and Google's storage, on stand-ins."""

import gzip
import json

import pyarrow as pa
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.helpers import PLAIN, counts, done, line, refused
from tests.ingest.writers import zipped
from tests.servers import wsgi_server
from tests.storage.clouds import AzureHierarchy, GoogleStorage
from topiclib.files import buckets
from topiclib.files.hadoop import HadoopFolder
from topiclib.files.opening import open_folder
from topiclib.storage import delta
from topiclib.storage.writing import transaction


@pytest.fixture
def fresh_clients():
    """obstore reads these clouds' variables when a client is made."""
    buckets._obstore_client.cache_clear()


@pytest.fixture
def azure(monkeypatch, fresh_clients):
    store = AzureHierarchy()
    with wsgi_server(store) as url:
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "madeup")
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "bWFkZS11cA==")
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", url)
        yield store


@pytest.fixture(scope="module")
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key.private_bytes(*form).decode()


@pytest.fixture
def google(monkeypatch, tmp_path_factory, private_key, fresh_clients):
    store = GoogleStorage()
    with wsgi_server(store) as url:
        account = {
            "type": "service_account",
            "project_id": "made-up",
            "client_email": "made-up@example.com",
            "private_key": private_key,
            "private_key_id": "made-up",
            "token_uri": f"{url}/token",
        }
        file = tmp_path_factory.mktemp("google") / "account.json"
        file.write_text(json.dumps(account))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
        monkeypatch.setenv("GOOGLE_BASE_URL", url)
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        yield store


def pages(workspace):
    return sorted(page for _, _, page in counts(workspace))


def test_on_azure_a_failed_write_leaves_no_directory_and_blocks_no_later_one(azure, tmp_path):
    def fail_halfway():
        with transaction(open_folder("az://site/w")) as write:
            write.scratch.write("copies/deep/a.log", b"x")
            write.folder.write(f"tables/counts/write={write.id}/day=2025-06-10/part-0.parquet", b"x")
            raise KeyError(write.id)

    with pytest.raises(KeyError) as failure:
        fail_halfway()
    azure.directories |= {"w/tmp/20250610T120000-abcdef", "w/tmp/20250610T120000-abcdef/copies"}
    (tmp_path / "a.log").write_text(line("/a"))
    done("ingest", tmp_path / "a.log", "-w", "az://site/w", settings=[PLAIN])
    assert pages("az://site/w") == ["/a"]
    assert open_folder("az://site/w/tmp").children() == set()
    assert not any(failure.value.args[0] in directory for directory in azure.directories)


def test_on_azure_directories_and_markers_are_no_files(azure, tmp_path):
    folder = open_folder("az://site/logs")
    folder.write("web1/a.log", line("/a").encode())
    folder.write("web1/empty", b"")
    folder.write("marked", b"")
    azure.markers.add("logs/marked")
    azure.directories |= {"logs/web2", "logs/web2/old.log"}
    assert folder.list() == ["web1/a.log", "web1/empty"]
    for number, glob in enumerate(("", "*", "*/*.log", "**/*.log")):
        done("ingest", f"az://site/logs/{glob}", "-w", tmp_path / str(number))
        assert pages(tmp_path / str(number)) == ["/a"]
    assert "no file matches" in refused("ingest", "az://site/logs/web2", "-w", tmp_path / "w")
    folder.delete()
    assert (azure.files, azure.directories) == ({}, set())


def test_on_azure_a_table_is_published_removed_and_published_again(azure):
    folder = open_folder("az://site/tables/users")
    content = delta.Content({"all": lambda: [pa.record_batch({"user": ["a"]})]})
    azure.directories |= {"tables", "tables/users", "tables/users/_delta_log"}
    for _ in range(2):
        assert delta.write(folder, content)
        assert delta.open_table(folder) is not None
        delta.remove(folder)
        assert (azure.files, azure.directories) == ({}, {"tables"})


@pytest.mark.parametrize("pattern", ["logs", "logs/a.log.gz", "logs/*"])
def test_on_google_a_gzip_encoded_log_is_read(google, tmp_path, pattern):
    google.files["logs/a.log.gz"] = gzip.compress((line("/a") + line("/b")).encode())
    google.gzip_encoded.add("logs/a.log.gz")
    done("ingest", f"gs://site/{pattern}", "-w", tmp_path)
    assert pages(tmp_path) == ["/a", "/b"]


def test_on_google_each_member_of_an_archive_is_read(google, tmp_path):
    google.files["logs/a.zip"] = zipped({"a.log": line("/a"), "b.log": line("/b").encode("utf-16")})
    done("ingest", "gs://site/logs/a.zip/b.log", "-w", tmp_path)
    assert pages(tmp_path) == ["/b"]
    done("ingest", "gs://site/logs", "-w", tmp_path)
    assert pages(tmp_path) == ["/a", "/b"]


def test_on_google_markers_are_no_files_and_do_not_cut_a_deletion_short(google, monkeypatch):
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", google.TOKEN)
    markers = {"w/": b"", "w/a/": b"", "w/empty/": b""}
    files = [f"a/{number:02d}" for number in range(40)]
    google.files |= markers | {f"w/{name}": b"x" for name in files}
    folder = open_folder("gs://site/w")
    assert folder.list() == files
    folder.delete()
    assert google.files == markers
    assert folder.list() == []


def test_on_google_a_key_that_cannot_be_read_is_named_and_can_be_left_out(google, tmp_path):
    google.files |= {"logs/new/a.log": line("/a").encode(), "logs/old//b.log": line("/b").encode()}
    message = refused("ingest", "gs://site/logs", "-w", tmp_path)
    assert "logs/old//b.log" in message
    assert "Rename that object" in message
    done("ingest", "gs://site/logs/n*", "-w", tmp_path)
    assert pages(tmp_path) == ["/a"]


def test_on_google_bad_credentials_take_one_line(google, tmp_path, monkeypatch):
    google.refuses_tokens = True
    message = refused("ingest", "gs://site/logs", "-w", tmp_path)
    assert "invalid_grant" in message
    assert message.count("\n") == 1
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    assert "cannot sign in to Google Cloud" in refused("ingest", "gs://site/logs", "-w", tmp_path)


@pytest.mark.parametrize("uri", ["gs://site/w", "az://site/w"])
def test_soft_delete_cannot_be_ruled_out(azure, google, uri):
    copies = open_folder(uri).deleted_copies()
    assert not copies.certain
    assert uri in copies.advice
    assert "soft delete" in copies.advice


def test_nor_can_the_snapshots_behind_a_uri_of_hadoop():
    copies = HadoopFolder(
        hadoop=None, filesystem=None, root="hdfs://me:hunter2@cluster", path="/w"
    ).deleted_copies()
    assert not copies.certain
    assert "cluster/w" in copies.advice
    assert "hunter2" not in copies.advice
