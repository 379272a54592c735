"""Random sequences of what happens to files and users, against a plain model of the manual's rules."""

import datetime as dt
import gzip
import random
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import pytest
from deltalake import DeltaTable

from tests.helpers import PLAIN, command, counts, done, holding, line, rows

pytestmark = pytest.mark.long

DAYS = [dt.date(2025, 3, day) for day in range(1, 5)]
SECOND = dt.timedelta(seconds=1)
FIT = ["model.kind=lda", "model.topics=2", "vocabulary.min_users=1", "mlflow.register_model=false"]


class Event(NamedTuple):
    time: dt.datetime
    user: str
    page: str

    @property
    def day(self):
        return self.time.date()


@dataclass(eq=False)
class File:
    """What the workspace should know of one file."""

    is_table: bool
    events: list[Event]  # as it was last ingested
    path: str
    removed: Counter = field(default_factory=Counter)
    removed_whole: bool = False
    replaces: dict = field(default_factory=dict)  # by file: from when to when, and the days that are spared


class Model:
    def __init__(self):
        self.files = []
        self.forgotten = set()
        self.stored_events = set()  # the events of all files, as they were after the last command

    def live(self, file):
        kept = Counter(event for event in file.events if event.user not in self.forgotten)
        return kept - file.removed

    def counting(self, file):
        events = self.live(file)
        for other in self.files:
            if file in other.replaces:
                first, last, spared = other.replaces[file]
                days = days_of(self.live(other)) - days_of(other.removed) - spared
                events = only(events, lambda e: not (e.day in days and first <= e.time <= last))  # noqa: B023
        return events

    def counts(self):
        events = Counter()
        for file in self.files:
            events |= self.counting(file)
        totals = Counter()
        for event, times in events.items():
            totals[str(event.day), event.user, event.page] += times
        return dict(totals)

    def add(self, new, written_over=()):
        self.keep_out(new)
        self.files.append(new)
        for old in written_over:
            ours, theirs, days = self.common(old, new, self.live)
            first, last = span(new.events)
            if not ours or (first == span(old.events)[1] < last):
                continue
            busiest = max(Counter(event.day for event in self.live(new).elements()).values())
            spared = {day for day in days if are_strays(on(ours, day), on(theirs, day), busiest)}
            # It leaves an instant alone that it has only a part of.
            first += SECOND * (events_at(new, first) < events_at(old, first) and first > span(old.events)[0])
            last -= SECOND * (events_at(new, last) < events_at(old, last) and last < span(old.events)[1])
            new.replaces[old] = first, last, spared

    def keep_out(self, new):
        """Removed lines stay out of a file that brings them all again."""
        events = self.live(new)
        archived = Counter()
        differing = []
        for old in self.files:
            gone = only(
                old.removed,
                lambda event: event not in self.stored_events and event.day in days_of(new.events),
            )
            if old is not new and gone & events:
                if self.is_archive(old, gone, new):
                    archived |= gone & events
                else:
                    differing.append((old, gone))
        corrected = {
            day for old, gone in differing if gone & (events - archived) for day in days_of(old.removed)
        }
        new.removed += only(archived, lambda event: event.day not in corrected)

    def is_archive(self, old, gone, new):
        events = self.live(new)
        lacking = gone - events
        extra = on(inside(inside(events - gone, old.events), new.events), *days_of(old.removed))
        if old.removed_whole:
            known = {
                event for file in self.files if file is not new for event in self.live(file) + file.removed
            }
            has_all = not lacking and days_of(old.removed) <= days_of(new.events)
            return has_all and events - gone and known.issuperset(extra) and old.path != new.path
        if inside(lacking, new.events):
            return False
        goes_on = max(days_of(new.events)) > max(days_of(self.live(old) + old.removed))
        end = min(span(old.events)[1], span(new.events)[1]).replace(second=0)
        lacks_the_end = not goes_on and any(event.time >= end for event in lacking)
        return old.path != new.path or not (lacks_the_end or (new.is_table and extra))

    def common(self, old, new, events_of):
        """Their events in the time that both cover."""
        days = days_of(events_of(old)) & days_of(events_of(new))
        first = max(span(old.events)[0], span(new.events)[0])
        last = min(span(old.events)[1], span(new.events)[1])
        ours, theirs = (
            only(events_of(file), lambda event: event.day in days and first <= event.time <= last)
            for file in (old, new)
        )
        return ours, theirs, days

    def may_be_refused(self, new):
        """Whether it shares events with a table, and neither holds the other's."""
        for old in self.files:
            if old is not new and old.is_table and self.counting(old) & self.counting(new):
                ours, theirs, _ = self.common(old, new, self.counting)
                if (ours - theirs and theirs - ours) or len(ours & theirs) < 3:
                    return True
        return False

    def remove(self, files, days, whole):
        for file in files:
            file.removed += on(self.live(file), *days)
            file.removed_whole = whole

    def forget(self, user):
        self.forgotten.add(user)
        for file in self.files:
            file.removed = only(file.removed, lambda event: event.user != user)


def only(events, is_kept):
    return Counter({event: times for event, times in events.items() if is_kept(event)})


def on(events, *days):
    return only(events, lambda event: event.day in days)


def are_strays(ours, theirs, busiest):
    return 2 * (ours & theirs).total() < ours.total() and 2 * theirs.total() < busiest


def days_of(events):
    return {event.day for event in events}


def span(events):
    return min(events).time, max(events).time


def events_at(file, time):
    return sum(event.time == time for event in file.events)


def inside(events, others):
    """Those after the first minute of the others, and before their last."""
    first, last = (time.replace(second=0) for time in span(others))
    return only(events, lambda event: first < event.time.replace(second=0) < last)


class Site:
    """Files on a disk, a workspace that is told of them, and the model."""

    def __init__(self, folder, rng, publishes):
        self.rng = rng
        self.model = Model()
        self.publishes = publishes
        self.inputs = folder / "in"
        self.workspace = folder / "w"
        self.lake = folder / "lake"
        self.inputs.mkdir()
        self.on_disk = {}  # by path
        self.published = None
        self.serial = 0
        self.events = {False: self.made_up("192.0.2.1{}"), True: self.made_up("member{}x")}

    def made_up(self, name):
        start = dt.datetime.combine(DAYS[0], dt.time())
        events = []
        for second in sorted(self.rng.sample(range(1, len(DAYS) * 86_400), 160)):
            user = name.format(self.rng.randrange(10, 22))
            page = f"/p{self.rng.randrange(5)}"
            events += [Event(start + dt.timedelta(seconds=second), user, page)] * self.rng.choice(
                [1] * 9 + [2]
            )
        return events

    def run(self, *arguments, settings=()):
        return command(*arguments, "-w", self.workspace, settings=[PLAIN, *FIT, *settings])

    def ingest(self, settings=()):
        result = self.run("ingest", self.inputs, settings=settings)
        assert result.status == 0, result.err

    def new_path(self):
        self.serial += 1
        return f"file{self.serial}"

    def write(self, file):
        """A table has its newest rows on top, so that no other starts with it."""
        if file.is_table:
            text = "time,user,page\n" + "".join(
                f"{e.time},{e.user},{e.page}\n" for e in reversed(file.events)
            )
            text += f"{file.events[0].time},,{self.new_path()}\n"
        else:
            stamps = (f"{event.time:%d/%b/%Y:%H:%M:%S} +0000" for event in file.events)
            text = "".join(
                line(e.page, e.user, time=stamp) for e, stamp in zip(file.events, stamps, strict=True)
            )
        (self.inputs / file.path).write_text(text)
        self.on_disk[file.path] = file

    def some_events(self, is_table):
        """A period, perhaps of some users alone. No log starts with another."""
        while True:
            events = self.events[is_table]
            start = self.rng.choice([0, self.rng.randrange(len(events) - 40)])
            events = events[start : self.rng.randint(start + 40, len(events) + 40)]
            users = set(
                self.rng.sample(sorted({event.user for event in events}), self.rng.choice([0, 0, 2, 5]))
            )
            events = [event for event in events if event.user not in users]
            logs = [file.events for file in self.model.files if not file.is_table]
            if len(events) > 10 and not any(events[0] == other[0] for other in logs):
                return events

    def pick(self, is_table=None):
        files = [file for file in self.on_disk.values() if is_table in (None, file.is_table)]
        return self.rng.choice(files) if files else None

    def arrive(self, is_table=None, path=None):
        is_table = self.rng.random() < 0.5 if is_table is None else is_table
        file = File(is_table, self.some_events(is_table), path or self.new_path())
        self.write(file)
        earlier = [old for old in self.model.files if is_table and old.path == file.path]
        self.model.add(file, earlier)
        result = self.run("ingest", self.inputs)
        if result.status:
            assert "input.overlap" in result.err, result.err
            assert self.model.may_be_refused(file), result.err
            file.replaces = {}
            self.ingest(["input.overlap=merge"])

    def write_over(self):
        if old := self.pick():
            self.arrive(old.is_table, old.path)

    def grow(self, file=None):
        if file := file or self.pick(is_table=False):
            later = [event for event in self.events[False] if event.time > file.events[-1].time]
            file.events = file.events + later[: self.rng.randint(1, 50)]
            self.write(file)
            if later:
                self.model.keep_out(file)
            return file
        return None

    def append(self):
        if self.grow():
            self.ingest()

    def rotate(self):
        """It is renamed or compressed, perhaps after it has grown, and another log takes its path."""
        file = self.pick(is_table=False)
        if not file:
            return
        if self.rng.random() < 0.5:
            self.grow(file)
        old = self.inputs / file.path
        file.path = self.new_path()
        self.on_disk[file.path] = file
        if self.rng.random() < 0.5 or old.read_bytes().startswith(b"\x1f\x8b"):
            old.rename(self.inputs / file.path)
        else:
            (self.inputs / file.path).write_bytes(gzip.compress(old.read_bytes()))
            old.unlink()
        self.arrive(False, old.name)

    def remove_file(self):
        file = self.pick()
        if self.rng.random() < 0.3:  # before any ingest has seen that
            self.on_disk.pop(file.path)
            path = self.new_path()
            (self.inputs / file.path).rename(self.inputs / path)
            self.on_disk[path] = file
            file.path = path
        self.removing([file], DAYS, [self.inputs / file.path])

    def remove_day(self):
        day = self.rng.choice(DAYS)
        files = [file for file in self.model.files if day in days_of(self.model.live(file))]
        if str(day) in {key[0] for key in self.model.counts()}:
            self.removing(files, [day], ["--day", day])

    def removing(self, files, days, arguments):
        others = [file for file in self.model.files if file not in files]
        left = any(map(self.model.live, others)) or any(days_of(self.model.live(f)) - {*days} for f in files)
        if left and any(map(self.model.live, files)):
            result = self.run("remove", *arguments)
            assert result.status == 0, result.err
            self.model.remove(files, days, whole=days is DAYS)
        self.ingest()

    def forget(self):
        users = sorted({user for _, user, _ in self.model.counts()})
        if len(users) < 6:
            return
        user = self.rng.choice(users)
        result = self.run("forget", user)
        assert result.status == 0, result.err
        self.model.forget(user)
        assert holding(self.workspace, user) + holding(self.lake, user) == []

    def publish(self):
        if self.publishes:
            assert self.run("update", "--or-fit").status == 0
            done("publish", "--to", self.lake, "-w", self.workspace)
            self.published = self.model.counts()

    def check(self):
        self.model.stored_events = {event for file in self.model.files for event in self.model.live(file)}
        assert counts(self.workspace) == self.model.counts()
        kept = sum(int(row["lines"]) for row in rows(self.workspace, "ingest") if row["outcome"] == "kept")
        assert self.model.forgotten or kept == sum(self.model.counts().values())
        if self.published:
            table = DeltaTable(self.lake / "counts").to_pyarrow_dataset().to_table().to_pylist()
            assert {(str(row["day"]), row["user"], row["page"]): row["count"] for row in table} == {
                key: count for key, count in self.published.items() if key[1] not in self.model.forgotten
            }


def play(folder, seed, steps, publishes):
    site = Site(folder, random.Random(seed), publishes)
    site.arrive(is_table=False)
    site.arrive(is_table=True)
    actions = [site.arrive, site.write_over, site.rotate, site.remove_file] * 2
    actions += [site.append, site.remove_day, site.forget, site.publish]
    for step in range(steps):
        action = site.publish if step == steps // 2 else site.rng.choice(actions)
        print(step, action.__name__)
        action()
        site.check()


@pytest.mark.parametrize("seed", range(6))
def test_any_sequence_gives_the_counts_of_the_rules(tmp_path, seed):
    play(tmp_path, seed, steps=20, publishes=seed < 2)
