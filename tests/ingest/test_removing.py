"""Which file `remove` means, what it takes out, and what stays out afterwards."""

import gzip
import shutil
from collections import Counter

import pandas as pd
import pytest

from tests.helpers import PLAIN, accounts, counts, done, holding, line, refused, rows
from topiclib.core.catalogue import TITLES
from topiclib.files.opening import open_folder
from topiclib.storage.workspace import Snapshot


def log(*days, hours=range(10), page="/p"):
    times = (f"{day:02}/Mar/2025:{hour:02}:00:30 +0000" for day in days for hour in hours)
    return "".join(line(page, time=time) for time in times)


def table(*days, users="ab", title=""):
    views = ((day, hour, user) for day in days for hour in range(5) for user in users)
    return "time,user,page,title\n" + "".join(
        f"2025-03-{day:02} {hour:02}:00:30,{user},/p,{title}\n" for day, hour, user in views
    )


class Site:
    def __init__(self, folder):
        self.inputs = folder / "in"
        self.workspace = folder / "w"
        self.inputs.mkdir()

    def ingest(self, files=(), *options, settings=()):
        for name, text in dict(files).items():
            content = text.encode()
            (self.inputs / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return done("ingest", self.inputs, *options, "-w", self.workspace, settings=[PLAIN, *settings]).out

    def remove(self, *arguments, run=done):
        arguments = (name if name.startswith("--") else self.inputs / name for name in arguments)
        return run("remove", *arguments, "-w", self.workspace)

    @property
    def views(self):
        """By day of the month."""
        by_day = Counter()
        for (day, _, _), count in counts(self.workspace).items():
            by_day[int(day[-2:])] += count
        return by_day


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize("is_ingested", [True, False])
@pytest.mark.parametrize("rotated", ["access.log.1", "access.log.1.gz"])
def test_a_path_means_the_file_that_lies_there_now(site, rotated, is_ingested):
    site.ingest({rotated: log(1), "access.log": log(2, hours=range(4))})
    (site.inputs / rotated).rename(site.inputs / rotated.replace("1", "2"))
    (site.inputs / "access.log").rename(site.inputs / "access.log.1")
    if rotated.endswith(".gz") or is_ingested:
        content = log(2, hours=range(10 if is_ingested else 4)).encode()
        (site.inputs / rotated).write_bytes(gzip.compress(content) if rotated.endswith(".gz") else content)
    if rotated.endswith(".gz"):
        (site.inputs / "access.log.1").unlink()
    (site.inputs / "access.log").write_text(log(3))
    if is_ingested:
        site.ingest()
    else:
        assert "now has not been ingested" in site.remove("access.log", run=refused)
    assert "These files" not in site.remove(rotated).out
    site.ingest()
    assert site.views == {1: 10, 3: 10}


def test_a_file_is_found_by_its_name_or_id_and_after_it_is_deleted(site):
    site.ingest({f"{day}.log": log(day) for day in range(1, 5)})
    ids = {row["file"][-5:]: row["source"] for row in rows(site.workspace, "ingest")}
    (site.inputs / "3.log").unlink()
    done("remove", "1.log", ids["2.log"], site.inputs / "3.log", "-w", site.workspace)
    assert site.views == {4: 10}
    assert "was not ingested" in site.remove("5.log", run=refused)
    assert "no views left" in site.remove("1.log", run=refused)
    site.remove("4.log")
    site.ingest({"4.log": log(4, page="/q")})
    assert site.views == {4: 10}


@pytest.mark.parametrize("other", [log(1), log(1, 2), log(2, 1)], ids=["a copy", "an archive", "reordered"])
@pytest.mark.parametrize("first", ["a.log", "b.log"])
def test_views_that_another_file_holds_stay_and_it_is_named(site, other, first):
    site.ingest({"a.log": log(1), "c.log": log(3)})
    site.ingest({"b.log": other})
    second = "b.log" if first == "a.log" else "a.log"
    output = site.remove(first).out
    assert (second in output, "c.log" in output, site.views[1]) == (True, False, 10)
    site.remove(second)
    site.ingest()
    assert site.views == {3: 10}


def test_a_copy_keeps_its_views_when_the_original_grows_and_is_removed(site):
    site.ingest({"a.log": log(1), "backup.log": log(1)})
    site.ingest({"a.log": log(1, 2)})
    assert "backup.log" in site.remove("a.log").out
    assert site.views == {1: 10}


def test_a_copy_keeps_its_views_when_the_removed_original_is_read_again(site):
    site.ingest({"a.log": log(1), "backup.log": log(1), "c.log": log(3)})
    site.remove("a.log")
    site.ingest(settings=["pages.exclude=/other"])
    assert site.views == {1: 10, 3: 10}
    site.remove("backup.log")
    site.ingest({"a.log": log(1, 2)}, settings=["pages.exclude=/other"])
    assert site.views == {2: 10, 3: 10}


def test_a_removed_file_stays_out_once_retention_has_dropped_its_start(site):
    site.ingest({"a.log": log(1, 2, 3, page="/spam"), "b.log": log(1, 2, 3)})
    site.remove("a.log")
    site.ingest({"march.log": log(4) + log(1, 2, 3, page="/spam")}, settings=["retention.days=3"])
    assert site.views == {2: 10, 3: 10, 4: 10}


def test_a_link_to_a_growing_log_leaves_no_earlier_size_behind(site):
    (site.inputs / "current").symlink_to("today.log")
    for last in (3, 6, 10):
        site.ingest({"old.log": log(1), "today.log": log(2, hours=range(last))})
    assert set(accounts(site.workspace)) == {"current", "old.log", "today.log"}
    site.remove("today.log", "current")
    assert site.views == {1: 10}


@pytest.mark.parametrize("removal", [["a.log"], ["--day=2025-03-02"]])
def test_lines_written_after_a_removal_count(site, removal):
    site.ingest({"a.log": log(2, hours=range(4)), "b.log": log(1)})
    site.remove(*removal)
    equal = log(2, hours=[3])
    site.ingest({"a.log": log(2, hours=range(4)) + equal + log(2, hours=[8])})
    assert site.views == {1: 10, 2: 2}
    site.ingest({"a.log": log(2, hours=range(4)) + equal + log(2, hours=[8]) + log(3)})
    site.ingest(settings=["pages.exclude=/other"])
    assert site.views == {1: 10, 2: 2, 3: 10}
    site.ingest({}, "--again")
    assert site.views == {1: 10, 2: 6, 3: 10}


def test_a_file_that_has_grown_unseen_is_said_to(site):
    site.ingest({"a.log": log(1), "b.log": log(3)})
    (site.inputs / "a.log").write_text(log(1, 2))
    assert "has grown" in site.remove("a.log").out
    assert site.views == {3: 10}


SPAM = log(2, hours=[3, 23], page="/spam")
DIRTY = log(1, 2) + SPAM + log(3)
# name: (the later file's name and content, the views of the removed day that then count)
LATER = {
    "an archive": ("march.log.gz", log(3) + SPAM + log(2, 1), 0),
    "an archive that starts with the file": ("march.log", DIRTY + log(4), 0),
    "an archive that ends within the day": ("week.log", log(1) + log(2, hours=range(3)), 0),
    "an archive with another server's lines": ("all.log", log(2, hours=[5], page="/q") + SPAM + log(2), 1),
    "another server": ("other.log", log(2, page="/q"), 10),
    "corrected in place": ("a.log", log(1, 2, 3), 10),
    "corrected elsewhere": ("fixed.log", log(2), 10),
    "corrected at its very end": ("a.log", log(1, 2) + log(2, hours=[3], page="/spam") + log(3), 11),
}


@pytest.mark.parametrize("name", LATER)
def test_a_removed_day_stays_out_of_an_archive_and_a_correction_counts(site, name):
    file, text, views = LATER[name]
    site.ingest({"a.log": DIRTY})
    site.remove("--day=2025-03-02")
    output = site.ingest({file: text})
    assert site.views[2] == views
    assert ("stay out" in output, "a correction" in output) == ("archive" in name, "corrected" in name)


# name: (the files from which a day is removed, those that come later, the views of that day that then count)
LATER_FILES = {
    "the whole and a filtered export, each with a day more": (
        {"all.csv": table(2, 1), "some.csv": table(2, 1, users="a")},
        {"all.csv": table(3, 2, 1), "some.csv": table(3, 2, 1, users="a")},
        0,
    ),
    "one server's archive, which shares a line with the other": (
        {"a.log": log(1, 2), "b.log": log(2, page="/b") + log(2, hours=[4])},
        {"march.log": log(3, 2, 1)},
        0,
    ),
    "the table in parts": (
        {"a.csv": table(1, 2)},
        {"1.csv": table(2, users="a"), "2.csv": table(2, users="b")},
        0,
    ),
    "a rolling log that starts within the day": (
        {"a.log": log(1, 2)},
        {"a.log": log(2, hours=range(4, 10)) + log(3)},
        0,
    ),
    "the day's hours together, one of them corrected": (
        {"1.log": log(1) + log(2, hours=range(3)), "2.log": log(2, hours=range(3, 10)) + SPAM},
        {"day.log": log(2)},
        10,
    ),
    "the export made whole": ({"a.csv": table(1, 2, users="a")}, {"a.csv": table(1, 2)}, 10),
    "the export with other titles": (
        {"a.csv": table(1, 2, title="Pills")},
        {"a.csv": table(1, 2, title="Tea")},
        10,
    ),
}


@pytest.mark.parametrize("name", LATER_FILES)
def test_a_removed_day_and_several_files(site, name):
    earlier, later, views = LATER_FILES[name]
    site.ingest(earlier)
    site.remove("--day=2025-03-02")
    site.ingest(later)
    assert site.views[2] == views


def test_a_removed_day_stays_out_of_the_next_export_under_other_settings(site):
    site.ingest({"a.csv": table(2, 1)})
    site.remove("--day=2025-03-02")
    site.ingest({"a.csv": table(3, 2, 1)}, settings=["pages.rewrite=^/p -> /q"])
    assert site.views == {1: 10, 3: 10}


@pytest.mark.parametrize("rows_of", [log, table])
def test_cumulative_files_can_be_removed_once_a_later_one_holds_them(site, rows_of):
    site.ingest({"1": rows_of(1)})
    for last in (2, 3):
        site.ingest({str(last): rows_of(*range(1, last + 1))})
        site.remove(str(last - 1))
    site.ingest({"3": rows_of(1, 2, 3, 4)})
    assert site.views == dict.fromkeys((1, 2, 3, 4), 10)


def test_an_archive_is_not_the_file_that_it_starts_with(site):
    for day in (1, 2):
        site.ingest({"access.log": log(day)})
    (site.inputs / "march.log").write_text(log(1, 2, 3))
    assert "has not been ingested" in site.remove("march.log", run=refused)
    site.ingest()
    site.remove("march.log")
    assert site.views == {1: 10, 2: 10}


def test_a_removed_day_stays_out_of_a_table_in_another_format(site):
    site.ingest({"a.csv": table(1, 2, 3)})
    site.remove("--day=2025-03-02")
    frame = pd.read_csv(site.inputs / "a.csv", parse_dates=["time"]).drop(columns="title")
    frame.assign(time=frame["time"] + pd.Timedelta("250ms")).to_parquet(site.inputs / "a.parquet")
    site.ingest()
    assert site.views == {1: 10, 3: 10}


@pytest.mark.parametrize(("later", "views"), [(table(2, users="ab"), 10), (table(3, 2, users="a"), 0)])
def test_a_removed_file_stays_out_unless_a_later_one_completes_it(site, later, views):
    site.ingest({"a.csv": table(1), "part.csv": table(2, users="a")})
    site.remove("part.csv")
    shutil.copy(site.inputs / "part.csv", site.inputs / "part (1).csv")
    site.ingest()
    assert site.views == {1: 10}
    site.ingest({"b.csv": later})
    assert site.views[2] == views


def test_titles_labels_and_rejects_go_with_their_file(site):
    def titles():
        return [row["title"] for row in Snapshot(open_folder(site.workspace)).rows(TITLES)]

    settings = ["input.columns.label=title"]
    site.ingest({"a.csv": table(1, 2, title="Good")}, settings=settings)
    bad = table(3, title="Pills") + "2025-03-03,a,/pills,Pills\nnever,a,/p,\n"
    site.ingest({"bad.csv": bad}, settings=settings)
    assert titles() == ["Pills", "Pills"]
    site.remove("bad.csv")
    assert titles() == ["Good"]
    assert {row["label"] for row in rows(site.workspace, "document_labels")} == {"Good"}
    assert rows(site.workspace, "rejects") == []
    site.ingest({"b.csv": table(4)}, settings=settings)  # the last version then goes
    assert holding(site.workspace, "Pills", "/pills") == []
