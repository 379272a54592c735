"""Reads a corpus's pages, and learns from them and their co-visits the prior that a fit keeps to."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from topiclib.core.numerics.blas import one_blas_thread
from topiclib.core.settings.encoders import NO_TEXT
from topiclib.corpus.blocks import PRUNED, Block
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import Draws, Sample
from topiclib.corpus.text.reading import Reading
from topiclib.inference import passes
from topiclib.inference.page_prior import FLAT, AnchoredPrior, PagePrior, Reruns
from topiclib.inference.stability import RERUNS, other_seeds
from topiclib.inference.text import covisits, joint, navigation, trust
from topiclib.inference.text.covisits import CovisitTotals
from topiclib.inference.text.features import Features, TextSpace
from topiclib.inference.text.joint import JointFit

SAMPLE_PAGES = 20_000  # the most visited
SAMPLE_DOCUMENTS = 30_000
SAMPLE_NON_ZEROS = 500_000
PAGES_AT_ONCE = 50_000
STARTS = 21  # behind a fit's consensus
MAX_STARTS_TOPICS = 1_500  # of all starts together, so that a fit of many topics has fewer starts
FULL_PASSES = 3  # over all co-visits, where the sample lacks some
ROUGH_TOPICS = 12  # by which a page's company is described
MIN_TOPICS_FOR_NAVIGATION = 3
FEW_COVISITS = 4  # of the median page; with fewer, prediction cannot choose the number of topics
MAX_TOPICS_BY_TEXT = 20
TEXT_FLOOR = 0.1  # the weight of all topics evenly, beside the text's opinion

Result = TypeVar("Result")


class _SampleTopics(NamedTuple):
    memberships: np.ndarray  # (sampled pages, interests)
    directions: np.ndarray
    shares: np.ndarray
    strength: float
    reruns: list[np.ndarray]


@dataclass(frozen=True)
class ReadPages:
    """A corpus whose pages have been read. Its private arrays go by visits, without the navigation."""

    corpus: CorpusData  # bounded
    reading: Reading
    pages: pa.Table  # as `corpus.pages`, with vectors
    is_navigation: np.ndarray  # in the corpus's order

    @classmethod
    def of(cls, corpus: CorpusData, n_topics: int | None, seed: int) -> ReadPages | None:
        """Reads the pages, and finds any navigation that so many topics have room for.

        Returns None if the pages have only ids.
        """
        reading = corpus.reader and corpus.reader.choose(corpus.pages)
        if not (corpus.reader and reading):
            return None
        pages = corpus.reader.with_vectors(reading, corpus.pages, corpus.blocks().engine)
        read = cls(corpus.bounded, reading, pages, np.zeros(len(pages), bool))
        n_topics = n_topics or MIN_TOPICS_FOR_NAVIGATION
        if n_topics < MIN_TOPICS_FOR_NAVIGATION:
            return read
        (is_navigation,) = read.find_navigation([seed])
        leaves_enough = np.count_nonzero(read._visits[~is_navigation]) >= n_topics
        return replace(read, is_navigation=is_navigation) if is_navigation.any() and leaves_enough else read

    @property
    def has_navigation(self) -> bool:
        return bool(self.is_navigation.any())

    @property
    def n_content_pages(self) -> int:
        """How many pages have been opened, and are no navigation."""
        return int(np.count_nonzero(self._visits[~self.is_navigation]))

    def without_navigation(self, corpus: CorpusData) -> CorpusData:
        """A corpus of the same pages, without the views of the navigation."""
        page_ids = np.where(self.is_navigation, PRUNED, np.arange(corpus.n_pages))
        return corpus.map_blocks(partial(Block.renumber_pages, page_ids=page_ids))

    def topics_by_text(self) -> int:
        """How many interests to tell apart at least, where most pages have too few co-visits to choose by."""
        n_pages = self.n_content_pages
        if self.reading.encoder == NO_TEXT or np.median(self._totals.covisits[:n_pages]) >= FEW_COVISITS:
            return 1
        return min(round(math.sqrt(n_pages / 2)), MAX_TOPICS_BY_TEXT)

    def learn_prior(self, n_topics: int, seed: int) -> tuple[PagePrior, float]:
        """The prior for so many topics, of which the last is any navigation, and the text's strength."""
        n_interests = n_topics - self.has_navigation
        if self.reading.encoder == NO_TEXT and not self.has_navigation:
            return FLAT, 0.0
        totals = self._totals
        share_in_company = float(totals.in_company.sum() / max(totals.visits.sum(), 1))
        task = partial(_fit_sample, seed=seed, share_in_company=share_in_company)
        sample = self._on_sample(task, n_interests, seed)
        if not sample.strength and not self.has_navigation:
            return FLAT, 0.0

        opinions, strengths = self._opinions(sample)
        memberships = opinions.copy()
        memberships[: len(sample.memberships)] = sample.memberships
        if totals.covisits.any() and (self._sampling_rate < 1 or len(opinions) > SAMPLE_PAGES):
            memberships = self._refine_on_all(memberships, opinions, strengths)

        in_company = totals.in_company / np.maximum(totals.visits, 1e-9)
        weights = in_company * totals.covisits / (totals.covisits + strengths[:, 0])
        # Who opens a page and no other came for what it says, so those views lean further to the text.
        alone = (
            passes.normalised(memberships * (opinions + TEXT_FLOOR / n_interests))
            if sample.strength
            else memberships
        )
        anchors = joint.memberships_from(
            alone * ((1 - in_company) * totals.covisits).astype(np.float32)[:, None], opinions, strengths
        )
        prior = AnchoredPrior(
            self._for_all_pages(memberships),
            self._for_all_pages(anchors),
            np.append(weights, 0).astype(np.float32)[self._ranks],
            self.corpus.vocabulary.views == 0,
            n_interests if self.has_navigation else None,
            Reruns(self._order[:SAMPLE_PAGES], sample.reruns),
        )
        return prior, sample.strength

    def navigation_stability(self, seeds: range) -> float:
        """The share of the navigation's visits on which other seeds agree."""
        reruns = replace(self, is_navigation=np.zeros_like(self.is_navigation)).find_navigation(seeds)
        both = sum(self._visits[rerun & self.is_navigation].sum() for rerun in reruns)
        return float(both / sum(self._visits[rerun | self.is_navigation].sum() for rerun in reruns))

    def find_navigation(self, seeds: Sequence[int]) -> list[np.ndarray]:
        """A mask of its pages under each seed, in a corpus where none is known yet."""
        is_error = navigation.are_errors(self.pages)
        sampled = self._order[:SAMPLE_PAGES]
        has_usual_name = navigation.have_usual_names(self.pages.take(sampled), self.reading.boilerplate)
        task = partial(_navigation_in_sample, has_usual_name=has_usual_name | is_error[sampled], seeds=seeds)
        masks = []
        for in_sample in self._on_sample(task, min(ROUGH_TOPICS, len(sampled)), seeds[0]):
            mask = is_error.copy()
            mask[sampled] |= in_sample
            masks.append(
                mask & (self._visits[mask].sum() >= navigation.MIN_SHARE_OF_VISITS * self._visits.sum())
            )
        return masks

    def _on_sample(self, task: Callable[[JointFit], Result], n_topics: int, seed: int) -> Result:
        _, features = self._space
        weights = np.log1p(np.maximum(self._visits[self._order[:SAMPLE_PAGES]], 0.5)).astype(np.float32)
        finish = partial(_run, task, features, weights, n_topics)
        pick = partial(_pick, ranks=self._ranks, draws=self.corpus.draws(seed), fraction=self._sampling_rate)
        return self.corpus.blocks().gather(pick, finish)

    def _opinions(self, sample: _SampleTopics) -> tuple[np.ndarray, np.ndarray]:
        """(pages, interests) what each page's text says, and (pages, 1) how much that counts."""
        space, sampled = self._space
        n_pages = len(self._order)
        opinions = np.tile(sample.shares.astype(np.float32), (n_pages, 1))
        has_text = np.zeros(n_pages, bool)
        starts = [0, *range(SAMPLE_PAGES, n_pages, PAGES_AT_ONCE)] if sample.strength else []
        for start in starts:
            ids = self._order[start : start + PAGES_AT_ONCE]
            features = space.features(self.pages.take(ids)) if start else sampled
            rows = slice(start, start + len(features.dense))
            with one_blas_thread():
                opinions[rows] = features.opinions(sample.directions, sample.shares)
            has_text[rows] = features.has_text
        return opinions, joint.text_strengths(has_text, sample.strength)

    def _refine_on_all(
        self, memberships: np.ndarray, opinions: np.ndarray, strengths: np.ndarray
    ) -> np.ndarray:
        blocks = self.corpus.blocks().map(partial(_covisits, ranks=self._ranks))
        task = partial(passes.expect_block, n_topics=memberships.shape[1])
        for _ in range(FULL_PASSES):
            topics = joint.topics_of(memberships, self._totals.covisits.astype(np.float32))
            memberships = joint.memberships_from(
                blocks.sum_by_page(task, topics).page_counts, opinions, strengths
            )
        blocks.release()
        return memberships

    def _for_all_pages(self, memberships: np.ndarray) -> np.ndarray:
        """The interests' memberships in the corpus's order of pages, with any navigation."""
        rows = memberships[self._ranks]
        if not self.has_navigation:
            return rows
        rows[self.is_navigation] = 0
        return np.hstack([rows, self.is_navigation[:, None]])

    @property
    def _visits(self) -> np.ndarray:
        return self.corpus.page_totals.visits

    @cached_property
    def _order(self) -> np.ndarray:
        """The ids of the pages that are no navigation, by falling visits."""
        order = np.argsort(self.corpus.ids_by_visits())
        return order[~self.is_navigation[order]]

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Each page's position in `_order`, or PRUNED."""
        ranks = np.full(self.corpus.n_pages, PRUNED)
        ranks[self._order] = np.arange(len(self._order))
        return ranks

    @cached_property
    def _totals(self) -> CovisitTotals:
        return self.corpus.blocks().sum(partial(_totals, ranks=self._ranks, n_pages=len(self._order)))

    @property
    def _sampling_rate(self) -> float:
        totals = self._totals
        return min(SAMPLE_DOCUMENTS / max(totals.documents, 1), SAMPLE_NON_ZEROS / max(totals.entries, 1))

    @cached_property
    def _space(self) -> tuple[TextSpace, Features]:
        space, features = TextSpace.learn(
            self.reading.boilerplate, self.pages.take(self._order[:SAMPLE_PAGES])
        )
        if self.reading.encoder == NO_TEXT:
            return space, Features.of_points(features.dense[:, :0])
        return space, features


# The rest runs on the blocks.


def _covisits(block: Block, ranks: np.ndarray) -> Block:
    return covisits.keep_covisits(block.renumber_pages(ranks))


def _totals(block: Block, ranks: np.ndarray, n_pages: int) -> CovisitTotals:
    return CovisitTotals.of(block.renumber_pages(ranks), n_pages)


def _pick(block: Block, ranks: np.ndarray, draws: Draws, fraction: float) -> Sample:
    return Sample.pick(_covisits(block, ranks), draws, fraction)


def _run(
    task: Callable[[JointFit], Result],
    features: Features,
    weights: np.ndarray,
    n_topics: int,
    picks: list[Sample],
) -> Result:
    documents = covisits.among_first(Sample.join(picks).documents, len(weights))
    with one_blas_thread():
        return task(JointFit(documents, features, weights, n_topics))


def _navigation_in_sample(
    fit: JointFit, has_usual_name: np.ndarray, seeds: Sequence[int]
) -> list[np.ndarray]:
    if not len(fit.documents.pages):
        return [has_usual_name for _ in seeds]
    rngs = list(map(np.random.default_rng, seeds))
    places = fit.covisit_places(rngs[0])
    rough_topics = (fit.start(trust.UNTESTED, places, rng) for rng in rngs)
    return [navigation.by_company(fit.documents, rough, has_usual_name) for rough in rough_topics]


def _fit_sample(fit: JointFit, seed: int, share_in_company: float) -> _SampleTopics:
    rng = np.random.default_rng(seed)
    strength = trust.learn_strength(fit, rng, share_in_company)
    if strength:
        n_starts = RERUNS * int(np.clip(MAX_STARTS_TOPICS // (RERUNS * fit.n_topics), 1, STARTS // RERUNS))
        starts = fit.starts(strength, rng, n_starts)
        memberships = fit.consensus(starts, strength)
        # The consensus of a third of the starts is about as far from that of all as another seed's would be.
        reruns = [fit.consensus(starts[part::RERUNS], strength) for part in range(RERUNS)]
    else:
        memberships = fit.without_text(seed)
        reruns = list(map(fit.without_text, other_seeds(seed)))
    directions = fit.features.directions(memberships, fit.weights)
    return _SampleTopics(memberships, directions, fit.shares(memberships), strength, reruns)
