"""Writes settings.md, beside this file, from the settings' types, defaults and docstrings."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from topiclib.core.settings import Group, Settings

INTRODUCTION = """\
<!-- `make docs` writes this page from topiclib/settings. -->
# Settings

To change a setting, put it in a YAML file for `-c`, or give it with `--set`, which wins over the file.
[conf/](../conf) has commented examples.

```sh
topiclib run logs/ -c conf/nginx.yaml --set model.topics=12 --set pages.keep_query=id,category
```

A list is `a,b` or `[a, b]`, and it replaces the default; `none` gives an empty list. Patterns are regular
expressions that match anywhere in the text. A comma is part of a pattern, so give several as `a|b` or
`['a', 'b']`. [Inputs](inputs.md) describes the rules of ingestion.
"""
SECTIONS = {
    "Fitting": ("model", "vocabulary", "goals", "evaluate", "engine"),
    "Ingesting": ("input", "views", "robots", "users", "pages", "text"),
    "Running": ("spark", "mlflow", "retention", "checkpoint_seconds"),
}


def page() -> str:
    lines, rows = [INTRODUCTION], dict(_rows(Settings))
    for title, groups in SECTIONS.items():
        lines += [f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [rows.pop(key) for group in groups for key in list(rows) if key.split(".")[0] == group]
        lines.append("")
    assert not rows, f"no section has {list(rows)}"
    return "\n".join(lines)


def _rows(group: type[Group], prefix: str = "") -> Iterator[tuple[str, str]]:
    source: Any = ast.parse(inspect.getsource(group))
    meanings = {
        field.target.id: " ".join(after.value.value.split())  # type: ignore[union-attr, attr-defined]
        for field, after in pairwise(source.body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    for name, field in group.model_fields.items():
        if isinstance(field.default, Group):
            yield from _rows(type(field.default), f"{prefix}{name}.")
            continue
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        among = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
        yield prefix + name, f"| `{prefix}{name}` | {_shown(field.default)} | {meanings[name]}{among} |"


def _shown(default: Any) -> str:
    if default in (None, (), {}):
        return ""
    text = ",".join(default) if isinstance(default, tuple) else str(default)
    return "a long list" if len(text) > 30 else f"`{text.lower() if isinstance(default, bool) else text}`"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page())
