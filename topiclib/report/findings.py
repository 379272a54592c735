"""Answers a site owner's questions in plain sentences. A sentence is a run of texts and topics."""

from collections.abc import Sequence
from typing import NamedTuple

from topiclib.core.channels import Channel
from topiclib.core.formatting import percent, pluralize, printable, shorten
from topiclib.report import trust
from topiclib.report.opportunities import Opportunity
from topiclib.report.report_data import ReportData
from topiclib.report.topics import Topic
from topiclib.report.traffic import MIN_CONVERSIONS, Conversion
from topiclib.report.trends import Change

Sentence = list[str | Topic]

LISTED = 3
HOST_CHARACTERS = 40
COMMON_MOVE = 5  # users who made the same move, for it to be named
FEW_USERS = 30  # with fewer regular users, nothing is said of who is changing
ONE_PAGE_SHARE = 0.5

CHANNELS = {
    Channel.SEARCH: "search engines",
    Channel.SOCIAL: "social networks",
    Channel.EMAIL: "email",
    Channel.ASSISTANT: "AI assistants",
    Channel.CAMPAIGN: "campaigns",
    Channel.REFERRAL: "links on other sites",
    Channel.DIRECT: "direct traffic",
    Channel.UNKNOWN: "unrecorded sources",
}


class Answer(NamedTuple):
    key: str  # names its section, and that one's template
    question: str
    sentences: list[Sentence]
    is_known: bool = True  # or else the sentence says why the data cannot tell


def answers(data: ReportData) -> list[Answer]:
    """The six answers. Text has no visitors, and so only three."""
    about_visitors = [] if data.nouns.is_text else [_sources(data), _goals(data), _opportunities(data)]
    verdict = Answer("trust", "How far can I trust this?", [[text] for text in trust.verdict(data)])
    return [_interests(data), _changes(data), *about_visitors, verdict]


def as_text(sentence: Sentence) -> str:
    return "".join(part if isinstance(part, str) else printable(part.brief(60)) for part in sentence)


def _listing(items: Sequence[Sentence]) -> Sentence:
    """Joins them with commas and a last "and"."""
    joined: Sentence = []
    for index, item in enumerate(items):
        joined += [*([] if not index else [" and " if index == len(items) - 1 else ", "]), *item]
    return joined


def _interests(data: ReportData) -> Answer:
    nouns = data.nouns
    topics = data.topics
    largest = _listing([[topic, f" with {percent(topic.share)}"] for topic in topics.interests[:LISTED]])
    total = f"{nouns.view}s" if topics.are_probabilities else "the variation"
    sentences: list[Sentence] = [["Above all ", *largest, f", as shares of all {total}."]]
    if topics.navigation:
        sentences[0].append(
            f" Another {percent(topics.navigation.share)} go to {nouns.page}s that everybody passes through."
        )
    for pieces in data.summary.findings(nouns):
        sentences.append([piece if isinstance(piece, str) else topics.by_id[piece] for piece in pieces])
    question = "What do customers buy?" if nouns.is_shop else "What do people come for?"
    return Answer("interests", "What are the documents about?" if nouns.is_text else question, sentences)


def _changes(data: ReportData) -> Answer:
    question = "What is changing, and since when?"
    if not data.trends:
        has_shares = data.topics.are_probabilities
        cause = f"All {data.nouns.view}s are of one day" if has_shares else "This kind of model has no shares"
        return Answer("changes", question, [[f"{cause}, so there is no trend."]], is_known=False)
    sentences: list[Sentence] = [
        [data.topics.by_id[change.topic], f" {describe_change(data, change)}"] for change in data.headlines
    ]
    nothing = f"No {data.nouns.topic} has clearly risen or fallen, beyond the usual ups and downs."
    if len(data.trends.daily) < 14 and data.trends.usual.by == "day":
        nothing += f" With {pluralize(len(data.trends.daily), 'day')}, only a large change would show."
    return Answer("changes", question, sentences or [[nothing]])


def describe_change(data: ReportData, change: Change) -> str:
    """A sentence without its subject. Its numbers are those that the topic's chart draws."""
    assert data.trends
    verb = "risen" if change.is_rise else "fallen"
    text = (
        f"has {verb} since {change.since}: from {change.before:.1%} before that "
        f"to {change.now:.1%} {change.chart.during(-1)}."
    )
    if data.traffic and (channel := data.traffic.cause(change)):
        text += f" Most of that is in {channel_name(channel)}."
    return text


def movement(data: ReportData, topic: int) -> str:
    """What a topic is doing, in sentences for its chart."""
    trends = data.trends
    assert trends
    change = trends.changes.get(topic)
    text = f"It had {trends.latest(topic):.1%} {trends.usual.during(-1)}, and shows no clear, lasting change."
    if change:
        text = f"It {describe_change(data, change)} The share before is that of {change.earlier_name}."
    if peak := trends.peak(topic):
        text += f" Its peak was {peak.share:.1%} {peak.when}."
    return text


def regular_users(data: ReportData) -> Sentence:
    """The one verdict on whether single users' interests change."""
    people = data.people
    user = data.nouns.user
    if not people or people.testable < FEW_USERS:
        return [f"Too few {user}s come back often enough to tell whether each one's interests change."]
    regulars = pluralize(people.testable, f"regular {user}")
    if data.users_move:
        sentence: Sentence = [
            f"Of {regulars}, {len(people.moves) / people.testable:.0%} made a lasting switch of interest "
            f"during {people.span}. Chance would give about 1%."
        ]
        pairs = people.moves.value_counts(["from_topic", "to_topic"])
        if pairs.iloc[0] >= COMMON_MOVE:
            earlier, later = (data.topics.by_id[topic] for topic in pairs.index[0])
            sentence += [" The commonest is from ", earlier, " to ", later, "."]
        return sentence
    if data.drift and data.drift.shows_drift:
        return [f"The interests of {regulars} shift a little at a time, without clear switches."]
    return [f"The {regulars} keep to their interests, as far as their days can show."]


def channel_name(channel: str) -> str:
    return CHANNELS[Channel(channel)]


def _sources(data: ReportData) -> Answer:
    question = "Where do they come from?"
    traffic = data.traffic
    if not (traffic and traffic.knows_sources):
        cause = "The input records no referrer" if traffic else "This model has no visits to go by"
        return Answer("sources", question, [[f"{cause}, so that is not known."]], is_known=False)
    leading = traffic.channels[:LISTED]
    parts: list[Sentence] = [
        [f"{channel_name(channel)} ({percent(share)})"] for channel, share in leading.items()
    ]
    sentences: list[Sentence] = [["From ", *_listing(parts), f", of {pluralize(traffic.visits, 'visit')}."]]
    for host in traffic.hosts(1):
        name = shorten(printable(host.source), HOST_CHARACTERS)
        sentences[0].append(f" The largest single source is {name} ({percent(host.share)}).")
    for row in traffic.specialities([topic.id for topic in data.topics.interests])[:2]:
        sentences.append(
            [
                data.topics.by_id[row.topic],
                f" gets {percent(row.share)} of its visits from {channel_name(row.channel)}, "
                f"against {percent(row.usual)} site-wide.",
            ]
        )
    return Answer("sources", question, sentences)


def _goals(data: ReportData) -> Answer:
    question = "What leads to a goal?"
    traffic = data.traffic
    if not (traffic and traffic.conversions):
        text = (
            "No goal is set, and no likely one was reached often enough to tell. "
            "Name yours with a setting, as in: topiclib report --set goals.pages=/thank-you"
        )
        if data.nouns.is_shop:
            text = "Every row is a purchase already. To compare rates, give the site's views too."
        return Answer("goals", question, [[text]], is_known=False)
    if not traffic.goals_are_guessed:
        sentences = [describe_conversion(data, conversion) for conversion in traffic.conversions[:LISTED]]
        return Answer("goals", question, sentences)
    conversion = traffic.conversions[0]
    guess = f"No goal is set. The {conversion.goal.kind} “{printable(conversion.name)}” looks like one. "
    return Answer("goals", question, [[guess, *describe_conversion(data, conversion)]])


def describe_conversion(data: ReportData, conversion: Conversion) -> Sentence:
    name = f"“{printable(conversion.name)}”"
    if conversion.converted < MIN_CONVERSIONS:
        visits = pluralize(conversion.converted, "visit")
        return [f"Only {visits} went from an interest to {name}, which is too few to compare."]
    overall = f"Of the visits with an interest, {conversion.rate:.1%} reach {name}."
    rows = conversion.rows
    if not conversion.rates_differ:
        return [f"{overall} No interest clearly does better than another."]

    sentence: Sentence = [overall]
    above = rows[rows["low"] > conversion.rate][:LISTED]
    below = rows[rows["high"] < conversion.rate][::-1][:1]
    for lead, chosen in ((" That is highest for ", above), (" It is lowest for ", below)):
        if len(chosen):
            rates: list[Sentence] = [
                [data.topics.by_id[row.topic], f" at {row.rate:.1%}"] for row in chosen.itertuples()
            ]
            sentence += [lead, *_listing(rates), "."]
    return sentence


def _opportunities(data: ReportData) -> Answer:
    nouns = data.nouns
    question = "What should we offer more of?" if nouns.is_shop else "What should we make more of?"
    if len(data.opportunities) < 2:
        return Answer("opportunities", question, [["There are no interests to compare."]], is_known=False)
    sentences: list[Sentence] = [
        [row.topic, _describe_opportunity(row, data)]
        for row in data.opportunities[:LISTED]
        if row.is_promising
    ]
    if any(row.is_promising and row.direction > 0 for row in data.opportunities[:LISTED]):
        sentences.append(["Check whether a rise is only the season's."])
    nothing = f"No interest stands out: none has both firm demand and few {nouns.page}s for it."
    return Answer("opportunities", question, sentences or [[nothing]])


def _describe_opportunity(row: Opportunity, data: ReportData) -> str:
    nouns = data.nouns
    pages = pluralize(row.pages, nouns.page)
    text = f" has {pages}, with {row.ratio:.1f} times the usual {nouns.view}s for each."
    if row.direction > 0:
        text = (
            f" is rising. Lately its {pages} had {row.ratio * row.growth:.1f} times the usual "
            f"{nouns.view}s for each."
        )
    if row.top_page_share >= ONE_PAGE_SHARE:
        text += f" But {percent(row.top_page_share)} of its {nouns.view}s are of one {nouns.page}."
    for conversion in data.traffic.conversions[:1] if data.traffic else ():
        own = conversion.rows[conversion.rows["topic"] == row.topic.id]
        if conversion.rates_differ and len(own):
            text += (
                f" Of its visits, {own['rate'].iloc[0]:.1%} reach “{printable(conversion.name)}”, "
                f"against {conversion.rate:.1%} for all interests."
            )
    return text
