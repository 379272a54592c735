"""Reads settings from a YAML file and from KEY=VALUE pairs."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from topiclib.core.errors import InputError
from topiclib.core.privacy import without_password
from topiclib.core.settings import Settings, conditions
from topiclib.core.settings.values import REWRITE_ARROW

_SPARK_CONF = "spark.conf"
_WHERE = "input.where"
_MAPPINGS = (_SPARK_CONF, _WHERE)  # the settings that take any key
_WHERE_PAIR = re.compile(rf"(?is)\s*{re.escape(_WHERE)}\.([^=]*[<>!]=.*|[^=]*[<>][^=]*)")


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the leaves of nested settings under dotted keys."""
    for key, value in tree.items():
        if isinstance(value, Mapping) and f"{prefix}{key}" == "pages.rewrite":
            yield "pages.rewrite", [f"{pattern}{REWRITE_ARROW}{new}" for pattern, new in value.items()]
        elif isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


KEYS = tuple(key for key, _ in flatten(Settings().model_dump()))


def configure(file: Path | None = None, pairs: Iterable[str] = ()) -> Settings:
    """Builds the settings from a file, and from pairs that override it.

    Every value starts as text, so YAML never reads `no` as false or `007` as a number.
    """
    tree: dict[str, Any] = {}
    for key, value in _by_column([*(_read_file(file) if file else ()), *map(_read_pair, pairs)]):
        if value in ("", "null", "~"):
            value = None
        if value is None and _is_heading(key):
            continue  # a heading with nothing under it
        *groups, name = _path(key.strip())
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[name] = conditions.combine(branch.get(name), value) if ".".join(groups) == _WHERE else value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise InputError("; ".join(map(_describe, error.errors()))) from None


def _by_column(pairs: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Gives each column in input.where=Quantity>0 a key of its own, so that several such settings add up."""
    for key, value in pairs:
        if key.strip().lower() != _WHERE:
            yield key, value
        elif value not in ("", "null", "~"):
            try:
                by_column = conditions.as_conditions(value)
            except ValueError as error:
                raise InputError(f"setting {_WHERE} cannot be {value!r}: {error}") from None
            yield from ((f"{_WHERE}.{column}", values) for column, values in by_column.items())


def _is_heading(key: str) -> bool:
    """Whether other keys lie under this one."""
    return key in _MAPPINGS or any(setting.startswith(f"{key}.") for setting in (*KEYS, *_MAPPINGS))


class _Loader(yaml.BaseLoader):
    """Takes >5 and !=0 for text. To YAML they would start an indented block and a tag, and come out empty."""

    def fetch_more_tokens(self) -> None:
        self.scan_to_next_token()
        if re.match(r">=? *[-+.]?\d|!=", self.prefix(8)) and not self._starts_block():
            self.stale_possible_simple_keys()
            self.fetch_plain()
        else:
            super().fetch_more_tokens()

    def _starts_block(self) -> bool:
        """Whether this is a header such as >2, with text below it that is indented by so much."""
        header = re.match(r">[-+]?([1-9])[-+]? *(?:#.*)?\r?\n( *)[^\s#]", self.prefix(200))
        return header is not None and len(header[2]) >= self.indent + int(header[1])


def _read_file(file: Path) -> list[tuple[str, Any]]:
    try:
        with file.open("rb") as stream:
            tree = yaml.load(stream, _Loader) or {}
    except OSError as error:
        raise InputError(f"cannot read the settings in {file}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(tree, dict):
        raise InputError(f"{file} must hold lines of the form 'key: value'")
    return list(flatten(tree))


def _read_pair(pair: str) -> tuple[str, Any]:
    if condition := _WHERE_PAIR.fullmatch(pair):  # input.where.Quantity>0
        return _WHERE, condition[1]
    key, equals, value = (part.strip() for part in pair.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, not {pair!r}")
    if not value.startswith("[") or key.startswith(_SPARK_CONF):
        return key, value
    try:
        return key, yaml.load(value, yaml.BaseLoader)
    except yaml.YAMLError:
        return key, value  # a pattern such as [Bb]ot


def _path(key: str) -> list[str]:
    """Splits a dotted key into its groups and its name. An unknown key is refused, with a suggestion."""
    for name in _MAPPINGS:
        if key.lower().startswith(f"{name}."):
            return [*name.split("."), key[len(name) + 1 :]]
    key = key.lower()
    if key not in KEYS:
        related = [
            setting
            for setting in (*KEYS, f"{_SPARK_CONF}.PROPERTY", "input.where.COLUMN")
            if f".{key}." in f".{setting}."
        ]
        nearest = related or difflib.get_close_matches(key, KEYS, n=1, cutoff=0)
        raise InputError(f"unknown setting {key!r}; did you mean {' or '.join(nearest)}?")
    return key.split(".")


def _describe(error: Any) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    value = "empty" if error["input"] is None else repr(without_password(str(error["input"])))
    return f"setting {key} cannot be {value}: {cause.removesuffix(', unable to parse string as an integer')}"
