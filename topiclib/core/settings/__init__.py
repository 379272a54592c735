"""Every setting, with its type, default and meaning. `make docs` writes docs/settings.md from them."""

import datetime as dt
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from topiclib.core.kinds import ESTIMATORS
from topiclib.core.settings.conditions import as_conditions, as_values
from topiclib.core.settings.values import (
    AnyCase,
    Count,
    Master,
    Patterns,
    TrackingUri,
    Words,
    as_first_day,
    as_network,
    as_one_or_more,
    as_penalty,
    as_rewrite,
    as_separator,
    as_share,
    as_status,
    as_topics,
    as_zone,
    like,
)
from topiclib.core.settings.windows import auto_or_window

MAX_PAGES = 2_000_000

ASSET_EXTENSIONS = (
    "css js mjs map wasm webmanifest png jpg jpeg gif svg ico webp avif bmp tif tiff cur "
    "woff woff2 ttf otf eot mp3 mp4 m4a ogg wav webm swf "
    "m3u8 mpd m4s m4v m4f fmp4 cmfv cmfa cmft ismv isma f4m f4f aac vtt"
)
MACHINE_PAGES = (
    r"(?i)/(feed|rss|rss2|atom)(/(rss|rss2|atom|rdf))?/?$|\.(rss|atom)$|/(feed|rss|atom|index)\.xml$",
    r"(?i)/(robots|ads|app-ads|humans)\.txt/?$|sitemap[^/]*\.(xml|xsl|txt)(\.gz)?$|^/\.well-known/",
    r"(?i)/(browserconfig\.xml|crossdomain\.xml|manifest\.json|apple-app-site-association)$",
    r"(?i)/(wp-(admin|json|includes)(/|$)|wp-(login|cron)\.php|xmlrpc\.php)|/wp-content/(plugins|themes)/",
    r"(?i)/(piwik|matomo)\.php$|^/administrator(/|$)|^/js/admin_menu/|/th1s_1s_a_4o4\b",
    r"^/(_next|_nuxt|_astro|_ipx|_image|_vercel|_app/immutable|\.netlify|cdn-cgi|_blazor|livewire|socket\.io)(/|$)",
    r"/(page-data|app-data|_payload|__data)\.json$|^/page-data/|^/rails/active_storage/|(?i:/(Web|Script)Resource\.axd)$",
    r"/(load|theme/(image|styles|yui_combo|font|javascript)|lib/(javascript|requirejs|ajax/[\w-]+))\.php(/|$)",
    r"(?i)/(version|build-?info|ngsw|(asset|build|mix|vite|precache)-manifest|importmap|(Asset|Font)Manifest(\.bin)?)\.json$",
    r"(?i)/(locales?|i18n|l10n|langs?|translations?)/.*\.(json|ftl|po|mo|properties|ya?ml)$|^/(assets|static)/.*\.json$",
    r"(?i)/(search([-_.]?(index|data|doc))?|lunr([-_]index)?)([-_.][\da-f]+)?\.json$|/_?pagefind/|/search\.xml$",
    r"(?i)/(opensearch[\w-]*|osd|wlwmanifest|rsd|clientaccesspolicy)\.xml$|/opensearch_desc\.php$|\.osdx$",
    r"^/(_app|_framework|_server-islands|_actions|@vite|__nextjs[\w-]*|__webpack_hmr|sockjs-node|signalr)(/|$)",
    r"(?i)/(q-data|q-manifest|hashmap)\.json$|^/__manifest$|\.(rsc|hot-update\.json)$|\.isml?/(manifest|qualitylevels)",
)


class Group(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Columns(Group):
    time: str | None = None
    """The column or JSON key of the time, where it has no usual name."""
    user: str | None = None
    """The column or JSON key of the user, where it has no usual name."""
    page: str | None = None
    """The column or JSON key of the page, where it has no usual name."""
    count: str | None = None
    """The column or JSON key of the count, where it has no usual name."""
    title: str | None = None
    """The column or JSON key of the title, where it has no usual name."""
    text: str | None = None
    """Makes a table [dated text](inputs.md#dated-text). By default `text`, if there is no page column."""
    label: str | None = None
    """A column of known classes, stored in `document_labels`."""
    event: str | None = None
    """The column or JSON key of the [kind of event](inputs.md#events), where it has no usual name."""
    referrer: str | None = None
    """The column or JSON key of the referrer, where it has no usual name."""
    method: str | None = None
    """The column or JSON key of the method. Naming it for a table applies the logs' rule for it."""
    status: str | None = None
    """The column or JSON key of the status. Naming it for a table applies the logs' rule for it."""
    agent: str | None = None
    """The column or JSON key of the agent. Naming it for a table applies the logs' rule for it."""
    forwarded: str | None = None
    """The column or JSON key of the forwarded client."""
    host: str | None = None
    """The column or JSON key of the host. Naming it for a table applies the logs' rule for it."""


class Input(Group):
    format: Annotated[Literal["auto", "combined", "common", "csv", "jsonl", "parquet"], AnyCase] = "auto"
    """The format of every file. `auto` recognises each by itself."""
    log_format: Annotated[tuple[str, ...], BeforeValidator(as_one_or_more)] = ()
    """One or more [layouts of your own](inputs/logs.md#your-own-layout), as Apache or nginx spells them."""
    exclude: Annotated[tuple[Annotated[str, like(r".*[^./]", "error.log*")], ...], Words] = ()
    """Files to leave out, such as `*.zip,old/`."""
    max_rejected: Annotated[float, Field(ge=0, le=1), BeforeValidator(as_share)] = 0.05
    """The share of a file's lines that may be rejected, also written as `5%`."""
    columns: Columns = Columns()
    timezone: Annotated[str, AfterValidator(as_zone)] = "UTC"
    """Where days are cut, such as `Europe/Berlin`. Never the machine's zone."""
    date_order: Annotated[Literal["auto", "day-first", "month-first", "year-first"], AnyCase] = "auto"
    """How to read dates such as 01/02/2025 and 14/03/25."""
    where: Annotated[
        dict[str, Annotated[tuple[str, ...], BeforeValidator(as_values)]], BeforeValidator(as_conditions)
    ] = {}
    """Keeps only the rows with one of these values in a column, as in `--set input.where.event=view,open`, or
    those that pass a [comparison](inputs/event-tables.md#choosing-rows), as in
    `--set 'input.where=Quantity>0'`."""
    overlap: Annotated[Literal["auto", "add", "replace", "merge"], AnyCase] = "auto"
    """What becomes of [rows that other files have too](inputs/overlaps.md#files-that-overlap)."""


class Views(Group):
    methods: Annotated[tuple[Annotated[str, AfterValidator(str.upper)], ...], Words] = ("GET",)
    """The methods of a view."""
    statuses: Annotated[tuple[Annotated[str, AfterValidator(as_status)], ...], Words] = ("2xx", "304")
    """The statuses of a view, or classes of them."""
    asset_extensions: Annotated[tuple[str, ...], Words] = tuple(ASSET_EXTENSIONS.split())
    """Endings of files that are not pages. By default styles, scripts, images, fonts, sound and video; a PDF
    is a page. With `m3u8` go the `.ts` files that are named like a stream's segments."""
    machine_pages: Patterns = MACHINE_PAGES
    """Patterns for paths that are not views. By default feeds, sitemaps and the like."""


class Robots(Group):
    by_agent: bool = True
    """Use the maintained list and the general signs."""
    by_behaviour: bool = True
    """Judge addresses by [what they do](inputs/robots.md): probes, volume, missing assets and more."""
    max_daily_views: Count = 1000
    """More from one address in a day are a robot's."""
    extra_agents: Patterns = ()
    """Patterns for more robots."""
    allowed_agents: Patterns = ()
    """Patterns for agents that are never robots."""
    allowed_networks: Annotated[tuple[Annotated[str, AfterValidator(as_network)], ...], Words] = ()
    """Addresses or networks, such as `198.51.100.0/24`, that are not judged by what they do."""
    allowed_referrers: Annotated[tuple[Annotated[str, AnyCase], ...], Words] = ()
    """Hosts, such as `news.example`, whose visitors are not judged by what they do."""


class Users(Group):
    pseudonymize: Annotated[Literal["personal", "addresses", "all", "none"], AnyCase] = "personal"
    """Which users are [stored as a keyed hash](operations/privacy.md#pseudonyms). A workspace keeps its first
    choice."""
    cookie: Annotated[str, like(r"[^\s=;]+$", "a cookie's name, such as _ga")] | None = None
    """A cookie that names the user."""
    field: str | None = None
    """A logged field that [names the user](inputs/users.md)."""
    use_name: bool = True
    """An authenticated name wins over the address."""
    with_agent: bool = False
    """A user is an address and an agent."""
    canonical_address: bool = True
    """Give each address one spelling, without its port."""
    forwarded: Annotated[Literal["private", "always", "never"], AnyCase] = "private"
    """Whose forwarded field is believed: `private` means that of private peers and the large CDNs."""
    trusted_proxies: Annotated[tuple[Annotated[str, AfterValidator(as_network)], ...], Words] = ()
    """Addresses or networks, such as `198.51.100.0/24`, whose forwarded field is believed too."""


class Pages(Group):
    include: Patterns = ()
    """Patterns for the paths to keep, if not all."""
    exclude: Patterns = ()
    """Patterns for the paths to drop."""
    rewrite: Annotated[
        tuple[Annotated[str, BeforeValidator(as_rewrite)], ...], BeforeValidator(as_one_or_more)
    ] = ()
    r"""[Rules](inputs/pages.md#choosing-pages) such as `^/item/\d+ -> /item/:id`, in a list or a YAML
    mapping."""
    hosts: Annotated[tuple[Annotated[str, AnyCase, like(r"[\w.*-]+$", "shop.example")], ...], Words] = ()
    """The hosts to keep, if not all. `*` stands for any text."""
    content_query: bool = True
    """Keep the parameters that [name content](inputs/pages.md#pages-in-the-query) in the usual systems. A
    workspace remembers it."""
    keep_query: Annotated[tuple[str, ...], Words] = ()
    """More query parameters that are part of a page's name."""
    keep_host: bool = False
    """Put the target's host, or the line's virtual host, before the path."""
    keep_fragment: bool = False
    """Keep all that follows a `#`. An app's route, after `#/` or `#!/`, is kept in any case."""
    decode: bool = True
    """Turn escapes such as `%20` into their characters."""
    collapse_slashes: bool = True
    """Make one slash of several."""
    mask_emails: bool = True
    """Put `:email` for a mail address in a page's name or title."""
    drop_one_time_links: bool = True
    """Do not count [links that reset a password](inputs/pages.md#private-pages), unsubscribe and the like,
    and mask a code that may be such a link's token."""
    rules_for_tables: bool = False
    """Apply the path, asset and machine-page rules to tables too."""
    catalogue: str | None = None
    """A [table](inputs/side-tables.md#a-catalogue-of-pages) of page and any of title, text and category."""
    encoder: Annotated[str, Field(min_length=1)] = "auto"
    """How a fit [reads pages](methods/topics.md#reading-the-pages): an embedding model's name on the Hugging
    Face hub, its folder, `words` for the pages' own words alone, or `none`. `auto` goes by their language."""


class Text(Group):
    stop_words: Annotated[
        Literal[
            "none", "danish", "dutch", "english", "finnish", "french", "german", "hungarian", "italian",
            "norwegian", "portuguese", "russian", "spanish", "swedish", "turkish",
        ],
        AnyCase,
    ] = "english"  # fmt: skip
    """The language whose commonest words are dropped."""
    extra_stop_words: Annotated[tuple[str, ...], Words] = ()
    """More words to drop, from your own tokens too."""
    phrases: bool = True
    """Count [pairs of words](inputs/text.md#phrases) that belong together, such as `interest rates`, as
    one."""
    separator: Annotated[str, BeforeValidator(as_separator)] = "none"
    """What stands between your own tokens: `space` for any white space, or a text such as `;`."""


class VocabularySettings(Group):
    min_users: Count = 2
    """Pages that fewer users saw are left out of the model. They stay in `counts`.
    [Text](inputs/text.md#pruning) has other defaults for this and the next."""
    max_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Pages that a larger share of the users saw are left out of the model."""
    exclude: Annotated[tuple[str, ...], Words] = ()
    """Pages or words to leave out of the model, by their exact names. They stay in `counts`."""
    max_pages: Annotated[int, Field(ge=1, le=MAX_PAGES)] = 100_000
    """The model keeps only so many of the most viewed pages. The limit is 2 million."""


class Model(Group):
    kind: Annotated[Literal["auto", *ESTIMATORS], AnyCase] = "auto"  # type: ignore[valid-type]
    """See [models](models.md), which says what `auto` chooses. It is usually `drift`."""
    outcomes: str | None = None
    """For `supervised`: a [table](inputs/side-tables.md#outcomes-and-links) of user, outcome and perhaps
    day."""
    outcome_column: str | None = None
    """Its column of outcomes, where that has another name."""
    links: str | None = None
    """For `relational`: a [table](inputs/side-tables.md#outcomes-and-links) of source and target."""
    form: Annotated[Literal["own-taste", "shared", "bursty"], AnyCase] = "own-taste"
    """How the [drift model](methods/drift.md)'s users move."""
    window: Annotated[str, BeforeValidator(auto_or_window)] = "auto"
    """The [span](methods/moving-topics.md#windows) in which moving topics hold still: `day`, `week`, `month`,
    `quarter`, `year`, `decade`, or one such as `3 days` or `20 years`."""
    link: Annotated[Literal["exposure", "paper"], AnyCase] = "exposure"
    """How the hypergraph model turns a mix into the chance that a page occurs."""
    time_penalty: Annotated[float | Literal["auto"], BeforeValidator(as_penalty)] = "auto"
    """Ties the hypergraph model's windows together. `auto` chooses on held-out documents; 0 unties them."""
    solver: Annotated[Literal["multiplicative", "gradient"], AnyCase] = "multiplicative"
    """How the hypergraph model descends to its optimum."""
    topics: Annotated[int | Literal["auto"], BeforeValidator(as_topics)] = "auto"
    """`auto` chooses up to 200. A number is at most 1,000, and at most the number of pages and of
    user-days. Topics × pages is limited to 250 million for LDA and drift, and otherwise to 100 million."""
    seed: Annotated[int, Field(ge=0)] = 0
    """The same data and seed give the same model."""
    max_iterations: Count = 200
    """A fit that stops here says so."""
    tolerance: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1e-4
    """A fit has converged when its log probability per view moves by less than tolerance × (1 + 100 r) in an
    iteration. r is the topics' free parameters per view, from 0 to 1, so on sparse data the threshold is up
    to 101 times wider. The classical baselines take r = 0."""


Mode = Literal["rolling", "fixed"]


class Evaluate(Group):
    cut: Annotated[dt.date, BeforeValidator(as_first_day)] | None = None
    """The first day to score, as YYYY-MM-DD; a month or a year stands for its first day. By default,
    `evaluate.days` before the end."""
    days: Annotated[int, Field(ge=1, le=3660)] | None = None
    """How many days to score. By default 14, but no more than the last quarter."""
    mode: Mode = "rolling"
    """`rolling` forecasts a day, learns it and goes on, as nightly updates do. `fixed` forecasts all the days
    from the cut."""
    in_run: bool = True
    """False leaves evaluation out of `run`, which saves two fits."""


class Goals(Group):
    pages: Patterns = ()
    """Patterns for the pages that count as a [goal](methods/answers.md#sources-and-goals), such as
    `^/thank-you`. Each is a goal of its own. A workspace remembers this and the next."""
    events: Annotated[tuple[str, ...], BeforeValidator(as_one_or_more)] = ()
    """The events that count as a goal, such as `purchase`."""


class Retention(Group):
    days: Count | None = None
    """How many of the newest days [to keep](operations/privacy.md#retention), if not all."""


class Spark(Group):
    master: Master | None = None
    """By default `local[*]`. Ignored under [spark-submit](operations/clusters.md)."""
    remote: Annotated[str, like("sc://", "sc://HOST:15002")] | None = None
    """A [Spark Connect](operations/clusters.md#spark-connect) server to use. By default `SPARK_REMOTE`."""
    partitions: Count | None = None
    """Blocks of the corpus on Spark. By default a multiple of the cores, of up to 2 million rows each."""
    conf: dict[str, str] = {}
    """Any Spark property, as in `--set spark.conf.spark.driver.memory=8g`. A local driver has 1 GB and
    no UI by default. Ignored under spark-submit."""


class Mlflow(Group):
    tracking_uri: TrackingUri | None = None
    """By default `MLFLOW_TRACKING_URI`, or else SQLite in the workspace."""
    experiment: Annotated[str, Field(min_length=1, max_length=250)] = "topiclib"
    """The experiment for all runs. It is made if need be. On Databricks it lies in your home folder, unless
    it starts with a slash."""
    artifact_location: str | None = None
    """Where a new experiment [keeps its files](operations/mlflow.md#where-runs-go), such as
    `s3://bucket/mlflow`."""
    register_model: bool = True
    """Put each model's forecast in the [registry](operations/mlflow.md#the-registry)."""
    model: Annotated[str, like(r"[\w.-]{1,250}$", "site-topics")] = "topiclib"
    """The model's name in the registry. On Databricks it is `CATALOG.SCHEMA.NAME`."""
    alias: Annotated[str, like(r"(?ai)(?!(latest|v\d+)$)[\w-]{1,250}$", "champion")] = "champion"
    """The alias that the best version has."""
    user_factors: bool = True
    """False keeps everything about single users out of MLflow."""
    user_factors_max_mb: Annotated[float, Field(ge=0)] = 100
    """The [limit](operations/mlflow.md#per-user-factors) on the per-user factors of a run."""


class Settings(Group):
    input: Input = Input()
    views: Views = Views()
    robots: Robots = Robots()
    users: Users = Users()
    pages: Pages = Pages()
    text: Text = Text()
    vocabulary: VocabularySettings = VocabularySettings()
    model: Model = Model()
    goals: Goals = Goals()
    evaluate: Evaluate = Evaluate()
    engine: Annotated[Literal["auto", "spark", "local"], AnyCase] = "auto"
    """`local` is in process. `auto` is `local` up to 5 million rows of `counts`, and for an ingest up to
    20 GB of new files. An ingest is on Spark under `spark-submit`, with `spark.master` or
    `spark.remote`, or with a URI of Hadoop's."""
    checkpoint_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 120
    """The least time between a fit's checkpoints."""
    retention: Retention = Retention()
    spark: Spark = Spark()
    mlflow: Mlflow = Mlflow()
