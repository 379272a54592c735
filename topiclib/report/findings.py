"""The main findings, in plain sentences. A sentence is a run of texts and topics."""

from collections.abc import Iterator

from topiclib.core.formatting import pluralize, printable, shorten
from topiclib.core.nouns import Nouns
from topiclib.fitted.saved import Record
from topiclib.fitted.scores import BASELINES, TOPICS
from topiclib.report.report_data import ReportData
from topiclib.report.topics import Topic, Topics
from topiclib.report.trends import Trends

Sentence = list[str | Topic]

NOTABLE_SHRINKAGE = 0.25
ONE_PAGE_SHARE = 0.8
FEW_PAGES = 10
COMMON_MOVE = 5  # users who made the same move, for it to be named
FEW_USERS = 30  # with fewer regular users, nothing is said of who is changing


def findings(data: ReportData) -> dict[str, Sentence]:
    """The findings, by their headings."""
    return dict(
        [
            *_cautions(data),
            *_trend_findings(data),
            _largest_topic(data),
            *_user_findings(data),
            *_model_findings(data),
        ]
    )


def verdict(data: ReportData) -> list[str]:
    """Whether the model beat the baselines."""
    if not data.scores:
        return ["This model has not been scored yet. Run topiclib evaluate, which says if it cannot be."]
    if data.scores[0]["views"]:
        return data.scores[0]["verdict"].splitlines()
    perplexities = {
        row["method"]: row["completion_perplexity"] for row in data.scores if row["completion_perplexity"]
    }
    baselines = [name for name in BASELINES if name in perplexities]
    if TOPICS not in perplexities or not baselines:
        return data.scores[0]["verdict"].splitlines()
    ratios = {name: perplexities[TOPICS] / perplexities[name] for name in baselines}
    outcomes = [_against_baseline(name, ratio) for name, ratio in ratios.items()]
    return [
        f"At guessing the hidden half of later {data.nouns.document}s, the topics {' and '.join(outcomes)}."
    ]


def _against_baseline(baseline: str, ratio: float) -> str:
    """`ratio` is the topics' perplexity over the baseline's."""
    if ratio < 0.99:
        verb = "beat"
    elif ratio > 1.01:
        verb = "lose to"
    else:
        verb = "are level with"
    return f"{verb} {baseline} ({abs(ratio - 1):.0%} {'lower' if ratio < 1 else 'higher'} perplexity)"


def too_many_topics(record: Record) -> str:
    """A caution if the topics were shrunk far towards popularity, and otherwise an empty string."""
    if record.pull < NOTABLE_SHRINKAGE:
        return ""
    return (
        f"These data cannot support {pluralize(len(record.topic_ids), 'topic')} of this kind. To predict no "
        f"worse than popularity, they were pulled {record.pull:.0%} of the way towards it: ask for fewer."
    )


def too_little_content(topics: Topics, nouns: Nouns) -> str:
    """A caution if one page dominates or there are very few, and otherwise an empty string."""
    if not topics.are_probabilities:
        return ""
    shares = topics.values @ topics.shares
    if shares.max() >= ONE_PAGE_SHARE:
        name = shorten(printable(topics.names["page"][shares.argmax()]), 60)
        cause = f"one {nouns.page}, {name}, takes {shares.max():.0%} of all {nouns.view}s"
    elif len(shares) < FEW_PAGES:
        cause = f"the model has only {pluralize(len(shares), nouns.page)}"
    else:
        return ""
    return f"There is too little content for topics to say much: {cause}."


def movement(trends: Trends, topic: int) -> str:
    """What a topic is doing now, as a sentence without its subject."""
    now = trends.latest[topic]
    text = f"had {now.after:.1%} {now.recent}, which is no clear change."
    if change := trends.changes.get(topic):
        verb = "rose" if change.after > change.before else "fell"
        text = f"{verb} to {change.after:.1%} {change.recent}, from {change.before:.1%} {change.earlier}."
        if change.recent != now.recent:
            text += f" It had {now.after:.1%} {now.recent}."
    if peak := trends.peak(topic):
        text += f" It peaked at {peak.share:.1%} in {peak.when}."
    return text


def _largest_topic(data: ReportData) -> tuple[str, Sentence]:
    first, *others = data.topics.by_size
    total = f"all {data.nouns.view}s" if data.topics.are_probabilities else "the variation"
    second: Sentence = [" Next is ", others[0], f", with {others[0].share:.0%}."] if others else []
    return "Largest", [
        "The topic ",
        first,
        f" takes {first.share:.0%} of {total}, over the whole span.",
        *second,
    ]


def _trend_findings(data: ReportData) -> Iterator[tuple[str, Sentence]]:
    """The leading rising topic, and the leading falling one."""
    if not data.trends:
        return
    changes = list(data.trends.changes.values())
    if not changes:
        yield "Now", [f"No topic is clearly rising or falling, as of {data.fitted.record.last_day}."]
    leading = {change.after > change.before: change for change in reversed(changes)}
    for change in sorted(leading.values(), key=lambda change: (change.rank[0], change.after < change.before)):
        text = f" {movement(data.trends, change.topic)}"
        yield (
            "Rising" if change.after > change.before else "Falling",
            ["The topic ", data.topics.by_id[change.topic], text],
        )


def _user_findings(data: ReportData) -> Iterator[tuple[str, Sentence]]:
    people = data.people
    if not people:
        return
    heading = "Who is changing"
    regulars = pluralize(people.testable, f"regular {data.nouns.user}")
    if people.testable < FEW_USERS:
        yield heading, [f"There are too few regular {data.nouns.user}s to tell."]
    elif data.drift and not data.drift.shows_drift:
        yield heading, [str(data.drift)]
    elif not people.have_moved:
        yield (
            heading,
            [f"Of {regulars}, no more changed their interests {people.span} than chance would give."],
        )
    else:
        share = len(people.moves) / people.testable
        pairs = people.moves.value_counts(["from_topic", "to_topic"])
        sentence: Sentence = [
            f"{share:.0%} of {regulars} made a lasting change of interest {people.span}, "
            "where chance would give about 1%."
        ]
        if pairs.iloc[0] >= COMMON_MOVE:
            earlier, later = (data.topics.by_id[topic] for topic in pairs.index[0])
            sentence += [" The commonest is from ", earlier, " to ", later, "."]
        yield heading, sentence


def _model_findings(data: ReportData) -> Iterator[tuple[str, Sentence]]:
    """The findings that this kind of model adds."""
    for heading, pieces in data.summary.findings(data.nouns).items():
        yield heading, [piece if isinstance(piece, str) else data.topics.by_id[piece] for piece in pieces]


def _cautions(data: ReportData) -> Iterator[tuple[str, Sentence]]:
    record = data.fitted.record
    cautions = []
    if not record.converged:
        cautions.append("The fit stopped before it had settled: raise model.max_iterations.")
    cautions += filter(None, [too_many_topics(record), too_little_content(data.topics, data.nouns)])
    if reason := data.fitted.refit_reason:
        cautions.append(f"A new fit is due: {reason}.")
    if cautions:
        yield "Take care", [" ".join(cautions)]
