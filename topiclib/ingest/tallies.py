"""Small results of tasks, which add up with `+` whatever the order."""

import math
from collections import Counter
from typing import Any, Self

EXAMPLES = 5  # of each file's lines, for each reason
MAX_TOP_COUNTS = (
    1000  # the commonest values that are kept. Any other has under a thousandth of a task's views
)


class Sums(dict[Any, Any]):
    """A dict that merges the values of equal keys with `join`. By default that adds them."""

    def __add__(self, other: Self) -> Self:
        merged = type(self)(self)
        for key, value in other.items():
            merged.put(key, value)
        return merged

    def put(self, key: Any, value: Any) -> None:
        self[key] = self.join(self[key], value) if key in self else value

    @staticmethod
    def join(left: Any, right: Any) -> Any:
        return left + right


class Digests(Sums):
    """Digests, merged by XOR so that their order does not matter."""

    @staticmethod
    def join(left: int, right: int) -> int:
        return left ^ right


class Examples(Sums):
    """Sorted lists, cut to the first few items."""

    @staticmethod
    def join(left: list[Any], right: list[Any]) -> list[Any]:
        return sorted({*left, *right})[:EXAMPLES]


class TopCounts(Sums):
    """Counters of the commonest values."""

    @staticmethod
    def join(left: Counter[str], right: Counter[str]) -> Counter[str]:
        return Counter(dict((left + right).most_common(MAX_TOP_COUNTS)))


class Divisors(Sums):
    """Greatest common divisors."""

    @staticmethod
    def join(left: int, right: int) -> int:
        return math.gcd(left, right)


class Spans(Sums):
    """Ranges, as (minimum, maximum)."""

    @staticmethod
    def join(left: tuple[int, int], right: tuple[int, int]) -> tuple[int, int]:
        return min(left[0], right[0]), max(left[1], right[1])
