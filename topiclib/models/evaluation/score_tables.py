"""Scores as the tables that `evaluate` and `compare` print."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from topiclib.core.formatting import counted
from topiclib.core.kinds import has_probabilities
from topiclib.fitted.scores import BASELINES, FORECAST, TOPICS, Evaluation

Scores = Mapping[str, Mapping[str, float]]

_FORECASTS = ("perplexity", "recall_at_10", "ndcg_at_10", "new_recall_at_10")
_TOPICS = ("completion_perplexity", "completion_recall_at_10", "coherence", "diversity")
_LABELS = ("accuracy", "nmi")


def evaluated(result: Evaluation) -> str:
    return _sheet(result, result.scores, result.scores, result.verdict)


def compared(results: Sequence[Evaluation]) -> str:
    """A row for each kind: its whole forecast, if it has one, and its topics."""
    baselines = {name: scores for name, scores in results[0].scores.items() if name in BASELINES}
    topics = {found.kind: found.scores.get(TOPICS, {}) for found in results}
    forecasts = {found.kind: found.scores.get(FORECAST, topics[found.kind]) for found in results}
    kinds = defaultdict(list)
    for found in results:
        for line in found.verdict:
            kinds[line].append(found.kind)
    alike = sum(map(has_probabilities, topics))  # the others speak for themselves
    most = max(alike, min(len(results), 2))
    verdict = [line if len(of) >= most else f"{', '.join(of)}: {line}" for line, of in kinds.items()]
    sizes = max(results, key=lambda found: found.labelled_documents)
    return _sheet(sizes, baselines | forecasts, baselines | topics, verdict)


def _sheet(about: Evaluation, forecasts: Scores, topics: Scores, verdict: list[str]) -> str:
    lines = []
    if about.views or about.completed_documents:
        lines += [f"Fitted with {counted(about.topics, 'topic')} to the days before {about.cut}."]
    if about.views:
        scored = f"{counted(about.views, 'view')} by {counted(about.users, 'known user')}"
        how = "each from the day before" if about.mode == "rolling" else "all from the cut"
        title = f"Forecasts for the next {counted(about.days, 'day')}, {how}: {scored}."
        lines += _section(title, forecasts, _FORECASTS)
        lines.append(
            f"Not scored: {about.uncovered_share:.1%} of views were of pages that no forecast could cover, "
            f"and {about.new_user_share:.1%} were by new users."
        )
    if about.completed_documents:
        scored = counted(about.completed_documents, "later document")
        title = f"Topics alone, predicting the hidden half of {scored}."
        lines += _section(title, topics, _TOPICS)
    if about.labelled_documents:
        scored = counted(about.labelled_documents, "document")
        title = f"Largest topics, from a fit to all days, against the labels of {scored}."
        lines += _section(title, topics, _LABELS)
    return "\n".join([*lines, "", *verdict]).strip("\n").lstrip()


def _section(title: str, scores: Scores, names: Sequence[str]) -> list[str]:
    heads = (
        name.removeprefix("completion_").replace("_at_", "@").replace("new_recall", "new") for name in names
    )
    lines = ["", title, " " * 28 + "".join(f"{head:>12}" for head in heads)]
    for method, found in scores.items():
        if found.keys() & names:
            cells = (
                format(found[n], ",.2f" if "perplexity" in n else ".3f") if n in found else "-" for n in names
            )
            lines.append(f"  {method:26}{''.join(f'{cell:>12}' for cell in cells)}")
    return lines
