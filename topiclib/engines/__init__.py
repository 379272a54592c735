"""Partitioned data, and the engines that compute on it: in process, or on Spark."""

from topiclib.engines.base import BlockGroups, Blocks, Lazy, Table, add, layers_kept, made, whole

__all__ = ["BlockGroups", "Blocks", "Lazy", "Table", "add", "layers_kept", "made", "whole"]
