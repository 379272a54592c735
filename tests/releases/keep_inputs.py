"""Keeps a workspace that has ingested every kind of file: python tests/releases/keep_inputs.py ARCHIVE

Run it with a release on the path. It uses only that release's commands. An archive never changes.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
SETTINGS = ["users.pseudonymize=none", "input.columns.label=group"]


def log(day, hours=range(12)):
    return "".join(
        f"192.0.2.{hour % 3} - - [{day:02}/Mar/2025:{hour:02}:00:30 +0000] "
        f'"GET /{hour % 2} HTTP/1.1" 200 9 "-" "{AGENT}"\n'
        for hour in hours
    )


def wrapped(text):
    envelopes = ({"log": line, "stream": "stdout", "time": "2025-03-01"} for line in text.splitlines(True))
    return "".join(json.dumps(envelope) + "\n" for envelope in envelopes)


def table(day, page="/tea", title="Tea", users=range(12)):
    views = (f"2025-03-{day:02} {user:02}:00:30,u{user},{page},{title},g{user % 2}\n" for user in users)
    return "time,user,page,title,group\n" + "".join(views)


def topiclib(*arguments):
    settings = (f"--set={pair}" for pair in SETTINGS)
    subprocess.run([sys.executable, "-m", "topiclib", *arguments, *settings], check=True)


def keep(archive):
    inputs = Path("kept/in")
    inputs.mkdir(parents=True)
    files = {
        "access.log": log(1, range(6)),
        "docker.log": wrapped(log(3)),
        "tea.csv": table(4),
        "pots.csv": table(5, "/pots", "Pots"),
        "notes.csv": "day,text,group\n2025-03-06,green tea,a\n2025-03-06,black tea,b\n",
    }
    for name, text in files.items():
        (inputs / name).write_text(text)
    topiclib("ingest", inputs)
    (inputs / "access.log.1").write_text(log(1))
    (inputs / "access.log").write_text(log(2))
    (inputs / "notes.csv").write_text(files["notes.csv"] + "2025-03-07,white tea,a\n")
    topiclib("ingest", inputs)
    (inputs / "access.log.2.gz").write_bytes(gzip.compress(log(1).encode()))
    (inputs / "access.log").rename(inputs / "access.log.1")
    (inputs / "access.log").write_text(log(8, range(6)))
    topiclib("ingest", inputs)
    Path("kept/expected").mkdir()
    for name in ("counts", "hyperedges", "ingest", "document_labels"):
        topiclib("export", name, "-o", f"kept/expected/{name}.parquet")
    shutil.copytree(
        "workspace", "kept/workspace", ignore=shutil.ignore_patterns("spark-logs", ".*", "_SUCCESS")
    )
    shutil.make_archive(archive, "xztar", "kept", owner="root", group="root")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        keep(str(target))
