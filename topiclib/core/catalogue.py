"""Every table and every column of pages, declared once. docs/tables.md says what the exported ones mean.

Saving, `export`, `publish`, retention, `remove` and `forget` loop over `TABLES`.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

import pyarrow as pa

from topiclib.core import log_fields


class Home(Enum):
    """Where a table's rows lie."""

    DAYS = auto()  # in a folder for each day of the workspace, which is written anew when the day is counted
    VIEW = auto()  # nowhere: they are made of the stored days when they are read
    WORKSPACE = auto()  # in one folder of the workspace
    MODEL = auto()  # in a model's folder
    ANSWER = auto()  # nowhere: the model's answer of the same name computes them


class Access(IntEnum):
    """How public a table is. Each level includes those below it."""

    PRIVATE = auto()
    EXPORTED = auto()
    PUBLISHED = auto()


@dataclass(frozen=True)
class TableSpec:
    """A table's declaration.

    Attributes:
        name: Also the name of its folder.
        home: Where its rows lie.
        schema: Its columns. Of a model's table, those that every kind of model has. A daily table starts
            with `day`. Retention goes by that column in every table of the workspace.
        grain: The columns that tell its rows apart, or none if rows can repeat.
        users: The columns that name users. `forget` drops a row that names one, or takes them out of a list.
        access: Whether `export` gives it, and whether `publish` does too.
        derived_by: The function that makes a daily table of `JudgedRequests`, or a view of a workspace's
            days, as "module:name".
        on_driver: Whether a model's table is an array that the driver needs, and so never goes to Spark.
    """

    name: str
    home: Home
    schema: pa.Schema
    grain: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    access: Access = Access.PRIVATE
    derived_by: str | None = None
    on_driver: bool = False


TABLES: dict[str, TableSpec] = {}
ANSWERS: dict[str, TableSpec] = {}  # apart, since an answer may have the name of a private table


def declare(spec: TableSpec) -> TableSpec:
    if spec.home is Home.DAYS and spec.grain and not set(spec.grain) & set(spec.users):
        raise ValueError(f"{spec.name} is made for some users at a time, so its grain must have a user")
    (ANSWERS if spec.home is Home.ANSWER else TABLES)[spec.name] = spec
    return spec


def tables(*homes: Home, access: Access = Access.PRIVATE) -> list[TableSpec]:
    """The tables in these homes whose access is at least the given one."""
    specs = [*TABLES.values(), *ANSWERS.values()]
    return [spec for spec in specs if spec.home in homes and spec.access >= access]


def published(name: str) -> TableSpec:
    return ANSWERS.get(name) or TABLES[name]


def of_model(name: str) -> TableSpec:
    """A model's table. One that is not declared is private, and has a row for each user."""
    undeclared = TableSpec(name, Home.MODEL, pa.schema({"user": TEXT}), grain=("user",), users=("user",))
    return TABLES.get(name, undeclared)


TEXT = pa.string()
DATE = pa.date32()
INT32 = pa.int32()
INT64 = pa.int64()
FLOAT = pa.float64()


def _columns(data_type: pa.DataType, names: str) -> dict[str, pa.DataType]:
    """Columns of one type, whose names are separated by spaces."""
    return dict.fromkeys(names.split(), data_type)


# The tables of each day.

_DERIVED = "topiclib.ingest.counting.derived"

COUNTS = declare(
    TableSpec(
        "counts",
        Home.DAYS,
        pa.schema({"day": DATE, "user": TEXT, "page": TEXT, "count": INT64}),
        grain=("day", "user", "page"),
        users=("user",),
        access=Access.PUBLISHED,
        derived_by=f"{_DERIVED}:counts",
    )
)
HYPEREDGES = declare(
    TableSpec(
        "hyperedges",
        Home.VIEW,
        pa.schema({"day": DATE, "user": TEXT, "pages": pa.list_(TEXT), "counts": pa.list_(INT64)}),
        grain=("day", "user"),
        users=("user",),
        access=Access.EXPORTED,
        derived_by="topiclib.storage.hyperedges:hyperedges",
    )
)
DOCUMENT_LABELS = declare(
    TableSpec(
        "document_labels",
        Home.DAYS,
        pa.schema({"day": DATE, "user": TEXT, "label": TEXT}),
        grain=("day", "user"),
        users=("user",),
        access=Access.EXPORTED,
        derived_by=f"{_DERIVED}:document_labels",
    )
)
REQUESTS = declare(
    TableSpec(
        "requests",
        Home.DAYS,
        pa.schema(
            dict(  # unlike `|`, it refuses a log field with the name of another column
                day=DATE,
                **_columns(TEXT, "source user address page title label reason verdict"),
                **_columns(INT64, "line time agent target signs most_views lines count views"),
                **_columns(TEXT, "event channel referrer referrer_page campaign opening"),
                **_columns(INT64, "order browser network software"),
                **log_fields.stored_columns(),
            )
        ),
        users=("user", "address"),
        derived_by=f"{_DERIVED}:requests",
    )
)

VISIT_PARTS = declare(
    TableSpec(
        "visit_parts",
        Home.DAYS,
        pa.schema(
            {"day": DATE, "user": TEXT}
            | _columns(INT64, "start end views")
            | _columns(TEXT, "landing_page channel source")
        ),
        grain=("user", "start"),
        users=("user",),
        derived_by=f"{_DERIVED}:visit_parts",
    )
)
VISITS = declare(
    TableSpec(
        "visits",
        Home.VIEW,
        pa.schema(
            {"user": TEXT}
            | _columns(pa.timestamp("s"), "start end")
            | {"views": INT64}
            | _columns(TEXT, "landing_page channel source")
        ),
        grain=("user", "start"),
        users=("user",),
        access=Access.EXPORTED,
        derived_by="topiclib.storage.visits:visits",
    )
)
ADDRESS_DAYS = declare(
    TableSpec(
        "address_days",
        Home.DAYS,
        pa.schema(
            {"day": DATE, "address": TEXT}
            | _columns(INT64, "agent browser network referrer views pace")
            | _columns(pa.bool_(), "loaded_assets is_evident")
        ),
        grain=("day", "address"),
        users=("address",),
        derived_by=f"{_DERIVED}:address_days",
    )
)

# The workspace's other tables.

_COVER = pa.struct({"source": TEXT, "first": INT64, "last": INT64, "spared": pa.list_(DATE)})

SOURCES = declare(
    TableSpec(
        "sources",
        Home.WORKSPACE,
        pa.schema(
            _columns(TEXT, "id file digest head rules counted_in kind container overlap id_prefix")
            | _columns(INT64, "size call precision")
            | _columns(pa.list_(INT64), "stamp span")
            | _columns(pa.list_(DATE), "days removed tombstones barred")
            | _columns(pa.list_(TEXT), "repeats former_prefixes")
            | {"removed_whole": pa.bool_(), "replaces": pa.list_(_COVER)}
        ),
        grain=("id",),
    )
)
INGEST = declare(
    TableSpec(
        "ingest",
        Home.WORKSPACE,
        pa.schema(
            _columns(TEXT, "file outcome reason") | {"lines": INT64} | _columns(TEXT, "source id_prefix")
        ),
        grain=("source", "reason"),
        access=Access.EXPORTED,
    )
)
REJECTS = declare(
    TableSpec(
        "rejects",
        Home.WORKSPACE,
        pa.schema(_columns(TEXT, "file reason line source")),
        access=Access.EXPORTED,
    )
)
TITLES = declare(
    TableSpec(
        "titles", Home.WORKSPACE, pa.schema({"page": TEXT, "title": TEXT, "day": DATE}), grain=("page",)
    )
)
FORGOTTEN = declare(
    TableSpec("forgotten", Home.WORKSPACE, pa.schema({"mark": TEXT, "until": DATE}), grain=("mark",))
)
EVALUATION = declare(
    TableSpec(
        "evaluation",
        Home.WORKSPACE,
        pa.schema(
            {"method": TEXT}
            | _columns(FLOAT, "perplexity recall_at_10 ndcg_at_10 coherence diversity")
            | _columns(FLOAT, "completion_perplexity completion_recall_at_10 accuracy nmi")
            | {"kind": TEXT, "cut": DATE}
            | _columns(INT64, "days topics users views completed_documents labelled_documents")
            | _columns(TEXT, "verdict mode")
            | _columns(FLOAT, "new_recall_at_10 uncovered_share new_user_share audience_hits next_page_mrr")
            | _columns(INT64, "audience_users next_page_steps")
        ),
        grain=("kind", "method"),
        access=Access.EXPORTED,
    )
)

# The columns of `corpus.pages`, beside `page`.


@dataclass(frozen=True)
class PageColumn:
    """Something that is known of each page. A model keeps it in `parameters`.

    Attributes:
        name: Also its name in a user's frame, and in `source`. No matrix of a model may have it.
        type: Text, a number or a list. A vector is a list of floats.
        source: The workspace's table that has it, with a row for each `page`.
        in_counts: Whether a user's frame of counts may have it beside each row.
    """

    name: str
    type: pa.DataType
    source: TableSpec | None = None
    in_counts: bool = True


PAGE_COLUMNS = {
    column.name: column
    for column in [
        PageColumn("title", TEXT, source=TITLES),
        PageColumn("text", TEXT, in_counts=False),  # from a catalogue
        PageColumn("category", TEXT, in_counts=False),
        PageColumn("embedding", pa.list_(pa.int8()), in_counts=False),  # of all its text
    ]
}

# A model's tables that users read.

TOPICS = declare(
    TableSpec(
        "topics",
        Home.MODEL,
        pa.schema({"topic": INT32, "page": TEXT}),
        grain=("window", "topic", "page"),  # only topics that move have a window
        access=Access.PUBLISHED,
    )
)
LABELS = declare(
    TableSpec(
        "labels",
        Home.MODEL,
        pa.schema(
            {"topic": INT32, "label": TEXT, "share": FLOAT, "name": TEXT, "theme": TEXT}
            | {"navigation": pa.bool_(), "stability": FLOAT}
        ),
        grain=("topic",),
        access=Access.PUBLISHED,
    )
)
TRENDS = declare(
    TableSpec(
        "trends",
        Home.MODEL,
        pa.schema({"day": DATE, "topic": INT32, "share": FLOAT, "views": FLOAT}),
        grain=("day", "topic"),
        access=Access.PUBLISHED,
    )
)
CHANGES = declare(
    TableSpec(
        "changes",
        Home.MODEL,
        pa.schema(
            {"window": DATE, "topic": INT32, "direction": TEXT, "rank": INT32, "page": TEXT}
            | {"previous_window": DATE}
            | _columns(FLOAT, "previous_probability probability previous_views views")
        ),
        grain=("window", "topic", "direction", "rank"),
        access=Access.PUBLISHED,
    )
)
EFFECTS = declare(
    TableSpec(
        "effects",
        Home.MODEL,
        pa.schema({"topic": INT32} | _columns(FLOAT, "effect low high")),
        grain=("topic",),
        access=Access.PUBLISHED,
    )
)
UPDATES = declare(
    TableSpec(
        "updates",
        Home.MODEL,
        pa.schema(
            {"day": DATE}
            | _columns(INT64, "views counted_views new_users new_pages")
            | _columns(FLOAT, "perplexity popularity_perplexity unknown_share unfitted_share")
            | {"refit_due": pa.bool_(), "refit_reason": TEXT, "surge_share": FLOAT, "weights_gain": FLOAT}
        ),
        grain=("day",),
        access=Access.PUBLISHED,
    )
)
MIXES = declare(
    TableSpec(
        "mixes",
        Home.MODEL,
        pa.schema({"day": DATE, "user": TEXT, "topic": INT32}),
        grain=("day", "user", "topic"),
        users=("user",),
        access=Access.PUBLISHED,
    )
)
USERS = declare(
    TableSpec(
        "users",
        Home.MODEL,
        pa.schema({"user": TEXT, "active_days": INT32}),
        grain=("user",),
        users=("user",),
        access=Access.PUBLISHED,
    )
)

# A model's tables that forecasts and updates need.

STATES = declare(
    TableSpec(
        "states",
        Home.MODEL,
        pa.schema({"user": TEXT, "active_days": INT32, "last_day": DATE, "page_ids": pa.list_(INT32)}),
        grain=("user",),
        users=("user",),
    )
)
NEIGHBOURHOODS = declare(
    TableSpec(
        "neighbourhoods",
        Home.MODEL,
        pa.schema({"user": TEXT, "mix": pa.list_(FLOAT), "linked": pa.list_(TEXT)}),
        grain=("user",),
        users=("user", "linked"),
    )
)
PARAMETERS = declare(
    TableSpec(
        "parameters", Home.MODEL, pa.schema({"page": TEXT, "title": TEXT}), grain=("page",), on_driver=True
    )
)
PAGES = declare(
    TableSpec(
        "pages",
        Home.MODEL,
        pa.schema({"page": TEXT, "views": FLOAT, "visits": FLOAT}),
        grain=("page",),
        on_driver=True,
    )
)
NEIGHBOURS = declare(
    TableSpec(
        "neighbours",
        Home.MODEL,
        pa.schema({"page_id": INT32, "other_id": INT32, "together": pa.float32()}),
        grain=("page_id", "other_id"),
        on_driver=True,
    )
)
WEIGHTS = declare(
    TableSpec("weights", Home.MODEL, pa.schema({"horizon": INT64}), grain=("horizon",), on_driver=True)
)
WAITING = declare(
    TableSpec(
        "waiting",
        Home.MODEL,
        pa.schema({"page": TEXT, "mark": INT32}),
        grain=("page", "mark"),
        on_driver=True,
    )
)
FADING = declare(TableSpec("fading", Home.MODEL, pa.schema({"weights": pa.list_(FLOAT)}), on_driver=True))
FITTED_VISITS = declare(
    TableSpec("fitted_visits", Home.MODEL, pa.schema(_columns(FLOAT, "visits recent")), on_driver=True)
)
TRANSITIONS = declare(
    TableSpec(
        "transitions",
        Home.MODEL,
        pa.schema(
            _columns(INT32, "previous_id page_id next_id") | _columns(pa.float32(), "steps recent later")
        ),
        grain=("previous_id", "page_id", "next_id"),
        on_driver=True,
    )
)
GATES = declare(TableSpec("gates", Home.MODEL, pa.schema({"weights": pa.list_(FLOAT)}), on_driver=True))

# What a model has learned from. A saved model has a copy, and a workspace's reads the daily tables.
EVENTS = declare(
    TableSpec(
        "events",
        Home.MODEL,
        pa.schema(
            {"day": DATE, "user": TEXT, "page": TEXT}
            | _columns(INT64, "views time order")
            | _columns(TEXT, "event channel source")
        ),
        users=("user",),
    )
)

# The answers that are published.

PROFILES = declare(
    TableSpec(
        "profiles",
        Home.ANSWER,
        pa.schema({"user": TEXT}),
        grain=("user",),
        users=("user",),
        access=Access.PUBLISHED,
    )
)
MOVES = declare(
    TableSpec(
        "moves",
        Home.ANSWER,
        pa.schema({"user": TEXT}),
        grain=("user",),
        users=("user",),
        access=Access.PUBLISHED,
    )
)
SOURCES_OF_TOPICS = declare(
    TableSpec(
        "sources",
        Home.ANSWER,
        pa.schema(
            {"channel": TEXT, "source": TEXT, "topic": INT32, "visits": INT64} | _columns(FLOAT, "share lift")
        ),
        grain=("channel", "source", "topic"),
        access=Access.PUBLISHED,
    )
)
CHANNEL_TRENDS = declare(
    TableSpec(
        "channel_trends",
        Home.ANSWER,
        pa.schema({"day": DATE, "channel": TEXT, "topic": INT32, "visits": INT64, "share": FLOAT}),
        grain=("day", "channel", "topic"),
        access=Access.PUBLISHED,
    )
)
GOALS = declare(
    TableSpec(
        "goals",
        Home.ANSWER,
        pa.schema(
            {"goal": TEXT, "topic": INT32}
            | _columns(INT64, "visits converted")
            | _columns(FLOAT, "rate low high")
        ),
        grain=("goal", "topic"),
        access=Access.PUBLISHED,
    )
)
