"""Keeps what this release stores, for later ones to open: python -m tests.releases.keep

Run it on the last release of a format, before the version is raised. An archive never changes.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from tests.helpers import KINDS, fit_any
from topiclib import Corpus, DriftModel
from topiclib.files.records import FORMAT_VERSION
from topiclib.storage.export import table_names


def topiclib(*arguments):
    subprocess.run([sys.executable, "-m", "topiclib", *map(str, arguments)], check=True)


def keep(archive):
    """The workspace has seen five days of logs, and the sixth is left for the test to add."""
    topiclib("simulate", "site", "--users", 20, "--days", 6)
    *first, fifth, sixth = sorted(Path("site/logs").iterdir())
    topiclib("run", *first, "--set=model.topics=3")
    topiclib("ingest", fifth)
    topiclib("update")
    topiclib("label", 1, "A name")
    topiclib("publish")
    topiclib("forget", "198.18.0.2")
    Path("kept/expected").mkdir(parents=True)
    for table in set(table_names()) - {"changes", "effects", "document_labels"}:
        topiclib("export", table, "-o", f"kept/expected/{table}.parquet")
    ignored = shutil.ignore_patterns("mlflow", "spark-logs", "report.html", ".*", "_SUCCESS")
    shutil.copytree("workspace", "kept/workspace", ignore=ignored)
    shutil.copy(sixth, "kept/next.log.gz")
    for receipt in Path("kept/workspace").glob("runs/*/receipt.json"):  # it names this environment's mlflow
        receipt.write_text(receipt.read_text().replace(f"{Path(sys.executable).parent}/", ""))

    counts = pd.read_parquet("kept/expected/counts.parquet")
    models = {name: kind(3) for name, kind in KINDS.items()} | {"bursty": DriftModel(3, form="bursty")}
    for name, model in models.items():
        fit_any(model, Corpus.from_frame(counts)).save(f"kept/models/{name}")
        for table in ("topics", "mixes", "users", *["recommend", "profiles"] * (name != "lsi")):
            getattr(model, table)().to_parquet(f"kept/expected/{name}-{table}.parquet")
    shutil.make_archive(archive, "xztar", "kept", owner="root", group="root")


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}")
    if target.with_suffix(".tar.xz").exists():
        sys.exit(f"{target.name} is kept already")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        keep(str(target))
