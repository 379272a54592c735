"""A JSON array of objects, as JSON Lines."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator

from topiclib.core.errors import InputError
from topiclib.ingest.limits import JSON_DEPTH, LINE_BYTES

SIGNATURE = rb'(?:\xef\xbb\xbf)?\s*+\[\s*+(?:\{\s*+["}]|\]\s*+\Z)'

# Arrays may follow each other, as when the pages of an API are appended to one file.
_BETWEEN_ITEMS = re.compile(r"[\s,\[\]]*+")
_DECODER = json.JSONDecoder()
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def as_lines(name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yields each item as a compact line, so the array's layout makes no difference. It holds one chunk."""
    rest = ""
    n_items = 0
    try:
        for text in codecs.iterdecode(chunks, "utf-8-sig"):
            items, rest = _whole_items(rest + text)
            n_items += len(items)
            yield "".join(f"{_ENCODER.encode(item)}\n" for item in items).encode(errors="replace")
            if len(rest) > LINE_BYTES:
                raise InputError(
                    f"item {n_items + 1:,} of {name} is broken JSON, "
                    f"or past the limit of {LINE_BYTES >> 20} MiB"
                )
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text: save it as UTF-8") from None
    except (RecursionError, ValueError):
        raise InputError(f"{name} is broken JSON, or nested past the limit of {JSON_DEPTH} levels") from None
    if not re.fullmatch(r"[\s,\[\]]*\]", rest.rstrip()):
        raise InputError(f"{name} is truncated or damaged: its JSON array breaks off at item {n_items + 1:,}")


def _whole_items(text: str) -> tuple[list[object], str]:
    """Parses the items that are complete. Also returns the text after the last of them."""
    items: list[object] = []
    end = 0
    while gap := _BETWEEN_ITEMS.match(text, end):
        try:
            item, end = _DECODER.raw_decode(text, gap.end())
        except json.JSONDecodeError:
            break
        items.append(item)
    return items, text[end:]
