"""Robots are judged by all that their address did on a day."""

import random

import pytest
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from tests.helpers import FIREFOX, PLAIN, counts, done, line, logged_at, read
from tests.ingest import reference
from topiclib.core import settings
from topiclib.ingest.rules.agents import AgentRules

A = "192.0.2.1"
B = "192.0.2.2"
DAY = "2025-06-10"


def behaving(rng):
    """Addresses on both sides of each threshold of the robot rules."""
    for number in range(150):
        client = f"198.18.0.{number}"
        pages = rng.choice([1, 4, 5, 33])
        agents = rng.choice([1, 3, 4, 8, 9, 66])
        for step in range(max(pages, agents)):
            target = f"/{step % pages}" if step % pages != 2 else "/%32"
            yield line(target, client, agent=f"{FIREFOX}.{step % agents}")
        for target in ("/robots.txt", "/a.css", "/a.js"):
            if rng.random() < 0.3:
                yield line(target, client, status=rng.choice([200, 404]), agent=f"{FIREFOX}.0")
    for client, views in (("198.18.1.0", 1000), ("198.18.1.1", 1001)):
        yield from (line(f"/{step}", client) for step in range(views))


def test_every_example_on_the_maintained_list_is_a_robot():
    agents = sorted({agent for entry in CRAWLER_USER_AGENTS_DATA for agent in entry["instances"]})
    verdicts = dict(zip(agents, AgentRules(settings.Robots()).judge(agents), strict=True))
    assert len(verdicts) > 1000
    # The list takes one build of Android for a robot, and with it the people who browse on it.
    assert [agent for agent in agents if not verdicts[agent].robot and " Build/" not in agent] == []


def test_the_thresholds_are_those_of_a_second_parser(tmp_path):
    lines = list(behaving(random.Random(0)))
    (tmp_path / "log").write_text("".join(lines))
    views, result = read(tmp_path / "log", settings.Settings())
    assert views == reference.views(lines)
    assert sum("robot" in reason for reason in result.lines) == 3


@pytest.mark.parametrize("order", [1, -1])
def test_a_day_is_judged_whole_across_files_and_calls(tmp_path, order):
    hours = [[line(f"/{n}", time=logged_at(3600 * hour + n)) for n in range(260)] for hour in range(4)]
    hours[0] += [line("/a", B, time=logged_at(5)), line("/a", "192.0.2.3", time=logged_at(6))]
    hours[3] += [line("/robots.txt", B, time=logged_at(11_000))]
    for hour, lines in list(enumerate(hours))[::order]:
        (tmp_path / f"{hour}.log").write_text(
            "".join(lines) + line("/b", "192.0.2.4", time=logged_at(3600 * hour))
        )
        stdout = done("ingest", tmp_path / f"{hour}.log", "-w", tmp_path / "w", settings=[PLAIN]).out
    assert counts(tmp_path / "w") == {(DAY, "192.0.2.3", "/a"): 1, (DAY, "192.0.2.4", "/b"): 4}
    assert "Lines of earlier files that are now filtered (robot with too many views in a day): 780." in stdout


def test_a_later_file_can_clear_an_address(tmp_path):
    changing = "".join(line(agent=f"{FIREFOX}.{n}") for n in range(14))
    for name, text in (("a", changing + line(client=B)), ("b", line("/site.css") + line("/b", B))):
        (tmp_path / name).write_text(text)
        done("ingest", tmp_path / name, "-w", tmp_path / "w", settings=[PLAIN])
        assert counts(tmp_path / "w").get((DAY, A, "/")) == (14 if name == "b" else None)


def guesses(target, times):
    pairs = (
        (line(target, time=logged_at(n)), line(target, time=logged_at(n), method="POST"))
        for n in range(times)
    )
    return [request for pair in pairs for request in pair]


def irregular(count):
    rng = random.Random(0)
    return sorted(rng.randrange(8) * 10_000 + rng.randrange(900) for _ in range(count))


# name: (the lines of one address, how many of them are views)
VISITS = {
    "guesses at Joomla's login": (guesses("/administrator/index.php", 6), 0),
    "guesses at a login page": (guesses("/user/login", 40), 0),
    "mistypes a password": ([*guesses("/user/login", 6), line("/site.css")], 6),
    "checks every five minutes": ([line(time=logged_at(300 * n + n % 7)) for n in range(100)], 0),
    "checks, and misses a turn": ([line(time=logged_at(600 * n)) for n in range(60) if n != 30], 0),
    "reloads now and then": ([line(time=logged_at(seconds)) for seconds in irregular(100)], 100),
    "reads at a steady pace": ([line(f"/{n}", time=logged_at(300 * n)) for n in range(100)], 100),
    "says it is a monitor": ([line(agent="Mozilla/5.0 (X11) StatusCake"), line(agent="kube-probe/1.30")], 0),
    "prefetches": ([line(extra=' "prefetch"'), line(extra=' purpose="prefetch;prerender"'), line()], 1),
}


@pytest.mark.parametrize("name", VISITS)
def test_who_is_no_reader(tmp_path, name):
    lines, expected = VISITS[name]
    (tmp_path / "log").write_text("".join(lines) + line(client=B))
    assert read(tmp_path / "log", settings.Settings())[0].total() - 1 == expected
