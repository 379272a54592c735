"""The hypergraph model's fit loop and estimator."""

from __future__ import annotations

import math
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np

from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.corpus.dates import Window, window_starts
from topiclib.errors import InputError
from topiclib.inference.interface import Factors
from topiclib.inference.passes import largest_first
from topiclib.inference.states import Columns
from topiclib.inference.topic_count import Choice
from topiclib.models.base import TopicModel
from topiclib.models.hypergraph import tuning
from topiclib.models.hypergraph.base_rates import BaseRates, tied, topics_from
from topiclib.models.hypergraph.factors import DocumentStatistics, HypergraphFactors
from topiclib.models.hypergraph.inference import WindowedTopics
from topiclib.models.hypergraph.links import LINKS, LinkName
from topiclib.models.hypergraph.objective import Objective, TopicStacks
from topiclib.models.hypergraph.passes import Likelihood, weights
from topiclib.models.hypergraph.solvers import SOLVERS, SolverName, solve
from topiclib.models.hypergraph.windows import MAX_ENTRIES, Windows
from topiclib.numerics.convergence import Monitor, noise_of
from topiclib.settings.values import one_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class HypergraphModel(TopicModel):
    """Topics that move from window to window, each with the pages that occur in it and how often they repeat.

    It takes the arguments of `TopicModel`, and:

    Args:
        window: "day", "week", "month" or "year". "auto" takes the shortest that gives at most 24 windows.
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

    def __init__(
        self,
        n_topics: int | Literal["auto"] = "auto",
        seed: int = 0,
        window: Window | Literal["auto"] = "auto",
        *,
        link: LinkName = "exposure",
        time_penalty: float | Literal["auto"] = "auto",
        solver: SolverName = "multiplicative",
        max_iterations: int = 200,
        tolerance: float = 1e-4,
    ) -> None:
        super().__init__(n_topics, seed, max_iterations=max_iterations, tolerance=tolerance)
        self.window = one_of("window", window, ("auto", *get_args(Window)))
        self.link = one_of("link", link, list(LINKS))
        self.solver = one_of("solver", solver, list(SOLVERS))
        if time_penalty != "auto" and not (
            isinstance(time_penalty, Real) and 0 <= float(time_penalty) < math.inf
        ):
            raise InputError(f"time_penalty must be 'auto' or a number of 0 or more, not {time_penalty!r}")
        self.time_penalty = time_penalty if time_penalty == "auto" else float(time_penalty)

    def changes(self) -> Any:
        """Returns the pages that rose and fell most in each topic, from each window to the next."""
        return self._fitted.table("changes").frame()

    def plot_repetition(self) -> Figure:
        """Draws occurrence against repetition for each topic's pages, with tails from the first window."""
        return self._plot("repetition")

    def _choose(self, corpus: CorpusData, most: int) -> Choice:
        entries = Windows.of(corpus, self.window, n_topics=2).entries // 2
        return tuning.choose_topics(corpus.bounded, self.seed, min(most, MAX_ENTRIES // entries))

    def _fit(self, corpus: CorpusData, n_topics: int, monitor: Monitor) -> tuple[Factors, np.ndarray]:
        corpus = corpus.bounded
        pages, windows = corpus.vocabulary.pages, Windows.of(corpus, self.window, n_topics)
        given = self.time_penalty if isinstance(self.time_penalty, float) else None
        (likelihood, ratios), time_weights = tuning.start(
            corpus, n_topics, LINKS[self.link], windows.period, given, self.seed
        )
        usual = corpus.blocks().sum(partial(BaseRates.of_block, n_pages=len(pages)))
        factors = tied(usual.factors(likelihood, windows.visits), time_weights, ratios)
        groups = corpus.blocks(windows.period).groups(partial(_window_of, period=windows.period))
        starts = windows.starts.tolist()

        def each_window(task: Any, topics: TopicStacks) -> list[Any]:
            tasks = {
                start: partial(task, p=p, a=a) for start, (p, a) in zip(starts, topics.windows(), strict=True)
            }
            sums = groups.sum(tasks)
            return [sums[start] for start in starts]

        objective = Objective(partial(each_window, likelihood.expect_block), factors)
        counted = corpus.size.non_zeros + likelihood.worth * usual.repeats.sum()
        noise = noise_of(usual.visits, n_topics)
        point = solve(objective, topics_from(ratios, factors), SOLVERS[self.solver], monitor, counted, noise)

        views, led = np.swapaxes(each_window(partial(_views, likelihood=likelihood), point.topics), 0, 1)
        order, shares = largest_first(views.sum(axis=0))
        stacks = TopicStacks(*(stack[..., order].astype(np.float32) for stack in point.topics))
        result = HypergraphFactors(
            WindowedTopics(likelihood, windows.starts, stacks),
            HypergraphFactors.posteriors_at(point, order),
            led[:, order],
            DocumentStatistics(
                usual.mean_size, usual.median_size, float(usual.visits.sum() / corpus.size.views)
            ),
            windows.period,
            time_weights,
        )
        return result, shares

    def _restore(self, matrices: Columns, learned: dict[str, Any]) -> Factors:
        return HypergraphFactors.read(LINKS[self.link], matrices, learned)


class _TopicSizes(NamedTuple):
    views: np.ndarray  # (topics,)
    led: np.ndarray  # (topics,) the documents in which each is the largest


def _window_of(block: Block, period: Window) -> int:
    return int(window_starts(block.days[:1], period)[0])


def _views(block: Block, p: np.ndarray, a: np.ndarray, likelihood: Likelihood) -> _TopicSizes:
    mixes = weights(likelihood.mixes(block.documents, p, a), likelihood.n_topics)
    led = np.bincount(mixes.argmax(axis=1), block.documents.totals > 0, likelihood.n_topics)
    return _TopicSizes(np.einsum("d,dk->k", block.documents.totals, mixes), led)
