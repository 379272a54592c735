"""Reduces a failure inside Spark to one line."""

from __future__ import annotations

import re


def is_from_spark(error: BaseException) -> bool:
    return type(error).__module__.startswith(("pyspark", "py4j"))


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:  # the text of a Java error is fetched from the JVM, which may be what died
        return "Spark's JVM stopped"
    if missing := re.search(r"No module named '(\w+)", text):
        return f"the executors cannot import {missing[1]}: docs/operations.md says how to install it there"
    if "OutOfMemoryError" in text:
        return "Spark ran out of memory: raise spark.driver.memory, or spark.executor.memory on a cluster"
    causes = re.findall(r"^(?:Caused by: |: )?[\w.$]+(?:Error|Exception): (.+)", text, re.MULTILINE)
    return "Spark failed: " + (causes[-1] if causes else text.strip().partition("\n")[0])[:300]
