"""Scores as the tables that `evaluate` and `compare` print."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from topiclib.core.formatting import pluralize
from topiclib.core.kinds import has_probabilities
from topiclib.fitted.scores import BASELINES, FORECAST, TOPICS, Evaluation

Scores = Mapping[str, Mapping[str, float]]

_FORECASTS = ("perplexity", "recall_at_10", "ndcg_at_10", "new_recall_at_10")
_TOPICS = ("completion_perplexity", "completion_recall_at_10", "coherence", "diversity")
_LABELS = ("accuracy", "nmi")


def format_evaluation(evaluation: Evaluation) -> str:
    lines = _format_scores(evaluation, evaluation.scores, evaluation.scores, evaluation.verdict).splitlines()
    if evaluation.audience_users:
        listed = pluralize(evaluation.audience_users, "user")
        title = f"Audiences of {listed} for each topic: the share who opened its pages on the held-out days."
        lines += _format_table(title, evaluation.scores, ["audience_hits"])
    if evaluation.next_page_steps:
        steps = pluralize(evaluation.next_page_steps, "step")
        title = f"The next page of new visitors, over {steps}: the mean reciprocal rank in a top 20."
        lines += _format_table(title, evaluation.scores, ["next_page_mrr"])
    return "\n".join(lines)


def format_comparison(evaluations: Sequence[Evaluation]) -> str:
    """A row for each kind: its whole forecast, if it has one, and its topics."""
    baselines = {name: scores for name, scores in evaluations[0].scores.items() if name in BASELINES}
    topics = {evaluation.kind: evaluation.scores.get(TOPICS, {}) for evaluation in evaluations}
    forecasts = {
        evaluation.kind: evaluation.scores.get(FORECAST, topics[evaluation.kind])
        for evaluation in evaluations
    }
    kinds = defaultdict(list)
    for evaluation in evaluations:
        for line in evaluation.verdict:
            kinds[line].append(evaluation.kind)
    # A line that holds for every kind with probabilities is printed without the kinds' names.
    n_probabilistic = sum(map(has_probabilities, topics))
    min_kinds = max(n_probabilistic, min(len(evaluations), 2))
    verdict = [
        line if len(names) >= min_kinds else f"{', '.join(names)}: {line}" for line, names in kinds.items()
    ]
    sizes = max(evaluations, key=lambda evaluation: evaluation.labelled_documents)
    return _format_scores(sizes, baselines | forecasts, baselines | topics, verdict)


def _format_scores(evaluation: Evaluation, forecasts: Scores, topics: Scores, verdict: list[str]) -> str:
    lines = []
    if evaluation.views or evaluation.completed_documents:
        lines += [f"Fitted with {pluralize(evaluation.topics, 'topic')} to the days before {evaluation.cut}."]
    if evaluation.views:
        scored = f"{pluralize(evaluation.views, 'view')} by {pluralize(evaluation.users, 'known user')}"
        how = "each from the day before" if evaluation.mode == "rolling" else "all from the cut"
        title = f"Forecasts for the next {pluralize(evaluation.days, 'day')}, {how}: {scored}."
        lines += _format_table(title, forecasts, _FORECASTS)
        lines.append(
            f"Not scored: {evaluation.uncovered_share:.1%} of views were of pages that no forecast could "
            f"cover, and {evaluation.new_user_share:.1%} were by new users."
        )
    if evaluation.completed_documents:
        scored = pluralize(evaluation.completed_documents, "later document")
        title = f"Topics alone, predicting the hidden half of {scored}."
        lines += _format_table(title, topics, _TOPICS)
    if evaluation.labelled_documents:
        scored = pluralize(evaluation.labelled_documents, "document")
        title = f"Largest topics, from a fit to all days, against the labels of {scored}."
        lines += _format_table(title, topics, _LABELS)
    return "\n".join([*lines, "", *verdict]).strip("\n").lstrip()


def _format_table(title: str, scores: Scores, names: Sequence[str]) -> list[str]:
    heads = (re.sub("^(completion|audience|next_page)_", "", name) for name in names)
    heads = (head.replace("_at_", "@").replace("new_recall", "new") for head in heads)
    lines = ["", title, " " * 28 + "".join(f"{head:>12}" for head in heads)]
    for method, method_scores in scores.items():
        if method_scores.keys() & names:
            cells = "".join(f"{_format_score(method_scores, name):>12}" for name in names)
            lines.append(f"  {method:26}{cells}")
    return lines


def _format_score(scores: Mapping[str, float], name: str) -> str:
    if name not in scores:
        return "-"
    return format(scores[name], ",.2f" if "perplexity" in name else ".3f")
