"""An Airflow DAG: ingest, update and publish for each day, and a refit for each Sunday.

It needs Airflow 3.2, whose `airflow.sdk` first has the timetable and the exception that are imported here,
and apache-airflow-providers-apache-spark 6.2, whose operator first takes `durable`.
"""

import datetime as dt
import os
import re
from pathlib import Path
from typing import Any

import pendulum
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Connection, Context, CronDataIntervalTimetable
from airflow.sdk.exceptions import AirflowSkipException


def setting(name: str, default: str | None = None) -> str:
    value = os.environ.get(name) or default
    if value is None:
        raise ValueError(f"set the environment variable {name}")
    return value


INPUT = setting("TOPICLIB_INPUT")
WORKSPACE = setting("TOPICLIB_WORKSPACE")
START = dt.date.fromisoformat(setting("TOPICLIB_START"))
CONFIG = setting("TOPICLIB_CONFIG", "")
PUBLISHED = setting("TOPICLIB_PUBLISHED", "")
CONNECTION = setting("TOPICLIB_CONNECTION", "topiclib_spark")
TIMEZONE = pendulum.timezone(setting("TOPICLIB_TIMEZONE", "UTC"))
JOBS = setting("TOPICLIB_JOBS", str(Path(__file__).resolve().parent))

HOUR = 4  # of the next morning, so that the day's logs have time to arrive
REFIT_DAY = pendulum.SUNDAY


def day_of(context: Context) -> dt.date:
    """The day on which the data interval starts. A run triggered without one takes the day before."""
    end = context.get("data_interval_end") or context["dag_run"].run_after
    return end.astimezone(TIMEZONE).date() - dt.timedelta(days=1)


def input_for(day: dt.date) -> str:
    """Fills in {day} and {day:FORMAT}. Other braces are left, as Hadoop's globs use them."""
    return re.sub(r"\{day(?::([^}]*))?\}", lambda match: day.strftime(match[1] or "%Y-%m-%d"), INPUT)


class Job(SparkSubmitOperator):
    """Arguments are made as the task runs, after templating, so a path is never read as Jinja."""

    def __init__(self, *, command: str, **options: Any) -> None:
        # With `durable`, the operator refuses YARN's cluster mode unless it may poll the resource manager.
        super().__init__(conn_id=CONNECTION, name=f"topiclib-{command}", durable=False, **options)
        self.command = command

    def execute(self, context: Context) -> None:
        day = day_of(context)
        if self.command == "fit" and day.weekday() != REFIT_DAY:
            raise AirflowSkipException(f"{day} is not a {REFIT_DAY.name.title()}")
        Connection.get(CONNECTION)  # raises if it is missing, where the operator would submit to YARN
        command_arguments = {
            "ingest": ["--", input_for(day)],
            "update": [f"--day={day}", "--or-fit"],
            "fit": [f"--day={day}", "--unless-past"],
            "publish": [f"--to={PUBLISHED}"] if PUBLISHED else [],
        }[self.command]
        self.application = f"{JOBS}/{self.command}.py"
        self.application_args = [
            f"--workspace={WORKSPACE}",
            *([f"--config={CONFIG}"] if CONFIG else []),
            *command_arguments,
        ]
        super().execute(context)


with DAG(
    "topiclib_nightly",
    description="Ingests a day's logs and advances the topic model",
    # A plain cron string would give each run an empty data interval.
    schedule=CronDataIntervalTimetable(f"0 {HOUR} * * *", TIMEZONE),
    start_date=pendulum.datetime(START.year, START.month, START.day, tz=TIMEZONE),
    catchup=True,
    max_active_runs=1,
    # Backfills do not count towards max_active_runs, so a pool of one slot keeps to one writer.
    default_args={"pool": "topiclib", "retries": 3, "execution_timeout": dt.timedelta(hours=12)},
) as dag:
    (
        Job(task_id="ingest", command="ingest")
        >> Job(task_id="update", command="update")
        >> Job(task_id="refit", command="fit")
        >> Job(task_id="publish", command="publish", trigger_rule="none_failed")
    )
