"""Adds the report, and its main plots, to a run."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from topiclib.files import LocalFolder
from topiclib.storage.workspace import REPORT

if TYPE_CHECKING:
    from mlflow import MlflowClient


def has_users(client: MlflowClient, run: str) -> bool:
    """Only such a run may show single users, since only there would `forget` find them."""
    return client.get_run(run).data.tags.get("user_factors") == "included"


def attach(client: MlflowClient, run: str, page: str, images: Mapping[str, bytes]) -> None:
    with tempfile.TemporaryDirectory(prefix="topiclib-") as scratch:
        folder = LocalFolder(Path(scratch))
        folder.write(REPORT, page.encode())
        for name, content in images.items():
            folder.write(f"plots/{name}", content)
        client.log_artifacts(run, scratch)
