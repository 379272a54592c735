"""Registers a model's forecast, and moves the alias that users load it by."""

from __future__ import annotations

import datetime as dt
import inspect
import json
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from topiclib.core.settings import Mlflow
from topiclib.fitted import naming, next_page, tables
from topiclib.fitted.saved import Fitted
from topiclib.fitted.serving import ForecastModel
from topiclib.inference.forecast.forecaster import Forecaster
from topiclib.inference.forecast.site import SiteState
from topiclib.inference.forecast.weights import HORIZONS, KNEES
from topiclib.inference.next_page import scoring
from topiclib.storage.manifest import FitSettings, StoredModel
from topiclib.storage.workspace import Transaction
from topiclib.tracking.connection import TrackingStore

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.models import ModelSignature

PROFILES = "model/artifacts/forecast/profiles.parquet"  # among a run's artifacts
REQUIREMENTS = ("mlflow", "numpy", "pandas", "pyarrow", "scipy")

_PROFILE_COLUMNS = ("user", "last_day", "pace", "now", "taste", "page_ids", "views", "visits")


class Champion(NamedTuple):
    """The model version that holds the alias, as its tags describe it."""

    version: str
    model: str  # its id in its workspace
    last_day: dt.date
    recipe: FitSettings


class Promotion(NamedTuple):
    """Whether a new version takes the alias, and why."""

    wins: bool
    reason: str
    scores: Mapping[str, float] = {}


def register(
    store: TrackingStore,
    run: str,
    write: Transaction,
    stored: StoredModel,
    fitted: Fitted,
    options: Mlflow,
    judge: Callable[[Champion], Promotion],
) -> tuple[bool, str]:
    """Registers a run's model as a new version. `judge` decides whether it replaces the champion.

    Returns whether the version took the alias, and a sentence on what happened.
    """
    from mlflow.exceptions import MlflowException

    client = store.client
    name = options.model
    if not store.can_register(name):
        return False, "It is not registered: Unity Catalog needs mlflow.model=CATALOG.SCHEMA.NAME."
    if not _log_model(client, run, write, fitted, options):
        return False, "It is not registered: the users' profiles are past mlflow.user_factors_max_mb."
    with suppress(MlflowException):  # it exists; any other cause comes up again below
        client.create_registered_model(name, description="Forecasts and recommendations by topiclib")
    holder = client.get_registered_model(name).aliases.get(options.alias)
    if not store.has_aliases:
        verdict = Promotion(False, "open-source Unity Catalog has no aliases, so no version is checked")
    elif holder is None:
        verdict = Promotion(True, "it is the first")
    else:
        verdict = _challenge(client, name, holder, judge)
    tags = {
        "model": stored.id,
        "last_day": stored.last_day,
        "recipe": stored.recipe.model_dump_json(),
    }
    for key, score in verdict.scores.items():
        tags[key.replace(".", "_") if store.has_unity_catalog else key] = score
    source = f"{client.get_run(run).info.artifact_uri}/model"
    outcome = f"{'takes' if verdict.wins else 'does not take'} the alias {options.alias}: {verdict.reason}."
    tags = {key: str(value) for key, value in tags.items()}
    number = client.create_model_version(name, source, run, tags, description=f"It {outcome}").version
    try:
        for key, value in {**verdict.scores, "champion": verdict.wins}.items():
            client.log_metric(run, key, float(value))
        if verdict.wins:
            client.set_registered_model_alias(name, options.alias, number)
    except Exception:  # a registry's plugin may raise anything, such as NotImplementedError
        client.delete_model_version(name, number)  # or each later try would leave one more
        raise
    return verdict.wins, f"Registered as version {number} of the model {name}, which {outcome}"


def _challenge(
    client: MlflowClient, name: str, holder: str, judge: Callable[[Champion], Promotion]
) -> Promotion:
    tags = client.get_model_version(name, holder).tags
    try:
        last_day = dt.date.fromisoformat(tags["last_day"])
        champion = Champion(holder, tags["model"], last_day, FitSettings.model_validate_json(tags["recipe"]))
    except (KeyError, ValueError):
        return Promotion(False, f"version {holder} has it, and this topiclib cannot score that one")
    return judge(champion)


def _log_model(client: MlflowClient, run: str, write: Transaction, fitted: Fitted, options: Mlflow) -> bool:
    """Logs the served model among the run's artifacts. Returns False if the profiles are too large."""
    with warnings.catch_warnings(action="ignore"):  # of type hints in MLflow's own classes
        from mlflow.pyfunc import save_model

    model = ForecastModel.of(fitted)
    record = fitted.record
    with write.local_scratch() as scratch:
        folder = Path(scratch) / "forecast"
        folder.mkdir()
        if not _write_profiles(fitted, folder / "profiles.parquet", options):
            return False
        names = model.names.cast(pa.string())
        forecasters = [Forecaster(model.site, horizon.weights) for horizon in model.learned]
        pages = _page_table(names, model.site, forecasters)
        pages = pages.append_column("title", fitted.pages(["title"])["title"])
        pq.write_table(
            pages.append_column("navigation", [fitted.navigation_pages()]), folder / "pages.parquet"
        )
        sequences = next_page.read(fitted, model)
        pq.write_table(pa.table(sequences.transitions._asdict()), folder / "transitions.parquet")
        similarity = model.site.similarity.tocoo()
        pq.write_table(
            pa.table({"page_id": similarity.row, "other_id": similarity.col, "similarity": similarity.data}),
            folder / "neighbours.parquet",
        )
        metadata = {
            "last_day": str(record.last_day),
            "newcomer": record.newcomer_mix.tolist(),
            "half_lives": record.scales.history,
            "horizons": HORIZONS,
            "knees": KNEES,
            "shares": record.topic_shares,
            "gates": sequences.gates.tolist(),
            "erased": naming.ERASED,
            "weights": [horizon.weights.to_row() for horizon in model.learned],
        }
        (folder / "about.json").write_text(json.dumps(metadata))
        example = {"day": str(record.last_day + dt.timedelta(1)), "user": "", "page": names[0].as_py()}
        code = Path(scratch) / "served.py"
        code.write_text(_served_code(), "utf-8")
        with warnings.catch_warnings(action="ignore"):
            save_model(
                Path(scratch) / "model",
                python_model=str(code),
                artifacts={"forecast": str(folder)},
                signature=_signature(),
                input_example=pd.DataFrame([example]),
                pip_requirements=[f"{library}=={version(library)}" for library in REQUIREMENTS],
            )
        client.log_artifacts(run, str(Path(scratch) / "model"), "model")
    client.set_tag(run, "user_profiles", "included" if options.user_factors else "left out")
    return True


def _served_code() -> str:
    """The text of `served`, with that of `scoring` in place of its import."""
    code = (resources.files(__package__) / "served.py").read_text("utf-8")
    return re.sub(rf"from {scoring.__name__} import \([^)]*\)", lambda _: inspect.getsource(scoring), code)


def _signature() -> ModelSignature:
    """Which of the columns a request has decides what it asks."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    inputs = [ColSpec("string", name, required=False) for name in ("day", "user", "page")]
    # A list of text. Under that type, the NaN that `spark_udf` puts in a missing column would be refused.
    inputs.append(ColSpec(AnyType(), "pages", required=False))
    parameters = [ParamSpec("n", "long", 10), ParamSpec("seen", "boolean", True)]
    parameters += [ParamSpec(name, "boolean", False) for name in ("navigation", "details")]
    return ModelSignature(
        Schema([*inputs]), Schema([ColSpec("double", "probability")]), ParamSchema(parameters)
    )


def _page_table(names: pa.Array, site: SiteState, forecasters: list[Forecaster]) -> pa.Table:
    """The served model's table of pages. The lifts and the base have a number for each horizon."""
    columns = {
        "topics": site.topics,
        "base": np.column_stack([forecaster.base for forecaster in forecasters]),
    }
    for name in ("history", "topics", "neighbours"):
        lifts = [getattr(forecaster.weights, name).lifts(site.features) for forecaster in forecasters]
        columns[f"{name}_lifts"] = np.column_stack(lifts)
    return tables.by_page(names, columns)


def _write_profiles(fitted: Fitted, path: Path, options: Mlflow) -> bool:
    """Writes the users' states batch by batch. Stops and returns False at the size limit."""
    states = fitted.table("states").select(_PROFILE_COLUMNS)
    assert states.engine.is_local
    with pq.ParquetWriter(
        path, states.schema, use_dictionary=["page_ids.list.element", "views.list.element"]
    ) as writer:
        for batch in filter(len, states.batches() if options.user_factors else ()):
            writer.write_batch(batch.cast(states.schema))
            if path.stat().st_size > options.user_factors_max_mb * 1e6:
                return False
    return True
