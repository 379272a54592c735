import itertools
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import gammaln
from scipy.stats import norm

from tests.models import twins
from topiclib.corpus.blocks import PRUNED, Block
from topiclib.models.compiled import padded
from topiclib.models.drift import kernels as drift_kernels
from topiclib.models.drift import passes as drift
from topiclib.models.drift.population import GRID, Population, summarise
from topiclib.models.lda import kernels as lda_kernels
from topiclib.models.lda import passes as lda

PAGES = 25


def random_case(seed, n_topics):
    """Users with one day and with many, with gaps, and a day whose only page was pruned."""
    rng = np.random.default_rng(seed)
    rows = [{"user": 5, "day": 70, "page": PRUNED, "count": 1}]
    for user in range(6):
        for day in rng.choice(60, 1 + user, replace=False):
            pages = rng.choice(PAGES, rng.integers(1, 12), replace=False)
            rows += [{"user": user, "day": day, "page": page, "count": rng.integers(1, 9)} for page in pages]
    return Block.from_rows(pa.Table.from_pylist(rows)), rng.dirichlet(np.full(PAGES, 0.5), n_topics).T, rng


def documents(block):
    starts, pages, counts = block.documents
    return [(pages[a:b], counts[a:b].astype(float)) for a, b in itertools.pairwise(starts)]


@pytest.mark.parametrize("n_topics", [1, 3, 8, 11])
def test_lda_matches_its_twin(n_topics):
    block, phi, _ = random_case(n_topics, n_topics)
    alpha, page_counts, mixes, score = np.full(n_topics, lda.MIX_PRIOR), np.zeros(phi.shape), [], 0
    for pages, counts in documents(block):
        gamma, n, log_probability = twins.infer(pages, counts, phi, alpha)
        page_counts[pages] += counts[:, None] * gamma
        mixes.append((n + alpha) / (n + alpha).sum())
        score += log_probability
    sums = lda.expect_block(block, padded(phi), n_topics)
    np.testing.assert_allclose(sums.page_counts, page_counts, atol=2e-4)
    np.testing.assert_allclose(lda.mixes(block, padded(phi), n_topics), mixes, atol=1e-5)
    assert sums.log_probability == pytest.approx(score, rel=1e-5)


def test_leave_one_out_inference_is_close_to_the_exact_posterior():
    rng = np.random.default_rng(0)
    phi, alpha, views = rng.dirichlet(np.ones(6), 3).T, np.ones(3), np.array([0, 0, 2, 3, 3, 5])
    assignments = np.array(list(itertools.product(range(3), repeat=len(views))))
    totals = (assignments[:, :, None] == np.arange(3)).sum(axis=1)
    weights = phi[views, assignments].prod(axis=1) * np.exp(gammaln(alpha + totals).sum(axis=1))
    pages, counts = np.unique(views, return_counts=True)
    gamma, n = padded(np.zeros((len(pages), 3))), padded(np.zeros(3))
    lda_kernels.infer(pages.astype(np.int32), counts.astype(np.float32), padded(phi), padded(alpha), gamma, n)
    np.testing.assert_allclose(n[:3], weights @ totals / weights.sum(), atol=0.1)


@pytest.mark.parametrize(("n_topics", "worth"), [(2, 1.0), (5, 0.6), (9, 0.8)])
def test_drift_matches_a_joint_gaussian_over_all_days(n_topics, worth):
    block, phi, rng = random_case(n_topics, n_topics)
    population = Population.guess(rng.dirichlet(np.full(n_topics, 5)))._replace(worth=worth)
    block = replace(block, state=rng.uniform(0.01, 0.9, (len(block.users), 3)))
    users = [
        twins.drift_user(
            block.days[a:b], documents(block)[a:b], phi, population.mean, population.spread, worth, mobility
        )
        for (a, b), mobility in zip(itertools.pairwise(block.user_starts), block.state[:, 0], strict=True)
    ]
    mixes, page_counts, scores = zip(*users, strict=True)
    sums = drift.expect(block, padded(phi), population)
    np.testing.assert_allclose(drift.mixes(block, padded(phi), population), np.concatenate(mixes), atol=1e-5)
    np.testing.assert_allclose(sums.page_counts, sum(page_counts), atol=2e-4)
    assert sums.log_probability == pytest.approx(sum(scores), rel=1e-5)


def test_the_evidence_for_mobility_matches_its_twin():
    block, _, rng = random_case(0, 4)
    population = Population.guess(np.array([0.4, 0.3, 0.2, 0.1]))
    topic_counts = rng.gamma(1, 5, (len(block.days), 4))
    expected = [
        [
            twins.evidence(block.days[a:b], topic_counts[a:b], population.mean, population.spread, value)
            for value in GRID
        ]
        for a, b in itertools.pairwise(block.user_starts)
    ]
    np.testing.assert_allclose(population.evidence(block, padded(topic_counts)), expected, atol=1e-3)


def test_log_rising_matches_gammaln():
    for x, n in itertools.product([1e-6, 0.03, 1, 40, 1e5], [0, 0.2, 3, 1e4]):
        assert drift_kernels.log_rising(x, float(n)) == pytest.approx(gammaln(x + n) - gammaln(x), abs=1e-6)


def test_the_interval_of_mobility_matches_a_known_distribution():
    posterior = norm.pdf(np.log(GRID), np.log(0.05), 0.7)
    mean, low, high = summarise(posterior[None] / posterior.sum())[0]
    assert mean == pytest.approx(0.05 * np.exp(0.7**2 / 2), rel=0.01)
    assert (low, high) == pytest.approx(0.05 * np.exp(0.7 * norm.ppf([0.1, 0.9])), rel=0.03)
