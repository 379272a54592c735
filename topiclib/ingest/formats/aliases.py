"""Matches the names of variables, keys and columns with the aliases of the log fields."""

import re
from collections.abc import Iterable

from topiclib.core.log_fields import LOG_FIELDS
from topiclib.core.settings import Users

_HEADER = r"(?i)^\$?http[_.]|^cs(?=\()|^request_(?=\w+-)|^%(?=\{)|(?<=\})\w$|(?<=[a-z])_[sd]$"


def normalize_name(name: str) -> str:
    """The name without case or punctuation, and without a type of RecBole's, as in user_id:token."""
    return re.sub(r":(?:token|float)(?:_seq)?\s*$|[\W_]", "", name).casefold()


def as_alias(name: str) -> str:
    """One spelling for $http_user_agent, cs(User-Agent), %{User-Agent}i and Azure's userAgent_s."""
    return normalize_name(re.sub(_HEADER, "", name))


def names_by_field(names: Iterable[str], users: Users) -> dict[str, list[str]]:
    """Maps each log field to the names that may hold it, likeliest first. Fields with none are omitted."""
    alias_of = {name: as_alias(name) for name in names}
    aliases = {
        field.name: field.aliases.split()
        for field in LOG_FIELDS.values()
        if field.aliases and field.in_layouts
    }
    id_names = (users.field, users.cookie and f"cookie_{users.cookie}")
    aliases["id"] = [as_alias(name) for name in id_names if name]
    candidates = {
        field: [name for alias in preferred for name in alias_of if alias_of[name] == alias]
        for field, preferred in aliases.items()
    }
    if not candidates["client"]:
        candidates["client"] = candidates.pop("forwarded")
    return {field: names for field, names in candidates.items() if names}
