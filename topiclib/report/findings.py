"""The main findings, in plain sentences. A sentence is a run of texts and topics."""

from collections.abc import Iterator

import numpy as np

from topiclib.evaluation.results import BASELINES, TOPICS
from topiclib.fitted.saved import Record
from topiclib.report.report_data import ReportData
from topiclib.report.topics import Topic
from topiclib.report.trends import GREAT_RATIO
from topiclib.text.formatting import counted

Sentence = list[str | Topic]

NOTABLE_PULL = 0.25
FEW_USERS = 30  # who returned; fewer say nothing of the rest


def findings(data: ReportData) -> dict[str, Sentence]:
    """The findings, by their headings."""
    return dict([_largest(data), *_movers(data), *_users(data), *_cautions(data)])


def verdict(data: ReportData) -> list[str]:
    """Whether the model beat the baselines."""
    if not data.scores:
        return ["This model has not been scored yet. Run topiclib evaluate, which says if it cannot be."]
    if data.scores[0]["views"]:
        return data.scores[0]["verdict"].splitlines()
    found = {
        row["method"]: row["completion_perplexity"] for row in data.scores if row["completion_perplexity"]
    }
    rivals = [name for name in BASELINES if name in found]
    if TOPICS not in found or not rivals:
        return data.scores[0]["verdict"].splitlines()
    ratios = {name: found[TOPICS] / found[name] for name in rivals}
    outcomes = (
        f"{'beat' if ratio < 0.99 else 'lose to' if ratio > 1.01 else 'are level with'} {name} "
        f"({abs(ratio - 1):.0%} {'lower' if ratio < 1 else 'higher'} perplexity)"
        for name, ratio in ratios.items()
    )
    return [
        f"At guessing the hidden half of later {data.nouns.document}s, the topics {' and '.join(outcomes)}."
    ]


def too_many_topics(record: Record) -> str:
    if record.pull < NOTABLE_PULL:
        return ""
    return (
        f"These data cannot support {counted(len(record.topic_ids), 'topic')} of this kind. To predict no "
        f"worse than popularity, they were pulled {record.pull:.0%} of the way towards it: ask for fewer."
    )


def of_outcomes(record: Record) -> str:
    learned = record.learned
    unit = "log odds" if learned["outcome"]["is_binary"] else "the outcome's units"
    text = f"An effect is in {unit}, and compares a topic with the average one, at the same activity."
    for key, name in (("outcome_auc", "AUC"), ("outcome_r2", "R²")):
        if key in learned:
            score = f"a cross-validated {name} of {learned[key]:.2f}"
            text = f"Topics and activity predict the outcome with {score}. {text}"
    return text


def of_links(record: Record) -> str:
    odds = np.exp(np.average(record.learned["link_affinities"], weights=record.origin.shares))
    return (
        f"By its {counted(record.learned['links'], 'link')}, two who share their topics are "
        f"{odds:,.1f} times as likely to be linked as two who share none."
    )


def _largest(data: ReportData) -> tuple[str, Sentence]:
    first, *others = data.topics.by_size
    whole = f"all {data.nouns.view}s" if data.topics.are_probabilities else "the variation"
    second: Sentence = [" Next is ", others[0], f", with {others[0].share:.0%}."] if others else []
    return "Largest", [first, f" takes {first.share:.0%} of {whole}.", *second]


def _movers(data: ReportData) -> Iterator[tuple[str, Sentence]]:
    if not data.trends:
        return
    changes = [change for change in data.trends.changes if change.clear]
    if not changes:
        topic, before, after, _ = data.trends.changes[0]
        nearest: Sentence = [
            " Nearest came ",
            data.topics.by_id[topic],
            f", from {before:.1%} to {after:.1%}.",
        ]
        yield (
            "Over time",
            ["No topic clearly rose or fell.", *(nearest if after > GREAT_RATIO * before else [])],
        )
    for heading, some in (("Rising", changes[:1]), ("Falling", changes[-1:])):
        for topic, before, after, _ in some:
            if (after > before) == (heading == "Rising"):
                verb = "rose" if after > before else "fell"
                yield heading, [data.topics.by_id[topic], f" {verb} from {before:.1%} to {after:.1%}."]
    if latest := data.trends.latest:
        period = data.trends.best_period
        rise = f" rose most in the last {period}, from {latest.before:.1%} to {latest.after:.1%}."
        yield "Lately", [data.topics.by_id[latest.topic], rise]


def _users(data: ReportData) -> Iterator[tuple[str, Sentence]]:
    if not data.people:
        return
    flow, heading = data.people.flow, "Who is changing"
    if flow.sum() < FEW_USERS:
        yield heading, [f"Only {counted(flow.sum(), 'user')} came back on another day: too few to tell."]
        return
    if data.drift and not data.drift.found:
        yield heading, [str(data.drift)]
        return
    moves = flow[[earlier != later for earlier, later in flow.index]]
    sentence: Sentence = [
        f"{moves.sum() / flow.sum():.0%} of returning users have another main topic in their later visits."
    ]
    if len(moves) and moves.iloc[0] >= 5:
        earlier, later = map(data.topics.by_id.__getitem__, moves.index[0])
        sentence += [" The commonest move is from ", earlier, " to ", later, "."]
    yield heading, sentence


def _cautions(data: ReportData) -> Iterator[tuple[str, Sentence]]:
    record, cautions = data.fitted.record, []
    if not record.converged:
        cautions.append("The fit stopped before it had settled: raise model.max_iterations.")
    cautions += filter(None, [too_many_topics(record)])
    if reason := data.fitted.refit_reason:
        cautions.append(f"A new fit is due: {reason}.")
    if cautions:
        yield "Take care", [" ".join(cautions)]
