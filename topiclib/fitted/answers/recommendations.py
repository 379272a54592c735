"""The states from which some named users get their recommendations."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.formatting import pluralize
from topiclib.engines import Table
from topiclib.fitted.answers import user_names
from topiclib.fitted.answers.user_names import UserNames
from topiclib.fitted.saved import Fitted
from topiclib.inference import states

MAX_WARNINGS = 10  # warnings that name a user. Each searches all users for a near match


def states_of(fitted: Fitted, users: Any, names: UserNames) -> Table:
    """A state for each user, in the order given. An unknown user gets a newcomer's, and a warning."""
    all_states = fitted.table("states")
    all_users = fitted.table("users")
    requested = pa.array(
        names.stored(user_names.as_name_list(users, "user"), all_users), pa.string()
    ).unique()
    schema = states.schema(pa.string(), ())
    rows = all_states.of_users(requested).select(schema.names).cast(schema)
    unknown = requested.filter(pc.invert(pc.is_in(requested, rows["user"].combine_chunks())))
    if len(unknown):
        _warn_of_unknown(unknown.to_pylist(), names, all_users)
        newcomers = states.States.newcomers(unknown, fitted.record.newcomer_mix).to_batch({})
        rows = pa.concat_tables([rows, pa.table(newcomers)])
    rows = rows.take(pc.index_in(requested, rows["user"].combine_chunks()))
    rows = rows.set_column(0, "user", _cast_if_lossless(requested, all_states.schema.field("user").type))
    return Table.of(rows.combine_chunks()).to_engine(all_states.engine)


def _warn_of_unknown(unknown: list[str], names: UserNames, users: Table) -> None:
    for name in unknown[:MAX_WARNINGS]:
        user_names.warn(f"{names.unknown(name, users)}, who gets the population's forecast")
    others = unknown[MAX_WARNINGS:]
    if others:
        user_names.warn(f"the same holds for {pluralize(len(others), 'other user')}")


def _cast_if_lossless(names: pa.Array, user_type: pa.DataType) -> pa.Array:
    """The names in the type of the model's users, unless that would change any of them."""
    with suppress(pa.ArrowInvalid):
        typed = names.cast(user_type)
        if typed.cast(pa.string()).equals(names):
            return typed
    return names
