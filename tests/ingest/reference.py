"""A second parser of combined logs, in plain Python, written from the rules in docs/inputs/."""

import datetime as dt
import re
from collections import Counter, defaultdict
from functools import cache
from types import SimpleNamespace
from urllib.parse import unquote

from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from topiclib.core.settings import ASSET_EXTENSIONS, MACHINE_PAGES
from topiclib.ingest.rules import agents as agent_rules
from topiclib.ingest.rules.pages import is_login
from topiclib.ingest.rules.probes import is_secret, software_of

LINE = re.compile(
    r'(?P<address>\S+) \S+ (?P<name>.+?) \[(?P<time>[^]]+)\] "(?P<method>\S*) ?(?P<target>.*?)'
    r'(?: HTTP/.*?)?" (?P<status>\d{3}) \S+ "(?:\\.|[^"\\])*" "(?P<agent>(?:\\.|[^"\\])*)"'
)
LISTED = [re.compile(entry["pattern"]) for entry in CRAWLER_USER_AGENTS_DATA]


@cache
def is_robot(agent, year):
    """The patterns are data, and shared with the product."""
    software = re.sub(agent_rules.DEVICE, r"\1", agent)
    says_so = any(re.search(pattern, software) for pattern in agent_rules.SIGNS) or any(
        crawler.search(software) for crawler in LISTED
    )
    return says_so or (year >= 2015 and bool(re.search(agent_rules.EXTINCT, agent)))


def page_of(target):
    path = re.sub(r"(?i)^https?://[^/]*/?", "/", target)
    path = re.sub(r'\\(x..|["\\])', lambda escape: "%" + (escape[1][1:] or escape[1].encode().hex()), path)
    path = unquote(path, errors="surrogateescape")
    path = re.sub("[\udc80-\udcff]", lambda stray: f"%{ord(stray[0]) - 0xDC00:02X}", path)
    return re.sub("/+", "/", path)


def parsed(text):
    request = SimpleNamespace(**LINE.match(text).groupdict())
    request.day = dt.datetime.strptime(request.time, "%d/%b/%Y:%H:%M:%S %z").astimezone(dt.UTC).date()
    request.sent = request.target
    request.target = re.split("[?#]", request.sent)[0]
    answered = request.method.upper() == "GET" and (request.status[0] == "2" or request.status == "304")
    ending = request.target.partition(";")[0].rpartition(".")[2].lower()
    request.is_asset = answered and ending in ASSET_EXTENSIONS.split()
    request.is_page = answered and not request.is_asset
    seeks_software = software_of(request.sent) and (answered or request.status[0] == "4")
    request.is_probe = not request.is_asset and (is_secret(request.sent) or seeks_software)
    request.is_named = request.name not in ("-", '""')
    return request


def is_content(request):
    page = page_of(request.target)
    if "?feed=" in request.sent or "?format=feed" in request.sent:
        return False
    return (
        request.is_page and page[:1] == "/" and not any(re.search(pattern, page) for pattern in MACHINE_PAGES)
    )


def people(visit):
    """Of one address's nameless requests in a day, those that its behaviour does not give away."""
    page_requests = [request for request in visit if request.is_page or request.target == "/robots.txt"]
    probes = [request for request in visit if request.is_probe]
    agents = {request.agent for request in page_requests + probes}
    targets = {request.target for request in page_requests}
    fetchers = {request.agent for request in page_requests if request.target == "/robots.txt"}
    no_assets = not any(request.is_asset for request in visit)
    crawling = no_assets and fetchers and len(agents) <= 3
    changing = no_assets and len(agents) >= max(8, 2 * len(targets)) and len(targets) <= 32
    tireless = len(agents) < 8 and sum(map(is_content, page_requests)) > 1000
    guesses = sum(request.method == "POST" and is_login(request.sent) for request in visit)
    guessing = (no_assets and len(targets) <= 3 and guesses >= 5) or (guesses >= 30 and len(agents) <= 3)
    if crawling or changing or tireless or guessing:
        return []
    return [request for request in page_requests if request.agent not in fetchers]


def views(lines, by_behaviour=True):
    """For a log whose addresses are public and canonical. No query is kept, and no page is masked."""
    visits = defaultdict(list)
    by_people = []
    for request in map(parsed, lines):
        is_judged = by_behaviour and not request.is_named
        (visits[request.day, request.address] if is_judged else by_people).append(request)
    by_people += [request for visit in visits.values() for request in people(visit)]
    full_views = Counter()
    in_ranges = Counter()
    for request in by_people:
        if is_content(request) and not is_robot(request.agent, request.day.year):
            view = (
                str(request.day),
                request.name if request.is_named else request.address,
                page_of(request.target),
            )
            (in_ranges if request.status == "206" else full_views)[view] += 1
    return full_views | Counter(in_ranges.keys())
