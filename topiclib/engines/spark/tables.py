"""Tables whose frames are Spark's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from topiclib.engines.base import B, Blocks, Table, whole
from topiclib.engines.local_tables import HeldTable
from topiclib.engines.spark import frames
from topiclib.engines.spark import parquet as spark_files
from topiclib.engines.spark.clusters import cluster_of
from topiclib.engines.spark.datasets import Cluster, flattened
from topiclib.files.folder import Folder

_OWN = "_own"  # marks the rows of the first of two tables


class SparkTable(Table):
    def __init__(self, rows: DataFrame) -> None:
        self._rows = rows
        self._cluster = cluster_of(rows.sparkSession)

    @classmethod
    def stored(cls, spark: SparkSession, *folders: Folder) -> SparkTable:
        return cls(spark_files.read(spark, *folders))

    def frame(self) -> DataFrame:
        return self._rows

    def write(self, folder: Folder) -> None:
        spark_files.write(self._rows, folder)

    @property
    def schema(self) -> pa.Schema:
        return frames.schema_of(self._rows)

    def map(self, task: Callable[[pa.RecordBatch], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Table:
        return SparkTable(
            frames.map_batches(self._rows, partial(flattened, self._cluster.task(task)), schema)
        )

    def of_users(self, users: pa.Array) -> pa.Table:
        wanted = self._cluster.frame_of(pa.table({"wanted": users.cast(pa.string())}))
        is_wanted = F.col("user").cast("string") == F.col("wanted")
        return frames.to_arrow(self._rows.join(F.broadcast(wanted), is_wanted, "semi"))

    def largest(self, column: str, n: int) -> pa.Table:
        return frames.to_arrow(self._rows.orderBy(F.desc(column)).limit(n))

    def ordered(self, keys: Sequence[tuple[str, bool]], n: int | None = None) -> Table:
        rows = self._rows.orderBy(*(F.desc(name) if falls else F.asc(name) for name, falls in keys))
        return SparkTable(rows if n is None else rows.limit(n))

    def arrow(self) -> pa.Table:
        return frames.to_arrow(self._rows)

    def from_arrow(self, rows: pa.Table) -> Table:
        return DriverTable(self._cluster, rows)

    def select(self, columns: Sequence[str]) -> Table:
        return SparkTable(self._rows.select(*columns))

    def concat(self, earlier: Sequence[Table]) -> Table:
        parts = map(self._frame_of, (*earlier, self))
        return SparkTable(reduce(lambda left, right: left.unionByName(right), parts))

    def upsert_into(self, older: Table) -> Table:
        others = self._frame_of(older).join(self._rows.select("user"), "user", "anti")
        return SparkTable(others.unionByName(self._rows))

    def semi_join(self, other: Table) -> Table:
        rows = self._rows.join(self._frame_of(other).select("user"), "user", "semi")
        return SparkTable(rows.select(*self._rows.columns))

    def pieces(self) -> Blocks[pa.Table]:
        from topiclib.engines.spark.engine import SparkEngine

        return SparkEngine.from_partitions(self._rows, self._cluster.cores, whole)

    def by_user(self, other: Table, build: Callable[[pa.Table, pa.Table], B], n_blocks: int) -> Blocks[B]:
        from topiclib.engines.spark.engine import SparkEngine

        known = self._frame_of(other)
        rows = self._rows.withColumn("user", F.col("user").cast(known.schema["user"].dataType))
        known = known.join(rows.select("user"), "user", "semi")
        apart = known.toDF(*map(_as_other, known.columns))  # or a name that both have would get one type
        both = rows.withColumn(_OWN, F.lit(True)).unionByName(apart, allowMissingColumns=True)
        build_block = partial(_from_both, build, rows.columns, known.columns)
        return SparkEngine.from_partitions(both.repartition(n_blocks, "user"), n_blocks, build_block)

    def adopt(self, other: Table) -> Table:
        return SparkTable(self._frame_of(other))

    def _frame_of(self, table: Table) -> DataFrame:
        return table.frame() if isinstance(table, SparkTable) else self._cluster.frame_of(table.arrow())


class DriverTable(HeldTable):
    """Rows that the driver holds and writes itself. They go to Spark only if their frame is asked for."""

    def __init__(self, cluster: Cluster, rows: pa.Table) -> None:
        super().__init__(rows)
        self._cluster = cluster

    def frame(self) -> DataFrame:
        return self._cluster.frame_of(self.rows)

    def from_arrow(self, rows: pa.Table) -> Table:
        return DriverTable(self._cluster, rows)


# The rest runs on the executors.


def _from_both(
    build: Callable[[pa.Table, pa.Table], B], first: list[str], second: list[str], rows: pa.Table
) -> B:
    own = pc.is_valid(rows[_OWN])
    others = rows.select(list(map(_as_other, second))).rename_columns(second)
    return build(rows.select(first).filter(own), others.filter(pc.invert(own)))


def _as_other(name: str) -> str:
    return name if name == "user" else f"other_{name}"
