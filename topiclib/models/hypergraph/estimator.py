"""The hypergraph model's fit loop and estimator."""

from __future__ import annotations

import math
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from topiclib.core.errors import InputError
from topiclib.core.numerics.convergence import Monitor, parameters_per_view
from topiclib.core.settings.values import check_choice
from topiclib.core.settings.windows import Window
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.corpus.dates import window_starts
from topiclib.inference.interface import Factors
from topiclib.inference.passes import largest_first
from topiclib.inference.states import Columns
from topiclib.inference.topic_count import Choice
from topiclib.models.hypergraph import tuning
from topiclib.models.hypergraph.base_rates import BaseRates, from_ratios, with_time_penalty
from topiclib.models.hypergraph.factors import DocumentStatistics, HypergraphFactors
from topiclib.models.hypergraph.inference import WindowedTopics
from topiclib.models.hypergraph.links import LINKS, LinkName
from topiclib.models.hypergraph.objective import Objective, TopicStacks
from topiclib.models.hypergraph.passes import Likelihood, weights
from topiclib.models.hypergraph.solvers import SOLVERS, SolverName, solve
from topiclib.models.hypergraph.summary import HypergraphSummary
from topiclib.models.moving.changes import TopicViews
from topiclib.models.moving.estimator import MovingTopicsModel
from topiclib.models.moving.timeline import Timeline
from topiclib.models.moving.windows import Windows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AUTO_ENTRIES = 5_000_000  # windows × pages × topics; the driver needs about 250 bytes for each


class HypergraphModel(MovingTopicsModel):
    """Topics that move from window to window, each with the pages that occur in it and how often they repeat.

    It takes the arguments of `TopicModel`, the `window` of `MovingTopicsModel`, and:

    Args:
        link: How a mix gives the chance that a page occurs. "exposure" allows for a document's size, and
            "paper" does not.
        time_penalty: Ties each window's topics to their average. 0 leaves them independent, and "auto"
            chooses on held-out documents.
        solver: "multiplicative" or "gradient". It changes the way to the optimum, and not the objective.

    Example:
        >>> HypergraphModel(n_topics=2, window="day").fit(corpus).topics()["window"].nunique()
        2
    """

    kind = "hypergraph"
    _sums = 3
    _summary = HypergraphSummary

    def __init__(
        self,
        n_topics: int | Literal["auto"] = "auto",
        seed: int = 0,
        window: Window = "auto",
        *,
        link: LinkName = "exposure",
        time_penalty: float | Literal["auto"] = "auto",
        solver: SolverName = "multiplicative",
        max_iterations: int = 200,
        tolerance: float = 1e-4,
    ) -> None:
        super().__init__(n_topics, seed, window, max_iterations=max_iterations, tolerance=tolerance)
        self.link = check_choice("link", link, list(LINKS))
        self.solver = check_choice("solver", solver, list(SOLVERS))
        is_weight = isinstance(time_penalty, Real) and 0 <= float(time_penalty) < math.inf
        if time_penalty != "auto" and not is_weight:
            raise InputError(f"time_penalty must be 'auto' or a number of 0 or more, not {time_penalty!r}")
        self.time_penalty = time_penalty if time_penalty == "auto" else float(time_penalty)

    def plot_repetition(self) -> Figure:
        """Draws occurrence against repetition for each topic's pages, with tails from the first window."""
        return self._plot("repetition")

    def _choose(self, corpus: CorpusData, max_topics: int) -> Choice:
        return tuning.choose_topics(corpus.bounded, self.seed, self._topic_limit(corpus, max_topics))

    def _fit(self, corpus: CorpusData, n_topics: int, monitor: Monitor) -> tuple[Factors, np.ndarray]:
        corpus = corpus.bounded
        windows = Windows.from_corpus(corpus, self.window, n_topics, AUTO_ENTRIES)
        time_weight = self.time_penalty if isinstance(self.time_penalty, float) else None
        (likelihood, ratios), time_weights = tuning.start(
            corpus, n_topics, LINKS[self.link], windows.period, time_weight, self.seed
        )
        base_rates = corpus.blocks().sum(partial(BaseRates.from_block, n_pages=corpus.n_pages))
        priors = with_time_penalty(base_rates.priors(likelihood, windows.visits), time_weights, ratios)
        groups = corpus.blocks(windows.period).groups(partial(_window_start, period=windows.period))
        starts = windows.starts.tolist()

        def each_window(task: Any, topics: TopicStacks) -> list[Any]:
            """Sums a task over each window's blocks, under that window's P and A."""
            tasks = {
                start: partial(task, p=p, a=a) for start, (p, a) in zip(starts, topics.windows(), strict=True)
            }
            sums = groups.sum(tasks)
            return [sums[start] for start in starts]

        objective = Objective(partial(each_window, likelihood.expect_block), priors)
        n_observations = corpus.size.non_zeros + likelihood.worth * base_rates.repeats.sum()
        noise = parameters_per_view(base_rates.visits, n_topics)
        point = solve(
            objective, from_ratios(ratios, priors), SOLVERS[self.solver], monitor, n_observations, noise
        )

        window_views = each_window(partial(_topic_views, likelihood=likelihood), point.topics)
        order, shares = largest_first(np.sum(window_views, axis=0))
        stacks = TopicStacks(*(stack[..., order].astype(np.float32) for stack in point.topics))
        windowed = WindowedTopics(
            likelihood, Timeline(windows.period, windows.starts.astype(np.int32)), stacks
        )
        fitted = HypergraphFactors(
            windowed,
            HypergraphFactors.posteriors_at(point, order),
            TopicViews.from_corpus(corpus, windowed.timeline, windowed.inference.topics),
            DocumentStatistics(
                base_rates.mean_size,
                base_rates.median_size,
                float(base_rates.visits.sum() / corpus.size.views),
            ),
            time_weights,
        )
        return fitted, shares

    def _restore(self, matrices: Columns, learned: dict[str, Any]) -> Factors:
        return HypergraphFactors.read(LINKS[self.link], matrices, learned)


def _window_start(block: Block, period: Window) -> int:
    return int(window_starts(block.days[:1], period)[0])


def _topic_views(block: Block, p: np.ndarray, a: np.ndarray, likelihood: Likelihood) -> np.ndarray:
    """(topics,) the block's views, shared out by each document's mix."""
    mixes = weights(likelihood.mixes(block.documents, p, a), likelihood.n_topics)
    return np.einsum("d,dk->k", block.documents.totals, mixes)
