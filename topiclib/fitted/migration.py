"""Reads a model of format 1 as a current one. Its files stay as they are. Formats 2 and 3 store the same.

It gives the same tables and forecasts as it did. It has no whims, no trend and no neighbours, and a repeat is
worth a whole view. Updates add neighbours and a trend for their days, and the next fit learns the rest.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from topiclib.core.catalogue import NEIGHBOURS
from topiclib.corpus.bounds import LEAST_VIEWS, Bounds
from topiclib.engines import Lazy, Table, made
from topiclib.engines.local_tables import LocalTable
from topiclib.files.folder import Folder
from topiclib.fitted.tables import BARRED, DAY_COLUMNS, by_page, matrices
from topiclib.fitted.tables import waiting as waiting_table
from topiclib.inference import fading
from topiclib.inference.forecast.popularity import Scales
from topiclib.inference.forecast.weights import HORIZONS, LearnedWeights, Part, Weights, learned_table
from topiclib.inference.states import as_lists, as_matrix

if TYPE_CHECKING:
    from topiclib.fitted.saved import Record

POPULARITY_HALF_LIVES = (1, 3, 9, 27, 81)
PRIOR_VISITS = 2
HEAVY = 30  # times the average stands for a heavy user, since format 1 kept no bounds
USUAL_PAGES = 4  # on a user's day, which format 1 did not keep
NO_WHIM = -9.0

_VARIANCES = ("first", "taste", "correlation", "direction", "whim")


def record(old: dict[str, Any], tables: Folder) -> dict[str, Any]:
    if old["format_version"] > 1:
        return old
    new = old | {"origin": old["origin"] | {"bounds": _bounds(old)}}
    if old["kind"] == "drift":
        new["learned"] = _drift(old["learned"])
    if "weights" in old["tables"]:
        (weights,) = LocalTable.stored(tables / "weights").arrow().to_pylist()
        new |= {
            "scales": _scales(weights),
            "tables": [*old["tables"], "neighbours", "fading", "fitted_visits"],
            "from_format_1": True,
        }
    return new


def hindsight_until(record: Record) -> dt.date | None:
    """Format 1 kept only smoothed mixes of the drift model's fit."""
    return record.origin.last_day if record.from_format_1 and record.kind == "drift" else None


def tables(record: Record, old: dict[str, Table | Lazy]) -> dict[str, Table | Lazy]:
    """All tables but `mixes`. The record has the `format_version` in which they are stored."""
    if record.format_version > 1 or "weights" not in old:
        return old
    learned = record.learned

    def weights() -> Table:
        (row,) = made(old["weights"]).arrow().to_pylist()
        return Table.of(learned_table([LearnedWeights(_weights(row), np.zeros((1, 1)))] * len(HORIZONS)))

    def updates() -> Table:
        rows = (table := made(old["updates"])).arrow()
        rows = rows.add_column(rows.schema.get_field_index("views") + 1, "counted_views", rows["views"])
        return table.from_arrow(rows.append_column("surge_share", pa.nulls(len(rows), pa.float64())))

    def fitted_visits() -> Table:
        visits = made(old["pages"]).select(["visits"]).arrow()
        return Table.of(visits.append_column("recent", [np.zeros(len(visits))]))

    def waiting() -> Table:
        """Format 1 counted user-days, which may all have been one user's. So only the barred pages stay."""
        rows = made(old["waiting"]).arrow()
        barred = rows["page"].filter(np.array(rows["visits"]) < 0).combine_chunks()
        return Table.of(waiting_table(barred, BARRED))

    no_neighbours = Table.of(NEIGHBOURS.schema.empty_table())
    changed = {"weights": Lazy(weights), "updates": Lazy(updates), "waiting": Lazy(waiting)}
    changed |= {
        "fitted_visits": Lazy(fitted_visits),
        "fading": Lazy(lambda: Table.of(fading.table(fading.USUAL_WEIGHTS))),
    }
    if "led" in learned:
        changed["parameters"] = Lazy(lambda: _with_views(made(old["parameters"]).arrow(), learned))
    return old | changed | {"neighbours": no_neighbours}


def mixes(record: Record, folders: Sequence[Folder], read: Callable[..., Table]) -> Table:
    """The mixes that `read` finds in the folders. After updates of an old model, their columns differ."""
    if not record.from_format_1:
        return read(*folders)
    *earlier, last = (_part_of_mixes(read(folder)) for folder in folders)
    return last.concat(earlier) if earlier else last


def _part_of_mixes(stored: Table) -> Table:
    """A day's weight stands for what was observed on it. What had been expected is not known."""
    if "observed" in stored.schema.names:
        return stored
    schema = pa.schema([*stored.schema, *pa.schema(DAY_COLUMNS)])
    return stored.map(partial(_with_day_columns, schema=schema), schema)


def states(stored: Table) -> Table:
    """A user's taste stands for their earlier days, on the scale that never fades."""
    if "faded" in stored.schema.names:
        return stored
    return stored.map(_with_faded, stored.schema.append(pa.field("faded", pa.list_(pa.float32()))))


def _with_day_columns(batch: pa.RecordBatch, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    added = [
        pa.nulls(len(batch), pa.float32()),
        batch["weight"].cast(pa.float32()),
        np.full(len(batch), USUAL_PAGES),
    ]
    yield pa.record_batch([*batch.columns, *added], schema=schema)


def _with_faded(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    if len(batch):
        tastes = as_matrix(batch["taste"], len(batch["taste"][0])) * np.array(batch["active_days"])[:, None]
        sums = tastes[:, None] * (USUAL_PAGES * np.isinf(fading.HALF_LIVES))[:, None]
        yield batch.append_column("faded", as_lists(sums.astype(np.float32)))


def _with_views(parameters: pa.Table, learned: dict[str, Any]) -> Table:
    """A hypergraph model kept the documents that each topic led, and no views. They follow from its P."""
    p = matrices(parameters)["occurrence"]
    documents = learned["documents"]
    repeats = 1 / documents["first_share"]
    views = p / p.sum(axis=0) * np.ravel(learned["led"]) * documents["mean_size"] * repeats
    added = by_page(parameters["page"], {"views": views, "dispersion": np.full((len(p), 1), repeats)})
    for name in ("views", "dispersion"):
        parameters = parameters.append_column(name, added[name])
    return Table.of(parameters)


def _bounds(old: dict[str, Any]) -> Bounds:
    size = old["corpus"]
    first, last = (dt.date.fromisoformat(day) for day in (old["first_day"], old["origin"]["last_day"]))
    page, day = (max(HEAVY * size["views"] / size[name], LEAST_VIEWS) for name in ("non_zeros", "documents"))
    days = (last - first).days + 1
    return Bounds(page_in_day=page, day=day, page=page * days, total=day * days)


def _drift(old: dict[str, Any]) -> dict[str, Any]:
    variances = old["coordinates"][:4]
    prior = old["coordinates"][4:]
    n_topics = len(old["mean"])
    prior_names = ("log_a", "log_b") if old["form"] == "bursty" else ("centre", "log_width")
    flat = {"level": 0.0, "swing": 0.01, "lifetime": 5.0, "doubt": 0.0}
    return {
        **{name: old[name] for name in ("form", "mean", "worth")},
        "log_variances": dict(zip(_VARIANCES, [*variances, NO_WHIM], strict=True)),
        "mobility_prior": dict(zip(prior_names, prior, strict=True)),
        "repeat_worth": 1.0,
        "whim": 0.0,
        "trend": {"days": [], "log_factors": [], "freedom": 0.0}
        | {name: [one] * n_topics for name, one in flat.items()},
    }


def _scales(old: dict[str, float]) -> Scales:
    return Scales(popularity=POPULARITY_HALF_LIVES, history=(old["half_life"],), prior_visits=PRIOR_VISITS)


def _weights(old: dict[str, float]) -> Weights:
    """Format 1 had one tilt, an average over the half-lives near its own."""
    nearness = np.exp(-(np.log(np.array(POPULARITY_HALF_LIVES) / old["popularity_half_life"]) ** 2))
    tilt = np.append(nearness / nearness.sum(), [0, 0])
    guess = Weights.guess(_scales(old))
    return Weights(
        history=Part(
            1.0, old["saturation"], np.array([old["views"], old["visits"]]), old["history_tilt"] * tilt
        ),
        topics=Part(old["topics"], 0.0, np.array([1 - old["drift"], old["drift"]]), old["topic_tilt"] * tilt),
        neighbours=guess.neighbours,
        rising=Part(old["recent"], 1.0, np.ones(1), tilt),
        popularity=Part(1.0, 0.0, old["overall"] * np.eye(len(guess.popularity.shares))[0], 0 * tilt),
    )
