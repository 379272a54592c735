"""Every setting, with its type and default. docs/settings.md says what each one means."""

from __future__ import annotations

import datetime as dt
import ipaddress
import math
import re
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

Kind = Literal["drift", "hypergraph", "lda", "plsa", "lsi", "topic-score", "spoc"]

MAX_PAGES = 2_000_000
REWRITE_ARROW = " -> "

ASSET_EXTENSIONS = (
    "css js mjs map wasm webmanifest png jpg jpeg gif svg ico webp avif bmp tif tiff cur "
    "woff woff2 ttf otf eot mp3 mp4 m4a ogg wav webm swf"
)
MACHINE_PAGES = (
    r"(?i)/(feed|rss|rss2|atom)(/(rss|rss2|atom|rdf))?/?$|\.(rss|atom)$|/(feed|rss|atom|index)\.xml$",
    r"(?i)/(robots|ads|app-ads|humans)\.txt/?$|sitemap[^/]*\.(xml|xsl|txt)(\.gz)?$|^/\.well-known/",
    r"(?i)/(browserconfig\.xml|crossdomain\.xml|manifest\.json|apple-app-site-association)$",
    r"(?i)/(wp-(admin|json|includes)(/|$)|wp-(login|cron)\.php|xmlrpc\.php)|/wp-content/(plugins|themes)/",
    r"(?i)/(piwik|matomo)\.php$",
)


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _words(value: Any) -> Any:
    if isinstance(value, str):
        return [] if value.lower() == "none" else value.replace(",", " ").split()
    return value or []


def _one_or_more(value: Any) -> Any:
    return [value] * (value.lower() != "none") if isinstance(value, str) else value or []


def _pattern(value: str) -> str:
    try:
        re.compile(value)
    except re.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    bare = re.sub(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]", "x", value)
    if re.search(r"\)(?:[*+]|\{\d*,(?:\d\d+)?\})(?!\+)", bare):
        raise ValueError("a long line could keep a repeated group busy for hours: write (...)*+ or (...)++")
    return value


def _rewrite(value: Any) -> str:
    pattern, arrow, replacement = f"{value} ".partition(REWRITE_ARROW)
    if not (arrow and isinstance(value, str)):
        raise ValueError(f"it must look like ^/item/[0-9]+{REWRITE_ARROW}/item/:id")
    groups = re.compile(_pattern(pattern.strip())).groups
    if any(int(number) > groups for number in re.findall(r"[$\\](\d)", replacement)):
        raise ValueError("it uses a group that its pattern does not have")
    return f"{pattern.strip()}{REWRITE_ARROW}{replacement.strip()}"


def _network(value: str) -> str:
    try:
        return str(ipaddress.ip_network(value, strict=False))
    except ValueError:
        raise ValueError("it must be an address, or a network such as 198.51.100.0/24") from None


def _share(value: Any) -> Any:
    percent = re.fullmatch(r"(\d+\.?\d*) ?%", str(value))
    return float(percent[1]) / 100 if percent else value


def _zone(value: str) -> str:
    zones = {name.lower(): name for name in available_timezones() - {"localtime", "Factory", "ROC"}}
    if value.lower() not in zones:
        raise ValueError("it must be a time zone's name, such as UTC or Europe/Berlin")
    return zones[value.lower()]


def _status(value: str) -> str:
    if not re.fullmatch(r"[1-5](\d\d|xx)", value.lower()):
        raise ValueError("it must be a status such as 304, or a class such as 2xx")
    return value.lower()


def _topics(value: Any) -> int | str:
    text = str(value).strip().lower()
    if not re.fullmatch(r"auto|0*[1-9]\d{0,8}", text):
        raise ValueError("it must be auto, or a whole number of 1 or more")
    return text if text == "auto" else int(text)


def _penalty(value: Any) -> float | str:
    if isinstance(value, float) and 0 <= value < math.inf:  # as a workspace stores it
        return value
    text = str(value).strip().lower()
    if not re.fullmatch(r"auto|(\d{1,9}\.?\d*|\.\d+)(e[+-]?0?\d)?", text):
        raise ValueError("it must be auto, or a number of 0 or more")
    return text if text == "auto" else float(text)


def _first_day(value: Any) -> dt.date:
    text = str(value).strip()
    try:
        return dt.date.fromisoformat(text + {4: "-01-01", 7: "-01"}.get(len(text), ""))
    except ValueError:
        raise ValueError("it must be a day, a month or a year, as in 2025-03-01, 2025-03 or 2025") from None


def _like(pattern: str, example: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.match(pattern, value):
            raise ValueError(f"it must look like {example}")
        return value

    return AfterValidator(check)


_Master = Annotated[
    str, _like(r"local(\[[\d*, ]+\])?$|local-cluster\[|yarn$|\w+://", "local[4] or spark://HOST:7077")
]
_TrackingUri = Annotated[
    str, _like(r"(https?|sqlite|postgresql|mysql|mssql)[:+]|databricks", "https://HOST or sqlite:///FILE")
]
_AnyCase = BeforeValidator(_lower)
_Words = BeforeValidator(_words)
_Patterns = Annotated[tuple[Annotated[str, AfterValidator(_pattern)], ...], BeforeValidator(_one_or_more)]
_Count = Annotated[int, Field(ge=1, lt=2**31)]


class Group(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Columns(Group):
    time: str | None = None
    user: str | None = None
    page: str | None = None
    count: str | None = None
    title: str | None = None
    text: str | None = None
    label: str | None = None
    method: str | None = None
    status: str | None = None
    agent: str | None = None
    forwarded: str | None = None
    host: str | None = None


class Input(Group):
    format: Annotated[Literal["auto", "combined", "common", "csv", "jsonl", "parquet"], _AnyCase] = "auto"
    log_format: Annotated[tuple[str, ...], BeforeValidator(_one_or_more)] = ()
    exclude: Annotated[tuple[Annotated[str, _like(r".*[^./]", "error.log*")], ...], _Words] = ()
    max_rejected: Annotated[float, Field(ge=0, le=1), BeforeValidator(_share)] = 0.05
    columns: Columns = Columns()
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    date_order: Annotated[Literal["auto", "day-first", "month-first"], _AnyCase] = "auto"


class Views(Group):
    methods: Annotated[tuple[Annotated[str, AfterValidator(str.upper)], ...], _Words] = ("GET",)
    statuses: Annotated[tuple[Annotated[str, AfterValidator(_status)], ...], _Words] = ("2xx", "304")
    asset_extensions: Annotated[tuple[str, ...], _Words] = tuple(ASSET_EXTENSIONS.split())
    machine_pages: _Patterns = MACHINE_PAGES


class Robots(Group):
    by_agent: bool = True
    by_behaviour: bool = True
    max_daily_views: _Count = 1000
    extra_agents: _Patterns = ()
    allowed_agents: _Patterns = ()


class Users(Group):
    pseudonymize: Annotated[Literal["addresses", "all", "none"], _AnyCase] = "addresses"
    cookie: Annotated[str, _like(r"[^\s=;]+$", "a cookie's name, such as _ga")] | None = None
    field: str | None = None
    use_name: bool = True
    with_agent: bool = False
    canonical_address: bool = True
    forwarded: Annotated[Literal["private", "always", "never"], _AnyCase] = "private"
    trusted_proxies: Annotated[tuple[Annotated[str, AfterValidator(_network)], ...], _Words] = ()


class Pages(Group):
    include: _Patterns = ()
    exclude: _Patterns = ()
    rewrite: Annotated[
        tuple[Annotated[str, BeforeValidator(_rewrite)], ...], BeforeValidator(_one_or_more)
    ] = ()
    hosts: Annotated[tuple[Annotated[str, _AnyCase, _like(r"[\w.*-]+$", "shop.example")], ...], _Words] = ()
    keep_query: Annotated[tuple[str, ...], _Words] = ()
    keep_host: bool = False
    keep_fragment: bool = False
    decode: bool = True
    collapse_slashes: bool = True
    rules_for_tables: bool = False


def _separator(value: Any) -> Any:
    if not value:
        raise ValueError("it must be none, space, or the text between tokens")
    return _lower(value) if _lower(value) in ("none", "space") else value


class Text(Group):
    stop_words: Annotated[
        Literal[
            "none", "danish", "dutch", "english", "finnish", "french", "german", "hungarian", "italian",
            "norwegian", "portuguese", "russian", "spanish", "swedish", "turkish",
        ],
        _AnyCase,
    ] = "english"  # fmt: skip
    extra_stop_words: Annotated[tuple[str, ...], _Words] = ()
    separator: Annotated[str, BeforeValidator(_separator)] = "none"


class Vocabulary(Group):
    min_users: _Count = 2
    max_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    max_pages: Annotated[int, Field(ge=1, le=MAX_PAGES)] = 100_000


class Model(Group):
    kind: Annotated[Kind, _AnyCase] = "drift"
    form: Annotated[Literal["own-taste", "shared", "bursty"], _AnyCase] = "own-taste"
    window: Annotated[Literal["auto", "day", "week", "month", "year"], _AnyCase] = "auto"
    link: Annotated[Literal["exposure", "paper"], _AnyCase] = "exposure"
    time_penalty: Annotated[float | Literal["auto"], BeforeValidator(_penalty)] = "auto"
    solver: Annotated[Literal["multiplicative", "gradient"], _AnyCase] = "multiplicative"
    topics: Annotated[int | Literal["auto"], BeforeValidator(_topics)] = "auto"
    seed: Annotated[int, Field(ge=0)] = 0
    max_iterations: _Count = 200
    tolerance: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1e-4


class Evaluate(Group):
    cut: Annotated[dt.date, BeforeValidator(_first_day)] | None = None
    days: Annotated[int, Field(ge=1, le=3660)] | None = None
    in_run: bool = True


class Retention(Group):
    days: _Count | None = None


class Spark(Group):
    master: _Master | None = None
    partitions: _Count | None = None
    conf: dict[str, str] = {}


class Mlflow(Group):
    tracking_uri: _TrackingUri | None = None
    experiment: Annotated[str, Field(min_length=1, max_length=250)] = "topiclib"
    register_model: bool = True
    model: Annotated[str, _like(r"[\w.-]{1,250}$", "site-topics")] = "topiclib"
    alias: Annotated[str, _like(r"(?ai)(?!(latest|v\d+)$)[\w-]{1,250}$", "champion")] = "champion"
    user_factors: bool = True
    user_factors_max_mb: Annotated[float, Field(ge=0)] = 100


class Settings(Group):
    input: Input = Input()
    views: Views = Views()
    robots: Robots = Robots()
    users: Users = Users()
    pages: Pages = Pages()
    text: Text = Text()
    vocabulary: Vocabulary = Vocabulary()
    model: Model = Model()
    evaluate: Evaluate = Evaluate()
    engine: Annotated[Literal["auto", "spark", "local"], _AnyCase] = "auto"
    checkpoint_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 120
    retention: Retention = Retention()
    spark: Spark = Spark()
    mlflow: Mlflow = Mlflow()
