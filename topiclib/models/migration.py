"""Reads a model of format 1 as one of format 2. Its files stay as they are.

It gives the same tables and forecasts as it did. It has no whims, no trend and no neighbours, and a repeat is
worth a whole view. Updates add neighbours and a trend for their days, and the next fit learns the rest.
"""

from __future__ import annotations

import datetime as dt
from typing import Any

import numpy as np

from topiclib.corpus.bounds import LEAST_VIEWS, Bounds
from topiclib.engines import Table
from topiclib.engines.base import Lazy, made
from topiclib.engines.local import LocalTable
from topiclib.files import Folder
from topiclib.models.daily import admission
from topiclib.models.drift.population import NO_WHIM, LogVariances, Population
from topiclib.models.drift.trend import Trend
from topiclib.models.forecast import neighbours
from topiclib.models.forecast.popularity import Scales
from topiclib.models.forecast.weights import HORIZONS, Learned, Part, Weights, learned_table

POPULARITY_HALF_LIVES = (1, 3, 9, 27, 81)
PRIOR_VISITS = 2
HEAVY = 30  # times the average stands for a heavy user, since format 1 kept no bounds


def record(old: dict[str, Any], tables: Folder) -> dict[str, Any]:
    new = old | {"origin": old["origin"] | {"bounds": _bounds(old)}}
    if old["kind"] == "drift":
        new["learned"] = _drift(old["learned"])
    if "weights" in old["tables"]:
        (weights,) = LocalTable.stored(tables / "weights").arrow().to_pylist()
        new |= {"scales": _scales(weights), "tables": [*old["tables"], "neighbours"]}
    return new


def tables(old: dict[str, Table | Lazy]) -> dict[str, Table | Lazy]:
    if "weights" not in old:
        return old

    def weights() -> Table:
        (row,) = made(old["weights"]).arrow().to_pylist()
        return LocalTable.of(learned_table([Learned(_weights(row), np.zeros((1, 1)))] * len(HORIZONS)))

    def updates() -> Table:
        rows = (table := made(old["updates"])).arrow()
        return table.like(
            rows.add_column(rows.schema.get_field_index("views") + 1, "counted_views", rows["views"])
        )

    def waiting() -> Table:
        """Format 1 counted user-days, which may all have been one user's. So only the barred pages stay."""
        rows = made(old["waiting"]).arrow()
        barred = rows["page"].filter(np.array(rows["visits"]) < 0).combine_chunks()
        return LocalTable.of(admission.table(barred, admission.BARRED))

    no_neighbours = LocalTable.of(neighbours.SCHEMA.empty_table())
    changed = {"weights": Lazy(weights), "updates": Lazy(updates), "waiting": Lazy(waiting)}
    return old | changed | {"neighbours": no_neighbours}


def _bounds(old: dict[str, Any]) -> Bounds:
    size = old["corpus"]
    first, last = (dt.date.fromisoformat(day) for day in (old["first_day"], old["origin"]["last_day"]))
    page, day = (max(HEAVY * size["views"] / size[name], LEAST_VIEWS) for name in ("non_zeros", "documents"))
    days = (last - first).days + 1
    return Bounds(page_in_day=page, day=day, page=page * days, total=day * days)


def _drift(old: dict[str, Any]) -> dict[str, Any]:
    point = np.insert(old["coordinates"], LogVariances._fields.index("whim"), NO_WHIM)
    population = Population.guess(old["form"], np.array(old["mean"])).at(point)._replace(worth=old["worth"])
    return population.to_json() | {"trend": Trend.none(len(population.mean)).to_json()}


def _scales(old: dict[str, float]) -> Scales:
    return Scales(popularity=POPULARITY_HALF_LIVES, history=(old["half_life"],), prior_visits=PRIOR_VISITS)


def _weights(old: dict[str, float]) -> Weights:
    """Format 1 had one tilt, an average over the half-lives near its own."""
    nearness = np.exp(-(np.log(np.array(POPULARITY_HALF_LIVES) / old["popularity_half_life"]) ** 2))
    tilt, guess = np.append(nearness / nearness.sum(), [0, 0]), Weights.guess(_scales(old))
    return Weights(
        history=Part(
            1.0, old["saturation"], np.array([old["views"], old["visits"]]), old["history_tilt"] * tilt
        ),
        topics=Part(old["topics"], 0.0, np.array([1 - old["drift"], old["drift"]]), old["topic_tilt"] * tilt),
        neighbours=guess.neighbours,
        rising=Part(old["recent"], 1.0, np.ones(1), tilt),
        popularity=Part(1.0, 0.0, old["overall"] * np.eye(len(guess.popularity.shares))[0], 0 * tilt),
    )
