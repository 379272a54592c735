import gzip

import pyarrow as pa
import pyarrow.parquet as pq

from tests.helpers import contents, done, line
from topiclib.files.folder import LocalFolder
from topiclib.ingest.sources import samples
from topiclib.ingest.sources.locations import Location


def test_a_dry_run_shows_all_and_writes_nothing(tmp_path):
    lines = [line(f"/index.php?page={n}", client=f"10.0.0.{n % 2}") for n in range(30)]
    (tmp_path / "access.log").write_text("".join(lines) + line("/\x1b[2J") + line("/a.css") + "what\n" * 11)
    before = contents(tmp_path)
    shown = done("ingest", "--dry-run", tmp_path / "access.log", "-w", tmp_path / "w").out
    assert contents(tmp_path) == before
    for text in (
        "Dry run on all 43 lines of 1 file",
        f"Format: common or combined log\n  in {tmp_path}/access.log",
        "-> day 2025-06-10, user 10.0.0.",
        "filtered  static asset\n      " + line("/a.css"),
        "rejected  not a log line\n      what",
        "Top pages, by views:\n  30  /index.php\n   1  /\\x1b[2J",
        "  15  10.0.0.0\n  15  10.0.0.1",
        "97% of the views come from 2 private addresses",
        "users.trusted_proxies",
        "97% of the views land on the page '/index.php'",
        "pages.keep_query",
        "a real run would fail: 11 of the 43 lines",
    ):
        assert text in shown


def test_a_sample_ends_between_rows(tmp_path):
    row = b'2025-06-10,"three\nlines\nlong"\n'
    (tmp_path / "t.gz").write_bytes(gzip.compress(row * samples.LINES))
    pq.write_table(pa.table({"n": range(samples.LINES)}), tmp_path / "t.parquet")
    files = [Location(name, LocalFolder(tmp_path / name)) for name in ("t.gz", "t.parquet")]
    (text, table), whole = samples.copy_starts(files, tmp_path)
    assert (str(text), whole) == ("t.gz", False)
    assert text.place.path.read_bytes() == row * (samples.LINES // 2 // 3)
    assert pq.read_table(table.place.path)["n"].to_pylist() == list(range(samples.LINES // 2))
