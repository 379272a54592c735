"""Learns a forecast's weights by replaying the last days of a corpus: each is forecast, and then learned.

Topics, popularity and neighbours are first summed without those days, so that the days are held out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from topiclib.core.numerics.blas import one_blas_thread
from topiclib.corpus.blocks import Block, Documents
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import Draws, merge_samples
from topiclib.engines import Blocks
from topiclib.inference.forecast import optimising
from topiclib.inference.forecast.backtest import Backtest
from topiclib.inference.forecast.neighbours import USER_PAGES, Neighbours
from topiclib.inference.forecast.popularity import Popularity, Scales
from topiclib.inference.forecast.site import SiteState
from topiclib.inference.forecast.weights import HORIZONS, LearnedWeights, WeightSpace, horizon_of
from topiclib.inference.interface import Inference
from topiclib.inference.passes import topics_from
from topiclib.inference.states import States, decayed_visits

MAX_DAYS = 14  # the most days with views to replay
REPLAYED_SHARE = 0.7  # of all days, at most. Weights from a day or two would fit their accidents
MAX_NUMBERS = 100_000_000  # the memory of the one task, in days × pages × numbers for each page
MIN_DAYS = 5  # if that memory holds fewer days, only the most viewed pages are replayed
SAMPLE_DAYS = 3_000  # user-days that are forecast
SAMPLE_HISTORY = 600_000  # the total non-zeros in the histories of those user-days
NEIGHBOUR_NON_ZEROS = 1_000_000


class _ReplaySums(NamedTuple):
    page_counts: np.ndarray  # (pages, topics) before the replayed days
    views: np.ndarray  # (replayed days, pages)
    visits: np.ndarray  # (replayed days, pages)
    returns: int  # user-days on the replayed days, of users who had been there before
    history: int  # the total non-zeros in the histories of those user-days


class _Replay(NamedTuple):
    site: SiteState  # before the first of the days
    days: np.ndarray
    sums: _ReplaySums
    weight: float  # the users that each one in the sample stands for


def site_before(corpus: CorpusData, topics: np.ndarray, cut: int, scales: Scales) -> SiteState:
    """The site's state from the days before `cut`."""
    blocks = corpus.bounded.blocks()
    n_pages = len(topics)
    size = corpus.bounded.size
    popularity = blocks.sum(partial(Popularity.of, n_pages=n_pages, cut=cut, scales=scales))
    fraction = min(NEIGHBOUR_NON_ZEROS / min(max(size.non_zeros, 1), USER_PAGES * size.users), 1.0)
    neighbours = blocks.gather(
        partial(_pick_before, cut=cut, draws=corpus.draws(0), fraction=fraction),
        partial(_learn_neighbours, n_pages=n_pages, cut=cut, scales=scales, weight=1 / fraction),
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
    """For each space, the weights of each horizon. Only the first `horizons` are learned; the last repeats.

    `blocks` are the corpus's, perhaps with the inference's state on them.
    """
    max_pages = _max_page_days(inference) // MIN_DAYS
    if max_pages < len(inference.topics):
        truncate = partial(_first_pages, n_pages=max_pages)
        topics = inference.topics[:max_pages]
        corpus = corpus.map_blocks(truncate)
        blocks = blocks.map(truncate)
        inference = inference.with_topics(topics / np.abs(topics).sum(axis=0, dtype=np.float64))
    days = _replayed_days(corpus, inference)
    bounded = corpus.bounded.blocks()
    sums = bounded.sum(partial(_replay_sums, inference=inference, days=days)) if len(days) else None
    if not sums or not sums.returns:
        return [[optimising.fit_weights([], space, space.guess)] * len(HORIZONS) for space in spaces]
    fraction = min(SAMPLE_DAYS / sums.returns, SAMPLE_HISTORY / max(sums.history, 1), 1.0)
    site = site_before(corpus, topics_from(sums.page_counts), int(days[0]), scales)
    return blocks.gather(
        partial(_pick_returning, cut=site.cut, draws=corpus.draws(0), fraction=fraction),
        partial(
            _learn,
            replay=_Replay(site, days, sums, 1 / fraction),
            inference=inference,
            spaces=spaces,
            horizons=horizons,
        ),
    )


def _replayed_days(corpus: CorpusData, inference: Inference) -> np.ndarray:
    first, last = corpus.day_numbers
    documents = corpus.blocks().sum(partial(Block.documents_per_day, first=first, last=last))
    days = first + np.flatnonzero(documents)
    n_days = max(
        min(MAX_DAYS, int(REPLAYED_SHARE * len(days)), _max_page_days(inference) // len(inference.topics)), 1
    )
    return days[1:][-n_days:]


def _max_page_days(inference: Inference) -> int:
    return MAX_NUMBERS // (inference.topics.shape[1] + 30)


def _first_pages(block: Block, n_pages: int) -> Block:
    return replace(block, documents=block.documents.where(block.documents.pages < n_pages))


def _replay_sums(block: Block, inference: Inference, days: np.ndarray) -> _ReplaySums:
    n_pages = len(inference.topics)
    later = block.take_days(block.days >= days[0])
    cells = np.searchsorted(days, later.days)[later.documents.rows] * n_pages + later.documents.pages
    views, visits = (
        np.bincount(cells, values, len(days) * n_pages).reshape(len(days), n_pages).astype(np.float64)
        for values in (later.documents.counts, None)
    )
    is_return = (block.days >= days[0]) & (block.gaps > 0)
    starts = block.documents.starts
    history = starts[:-1] - starts[block.user_starts[block.document_users]]
    page_counts = inference.page_counts(block.take_days(block.days < days[0]))
    return _ReplaySums(page_counts, views, visits, int(is_return.sum()), int(history[is_return].sum()))


def _pick_before(block: Block, cut: int, draws: Draws, fraction: float) -> Block:
    block = block.take_users(np.flatnonzero(draws.for_users(block) < fraction))
    return block.take_days(block.days < cut)


def _learn_neighbours(
    picks: list[Block], n_pages: int, cut: int, scales: Scales, weight: float
) -> Neighbours:
    sample = merge_samples(picks)
    views = sample.pool_days().documents
    visits = decayed_visits(sample, views, cut - 1 - sample.days, scales.history[-1:])[:, 0]
    no_visits = Documents.empty(len(sample.users))
    return Neighbours.none(n_pages).update(no_visits, views._replace(counts=visits), n_pages, 1.0, weight)


def _pick_returning(block: Block, cut: int, draws: Draws, fraction: float) -> Block:
    returning = (block.last_days >= cut) & (block.active_days > 1)
    return block.take_users(np.flatnonzero(returning & (draws.for_users(block) < fraction)))


def _learn(
    picks: list[Block],
    replay: _Replay,
    inference: Inference,
    spaces: Sequence[WeightSpace],
    horizons: int,
) -> list[list[LearnedWeights]]:
    """Learns the weights of each space and horizon on a sample of users."""
    with one_blas_thread():
        backtests: list[list[Backtest]] = [[] for _ in HORIZONS]
        for days_ahead, backtest in _backtests(merge_samples(picks), replay, inference, horizons):
            if horizon_of(days_ahead) < horizons:
                backtests[horizon_of(days_ahead)].append(backtest)
        return [_fit_horizons(backtests, space) for space in spaces]


def _fit_horizons(backtests: list[list[Backtest]], space: WeightSpace) -> list[LearnedWeights]:
    """The weights of each horizon, under a prior centred on those of the horizon before it."""
    learned = []
    centre = space.guess
    for horizon_backtests in backtests:
        learned.append(optimising.fit_weights(horizon_backtests, space, centre))
        centre = learned[-1].weights
    return learned


def _backtests(
    sample: Block, replay: _Replay, inference: Inference, horizons: int
) -> Iterator[tuple[int, Backtest]]:
    """Yields days ahead and a backtest. Each day is forecast from the day before, and from one earlier day.

    The earlier day's horizon rotates from day to day.
    """
    sites = [replay.site]
    page_counts = replay.sums.page_counts
    for index, day in enumerate(replay.days.tolist()):
        site = sites[-1]
        today, before = _day_and_states(sample, day, site, inference)
        if before:
            yield day - site.cut + 1, Backtest(site, before, today)
        horizon = 1 + index % (len(HORIZONS) - 1)
        candidates = [past_site for past_site in sites[:-1] if horizon_of(day - past_site.cut + 1) == horizon]
        if candidates and horizon < horizons:
            earlier = candidates[index // 2 % len(candidates)]
            returned, states = _day_and_states(sample, day, earlier, inference)
            if states:
                yield day - earlier.cut + 1, Backtest(earlier, states, returned)

        views = replay.sums.views[index]
        visits = replay.sums.visits[index]
        per_visit = (page_counts.sum() + 1) / (site.popularity.visits.sum() + 1)
        topic_shares = _topics_of_pages(site, page_counts, before, today)
        page_counts = page_counts + per_visit * visits[:, None] * topic_shares
        neighbours = site.neighbours
        if before:
            neighbours = site.neighbours_after(today, before, len(views), replay.weight)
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
    """The day's documents of the users who were known before `site.cut`, and their states at that cut."""
    document_users = sample.document_users
    came_before_cut = sample.days[sample.user_starts[:-1]] < site.cut
    chosen = np.zeros(len(sample.users), bool)
    chosen[document_users[sample.days == day]] = True
    chosen = (chosen & came_before_cut)[document_users]
    today = sample.take_days(chosen & (sample.days == day))
    past = sample.take_days(chosen & (sample.days < site.cut))
    if not len(today.users):
        return today, None
    return today, States.of_block(
        past, inference.with_topics(site.topics).mix_forecast(past), site.scales.history
    )


def _topics_of_pages(
    site: SiteState, page_counts: np.ndarray, before: States | None, today: Block
) -> np.ndarray:
    """(pages, topics) each page's posterior over topics on a day, from the sample and the earlier days."""
    sizes = page_counts.sum(axis=0) + 1
    shares = site.topics * sizes
    shares /= shares.sum(axis=1, keepdims=True)
    if before:
        rows = today.documents.rows
        pages = today.documents.pages
        posterior = before.mix_forecast.now[rows] * site.topics[pages]
        np.add.at(shares, pages, 3 * posterior / posterior.sum(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)
