"""Learns a forecast's weights by rehearsing the last days of a corpus: each is forecast, and then learned.

Topics, popularity and neighbours are first summed without those days, or they would look too good.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from topiclib.core.numerics.blas import one_blas_thread
from topiclib.corpus.blocks import Block, Documents
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import Draws, in_one_order
from topiclib.engines import Blocks
from topiclib.inference.forecast import optimising
from topiclib.inference.forecast.backtest import Backtest
from topiclib.inference.forecast.neighbours import USER_PAGES, Neighbours
from topiclib.inference.forecast.popularity import Popularity, Scales
from topiclib.inference.forecast.site import SiteState
from topiclib.inference.forecast.weights import HORIZONS, LearnedWeights, WeightSpace, horizon_of
from topiclib.inference.interface import Inference
from topiclib.inference.passes import topics_from
from topiclib.inference.states import States, visits_of

MOST_DAYS = 14  # with views are rehearsed, and at most a third of all
MOST_NUMBERS = 100_000_000  # days × pages × numbers for each page, which one task holds
LEAST_DAYS = 5  # that it must have room for. Otherwise only the most read pages are rehearsed
SAMPLE_DAYS = 3_000  # user-days that are forecast
SAMPLE_HISTORY = 600_000  # the non-zeros before each of those, in all
NEIGHBOUR_NON_ZEROS = 1_000_000


class _RehearsalSums(NamedTuple):
    page_counts: np.ndarray  # (pages, topics) before the rehearsed days
    views: np.ndarray  # (rehearsed days, pages)
    visits: np.ndarray  # likewise
    returns: int  # user-days on them, of users who had been there before
    history: int  # the non-zeros before each of those


class _Rehearsal(NamedTuple):
    site: SiteState  # before the first of the days
    days: np.ndarray
    sums: _RehearsalSums
    weight: float  # the users that each one in the sample stands for


def site_before(corpus: CorpusData, topics: np.ndarray, cut: int, scales: Scales) -> SiteState:
    blocks = corpus.bounded.blocks()
    n_pages = len(topics)
    size = corpus.bounded.size
    popularity = blocks.sum(partial(Popularity.of, n_pages=n_pages, cut=cut, scales=scales))
    fraction = min(NEIGHBOUR_NON_ZEROS / min(max(size.non_zeros, 1), USER_PAGES * size.users), 1.0)
    neighbours = blocks.gather(
        partial(_pick_before, cut=cut, draws=corpus.draws(0), fraction=fraction),
        partial(_neighbours, n_pages=n_pages, cut=cut, scales=scales, weight=1 / fraction),
    )
    return SiteState(topics, popularity, neighbours, scales, cut)


def learn_weights(
    corpus: CorpusData,
    blocks: Blocks[Block],
    inference: Inference,
    scales: Scales,
    spaces: Sequence[WeightSpace],
    horizons: int = len(HORIZONS),
) -> list[list[LearnedWeights]]:
    """For each space, the weights of each horizon. Those past the first so many are the same as the last.

    `blocks` are the corpus's, perhaps with the inference's state on them.
    """
    if (most := _page_days(inference) // LEAST_DAYS) < len(inference.topics):
        keep = partial(_first_pages, n_pages=most)
        topics = inference.topics[:most]
        corpus = corpus.mapped(keep)
        blocks = blocks.map(keep)
        inference = inference.with_topics(topics / np.abs(topics).sum(axis=0, dtype=np.float64))
    days = _rehearsed_days(corpus, inference)
    bounded = corpus.bounded.blocks()
    sums = bounded.sum(partial(_sums, inference=inference, days=days)) if len(days) else None
    if not sums or not sums.returns:
        return [[optimising.best([], space, space.guess)] * len(HORIZONS) for space in spaces]
    fraction = min(SAMPLE_DAYS / sums.returns, SAMPLE_HISTORY / max(sums.history, 1), 1.0)
    site = site_before(corpus, topics_from(sums.page_counts), int(days[0]), scales)
    return blocks.gather(
        partial(_pick_returning, cut=site.cut, draws=corpus.draws(0), fraction=fraction),
        partial(
            _learn,
            rehearsal=_Rehearsal(site, days, sums, 1 / fraction),
            inference=inference,
            spaces=spaces,
            horizons=horizons,
        ),
    )


def _rehearsed_days(corpus: CorpusData, inference: Inference) -> np.ndarray:
    first, last = corpus.day_numbers
    documents = corpus.blocks().sum(partial(_days, first=first, last=last))
    days = first + np.flatnonzero(documents)
    n_days = max(min(MOST_DAYS, len(days) // 3, _page_days(inference) // len(inference.topics)), 1)
    return days[1:][-n_days:]


def _page_days(inference: Inference) -> int:
    return MOST_NUMBERS // (inference.topics.shape[1] + 30)


def _first_pages(block: Block, n_pages: int) -> Block:
    return replace(block, documents=block.documents.where(block.documents.pages < n_pages))


def _days(block: Block, first: int, last: int) -> np.ndarray:
    return np.bincount(block.days - first, minlength=last - first + 1)


def _sums(block: Block, inference: Inference, days: np.ndarray) -> _RehearsalSums:
    n_pages = len(inference.topics)
    later = block.take_days(block.days >= days[0])
    cells = np.searchsorted(days, later.days)[later.documents.rows] * n_pages + later.documents.pages
    views, visits = (
        np.bincount(cells, values, len(days) * n_pages).reshape(len(days), n_pages).astype(np.float64)
        for values in (later.documents.counts, None)
    )
    returns = (block.days >= days[0]) & (block.gaps > 0)
    starts = block.documents.starts
    history = starts[:-1] - starts[block.user_starts[block.document_users]]
    page_counts = inference.page_counts(block.take_days(block.days < days[0]))
    return _RehearsalSums(page_counts, views, visits, int(returns.sum()), int(history[returns].sum()))


def _pick_before(block: Block, cut: int, draws: Draws, fraction: float) -> Block:
    block = block.take_users(np.flatnonzero(draws.of_users(block) < fraction))
    return block.take_days(block.days < cut)


def _neighbours(picks: list[Block], n_pages: int, cut: int, scales: Scales, weight: float) -> Neighbours:
    sample = in_one_order(picks)
    views = sample.pooled().documents
    visits = visits_of(sample, views, cut - 1 - sample.days, scales.history[-1:])[:, 0]
    nothing = Documents.empty(len(sample.users))
    return Neighbours.none(n_pages).update(nothing, views._replace(counts=visits), n_pages, 1.0, weight)


def _pick_returning(block: Block, cut: int, draws: Draws, fraction: float) -> Block:
    returning = (block.last_days >= cut) & (block.active_days > 1)
    return block.take_users(np.flatnonzero(returning & (draws.of_users(block) < fraction)))


def _learn(
    picks: list[Block],
    rehearsal: _Rehearsal,
    inference: Inference,
    spaces: Sequence[WeightSpace],
    horizons: int,
) -> list[list[LearnedWeights]]:
    """Learns the weights on a sample. Each horizon starts from the one before it."""
    with one_blas_thread():
        backtests: list[list[Backtest]] = [[] for _ in HORIZONS]
        for days_ahead, backtest in _backtests(in_one_order(picks), rehearsal, inference, horizons):
            if horizon_of(days_ahead) < horizons:
                backtests[horizon_of(days_ahead)].append(backtest)
        result = []
        for space in spaces:
            found = [optimising.best(backtests[0], space, space.guess)]
            for further in backtests[1:]:
                found.append(optimising.best(further, space, found[-1].weights))
            result.append(found)
    return result


def _backtests(
    sample: Block, rehearsal: _Rehearsal, inference: Inference, horizons: int
) -> Iterator[tuple[int, Backtest]]:
    """Each day is forecast from its eve, and from one earlier day, which takes turns among the horizons."""
    sites = [rehearsal.site]
    page_counts = rehearsal.sums.page_counts
    for place, day in enumerate(rehearsal.days.tolist()):
        site = sites[-1]
        today, before = _day_and_states(sample, day, site, inference)
        if before:
            yield day - site.cut + 1, Backtest(site, before, today)
        wanted = 1 + place % (len(HORIZONS) - 1)
        further = [one for one in sites[:-1] if horizon_of(day - one.cut + 1) == wanted]
        if further and wanted < horizons:
            earlier = further[place // 2 % len(further)]
            returned, states = _day_and_states(sample, day, earlier, inference)
            if states:
                yield day - earlier.cut + 1, Backtest(earlier, states, returned)

        views = rehearsal.sums.views[place]
        visits = rehearsal.sums.visits[place]
        per_visit = (page_counts.sum() + 1) / (site.popularity.visits.sum() + 1)
        page_counts = page_counts + per_visit * visits[:, None] * _topics_of_pages(
            site, page_counts, before, today
        )
        neighbours = (
            site.neighbours_after(today, before, len(views), rehearsal.weight) if before else site.neighbours
        )
        popularity = site.popularity.update(day + 1 - site.cut, views, visits, site.scales)
        sites.append(
            replace(
                site,
                topics=topics_from(page_counts),
                popularity=popularity,
                neighbours=neighbours,
                cut=day + 1,
            )
        )


def _day_and_states(
    sample: Block, day: int, site: SiteState, inference: Inference
) -> tuple[Block, States | None]:
    """The day and the earlier states of the known users who come on it."""
    owners = sample.document_users
    known = sample.days[sample.user_starts[:-1]] < site.cut
    chosen = np.zeros(len(sample.users), bool)
    chosen[owners[sample.days == day]] = True
    chosen = (chosen & known)[owners]
    today = sample.take_days(chosen & (sample.days == day))
    past = sample.take_days(chosen & (sample.days < site.cut))
    if not len(today.users):
        return today, None
    return today, States.of_block(past, inference.with_topics(site.topics).outlook(past), site.scales.history)


def _topics_of_pages(
    site: SiteState, page_counts: np.ndarray, before: States | None, today: Block
) -> np.ndarray:
    """(pages, topics) how a day's visits are shared out, as far as the sample and the earlier days tell."""
    sizes = page_counts.sum(axis=0) + 1
    shares = site.topics * sizes
    shares /= shares.sum(axis=1, keepdims=True)
    if before:
        rows = today.documents.rows
        pages = today.documents.pages
        found = before.outlook.now[rows] * site.topics[pages]
        np.add.at(shares, pages, 3 * found / found.sum(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)
