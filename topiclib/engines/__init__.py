"""Runs a task over blocks of data and adds up the results: in process, or on Spark."""

from topiclib.engines.base import Engine, Table

__all__ = ["Engine", "Table"]
