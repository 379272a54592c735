import datetime as dt

import pytest

from tests.helpers import counts, done, line
from topiclib.storage.retention import first_day_to_keep

START = dt.date(2016, 3, 1)
REAL = {START + dt.timedelta(day): 200 for day in range(17)}


def strays(first, days, rows=1):
    return {dt.date.fromisoformat(first) + dt.timedelta(day): rows for day in range(days)}


@pytest.mark.parametrize(
    "wrong",
    [
        {},
        strays("2136-03-01", 3),
        strays("2136-03-01", 30, rows=500),  # a server whose clock is wrong for weeks
        strays("2021-03-01", 3),  # a typo that is not in the future
        strays("2021-03-01", 40, rows=4),
        strays("2016-03-18", 3),  # a clock that is a few days ahead
        strays("2016-12-03", 1, rows=150),  # day and month swapped
        strays("1970-01-01", 3),
    ],
)
def test_a_wrong_date_pushes_no_real_day_out(wrong):
    assert first_day_to_keep(REAL | wrong, 3) == dt.date(2016, 3, 15)


def test_a_machine_whose_clock_is_behind_all_the_data_drops_nothing():
    assert first_day_to_keep(strays("2136-03-01", 30, rows=500), 3) == dt.date.min


@pytest.mark.parametrize(("first", "rows"), [("2016-03-18", 5), ("2016-09-01", 200), ("2016-09-01", 10)])
def test_real_days_count_after_a_gap_or_a_fall_in_traffic(first, rows):
    later = strays(first, 60, rows)
    assert first_day_to_keep(REAL | later, 3) == sorted(later)[-3]


def test_a_large_drop_is_told_and_can_be_undone(spark, tmp_path):
    times = [f"{day:02}/Mar/2016" for day in range(1, 18)] * 4 + [f"{day:02}/Mar/2136" for day in (1, 2, 3)]
    log = tmp_path / "access.log"
    workspace = tmp_path / "w"
    log.write_text("".join(line(f"/{n}", time=f"{day}:12:00:00 +0000") for n, day in enumerate(times)))
    output = done("ingest", log, "-w", workspace, settings=["retention.days=3"]).err
    assert "drops 14 days at once, from 2016-03-01 to 2016-03-14" in output
    assert sorted({day for day, _, _ in counts(workspace)})[:4] == [
        *("2016-03-15", "2016-03-16", "2016-03-17", "2136-03-01")
    ]
    done("ingest", log, "--again", "-w", workspace, settings=["retention.days=30"])
    assert sum(counts(workspace).values()) == len(times)
    fit = ["retention.days=5", "vocabulary.min_users=1", "model.topics=2", "mlflow.register_model=false"]
    assert "drops 12 days at once" in done("fit", "-w", workspace, settings=fit).err
