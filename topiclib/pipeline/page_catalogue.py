"""Reads the file that `pages.catalogue` names, and gives its pages the names that they have in a corpus."""

from collections.abc import Sequence
from itertools import islice
from urllib.parse import unquote

import pyarrow as pa

from topiclib.core.errors import InputError
from topiclib.core.settings import MAX_PAGES
from topiclib.core.spellings import caseless_key, normal_url, page_key, plain_id, without_tracking
from topiclib.corpus import catalogues
from topiclib.ingest.formats.table_roles import USUAL_IN_EVENTS
from topiclib.ingest.user_tables import UserFile
from topiclib.pipeline import user_tables
from topiclib.pipeline.context import Context

MAX_ROWS = 2 * MAX_PAGES  # a page may have several

_USUAL_NAMES = {
    "title": ["title", *USUAL_IN_EVENTS["title"].split(), "name"],
    "text": ["text", "description", "summary", "body", "content"],
    "category": ["category", "categories", "section"],
}


def read(context: Context, path: str) -> tuple[pa.Table, str]:
    """The catalogue, and its file's digest."""
    file = user_tables.find(context, path)
    options = context.settings.input
    page_columns = ["page", *filter(None, [options.columns.page]), *USUAL_IN_EVENTS["page"].split(), "id"]
    rows = UserFile(file, {"page": page_columns}, _USUAL_NAMES, options).rows()
    table = pa.Table.from_pylist(list(islice(rows, MAX_ROWS + 1)), catalogues.COLUMNS.schema)
    if len(table) > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows, which is a catalogue's limit")
    return catalogues.tidy(table), file.digest


def named_as(catalogue: pa.Table, pages: Sequence[str]) -> pa.Table:
    """Renames each page that is a spelling of one of these, or its full URL where they are paths."""
    known = set(pages)
    by_key = {page_key(page): page for page in reversed(pages)}
    by_caseless_key = {caseless_key(page): page for page in reversed(pages)}
    are_paths = 2 * sum(page.startswith("/") for page in pages) > len(pages)

    def rename(name: str) -> str:
        if name in known:
            return name
        url = normal_url(name)
        if not url:
            return plain_id(name) if plain_id(name) in known else by_key.get(page_key(name), name)
        name = without_tracking(name[len(url.site) :] or "/" if are_paths else name)
        spellings = (name, unquote(name))
        matches = (
            *(by_key.get(page_key(spelling)) for spelling in spellings),
            *(by_caseless_key.get(caseless_key(spelling)) for spelling in spellings),
        )
        return next(filter(None, matches), unquote(name))

    return catalogues.with_names(catalogue, list(map(rename, catalogue["page"].to_pylist())))
