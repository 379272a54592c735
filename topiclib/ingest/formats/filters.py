"""Which values of a field keep a record: those that a pattern matches, or that input.where asks for."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from topiclib.core.errors import InputError
from topiclib.core.settings.conditions import split_bound
from topiclib.ingest.limits import VALUE_CHARACTERS

_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DECORATION = re.compile(r"[\s'’_$€£¥%]")
_EXPONENT = r"(?:[eE][-+]?\d{1,3})?"
_WITH_POINT = re.compile(rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:,\d\d\d?)*,\d{{3}}|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}")
_WITH_COMMA = re.compile(rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:\.\d{{3}})+|\d+)(?:,\d*)?|,\d+){_EXPONENT}")


@dataclass(frozen=True)
class Condition:
    """What input.where asks of a column: one of the listed values, or else to pass all the comparisons."""

    column: str
    listed: str  # a pattern. A comparison is listed too, since a cell may well be "<18" or ">50K"
    bounds: tuple[tuple[str, Decimal], ...]
    excluded: tuple[str, ...]
    may_have_decimal_commas: bool = False  # whether the table leaves open what 1,200 and 1.200 are

    @classmethod
    def parse(cls, column: str, items: Sequence[str]) -> Condition:
        """In "!=a,b", the operator holds for both values."""
        listed = []
        bounds = []
        excluded: list[str] = []
        for item in items:
            if bound := split_bound(item):
                numbers = _readings(bound[1])
                if not numbers:
                    raise InputError(f"input.where compares {column!r} with {bound[1]!r}, which is no number")
                bounds.append((bound[0], numbers[0]))
                listed.append(item)
            elif excluded or item.startswith("!="):
                excluded.append(item.removeprefix("!=").strip())
            else:
                listed.append(item)
        return cls(
            column, "|".join(map(re.escape, listed)) if listed else "(?!)", tuple(bounds), tuple(excluded)
        )

    def passes(self, value: str) -> bool:
        if passes(self.listed, value):
            return True
        if not (self.bounds or self.excluded) or value.strip().casefold() in map(str.casefold, self.excluded):
            return False
        numbers = _readings(value)
        if not numbers:
            return not self.bounds
        verdicts = [self._admits(number) for number in numbers]
        if self.may_have_decimal_commas and len(set(verdicts)) > 1:
            raise InputError(
                f"input.where cannot compare {value!r} in the column {self.column!r}, since its mark "
                "could be for thousands or for decimals: save the table with commas between its columns"
            )
        return verdicts[0]

    def _admits(self, number: Decimal) -> bool:
        is_excluded = any([number] == _readings(text)[:1] for text in self.excluded)
        return not is_excluded and all(_COMPARE[sign](number, bound) for sign, bound in self.bounds)


Filter = str | Condition  # a pattern for the values to keep, in any case


def passes(test: Filter, value: str | None) -> bool:
    if isinstance(test, Condition):
        return test.passes(value or "")
    return bool(re.fullmatch(test, value or "", re.IGNORECASE))


def with_decimal_commas(filters: Mapping[str, Filter]) -> dict[str, Filter]:
    return {
        name: replace(test, may_have_decimal_commas=True) if isinstance(test, Condition) else test
        for name, test in filters.items()
    }


def _readings(text: str) -> list[Decimal]:
    """The numbers that a text can be: first with a decimal point, and then with a decimal comma."""
    if len(text) > VALUE_CHARACTERS:
        return []
    text = _DECORATION.sub("", text).replace("−", "-")
    numbers = []
    if _WITH_POINT.fullmatch(text):
        numbers.append(Decimal(text.replace(",", "")))
    if _WITH_COMMA.fullmatch(text):
        numbers.append(Decimal(text.replace(".", "").replace(",", ".")))
    return numbers
