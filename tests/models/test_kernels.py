import itertools
from dataclasses import replace

import numba
import numpy as np
import pyarrow as pa
import pytest
from scipy.special import gammaln
from scipy.stats import beta, norm

from tests.models import twins
from topiclib.corpus.blocks import PRUNED, Block, Documents
from topiclib.models import intervals, lanes
from topiclib.models.drift import bursty, grids, steady
from topiclib.models.drift import passes as drift
from topiclib.models.drift.population import Population
from topiclib.models.drift.steady import GRID
from topiclib.models.lda import passes as lda
from topiclib.models.padding import padded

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


@pytest.mark.parametrize("n_topics", [1, 3, 8, 11, 20])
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
    np.testing.assert_allclose(lda.mixes(block.documents, phi), mixes, atol=1e-5)
    assert sums.log_probability == pytest.approx(score, rel=1e-5)


def test_leave_one_out_inference_is_close_to_the_exact_posterior():
    rng = np.random.default_rng(0)
    phi, alpha, views = rng.dirichlet(np.ones(6), 3).T, np.ones(3), np.array([0, 0, 2, 3, 3, 5])
    assignments = np.array(list(itertools.product(range(3), repeat=len(views))))
    totals = (assignments[:, :, None] == np.arange(3)).sum(axis=1)
    weights = phi[views, assignments].prod(axis=1) * np.exp(gammaln(alpha + totals).sum(axis=1))
    pages, counts = np.unique(views, return_counts=True)
    one = Documents(np.array([0, len(pages)]), pages.astype(np.int32), counts.astype(np.float32))
    n = lda.expect(one, padded(phi), 3, prior=1).page_counts.sum(axis=0)
    np.testing.assert_allclose(n, weights @ totals / weights.sum(), atol=0.1)


@pytest.mark.parametrize(
    ("form", "n_topics", "worth"), [("own-taste", 2, 1.0), ("shared", 5, 0.6), ("own-taste", 9, 0.8)]
)
def test_drift_matches_a_joint_gaussian_over_all_days(form, n_topics, worth):
    block, phi, rng = random_case(n_topics, n_topics)
    population = Population.guess(form, rng.dirichlet(np.full(n_topics, 5)))._replace(worth=worth)
    places = np.arange(len(block.users))
    block = replace(block, state=steady.day_state(block, rng.normal(0, 5, (len(places), len(GRID))), places))
    users = [
        twins.drift_user(
            block.days[a:b],
            documents(block)[a:b],
            phi,
            population.mean,
            population.spread,
            worth,
            block.state[a, 2],
        )
        for a, b in itertools.pairwise(block.user_starts)
    ]
    mixes, page_counts, scores = zip(*users, strict=True)
    sums = drift.expect(block, padded(phi), population)
    np.testing.assert_allclose(
        drift.DriftMixer(phi, population).weights(block), np.concatenate(mixes), atol=1e-5
    )
    np.testing.assert_allclose(sums.page_counts, sum(page_counts), atol=2e-4)
    assert sums.log_probability == pytest.approx(sum(scores), rel=1e-5)


def test_the_evidence_for_mobility_matches_its_twin():
    block, _, rng = random_case(0, 4)
    mean, spread = np.array([0.4, 0.3, 0.2, 0.1]), np.array([1, 0.3, 0.6, 0.5])
    counts = rng.gamma(1, 5, (len(block.days), 4))
    expected = [
        [twins.evidence(block.days[a:b], counts[a:b], mean, spread, value) for value in GRID]
        for a, b in itertools.pairwise(block.user_starts)
    ]
    found = steady.evidence(block, padded(counts), mean, spread, np.arange(len(block.users)))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def one_user(counts):
    """Consecutive days on which page k stands for topic k."""
    rows = [{"user": 0, "day": day, "page": page, "count": n} for (day, page), n in np.ndenumerate(counts)]
    return Block.from_rows(pa.Table.from_pylist(rows))


@pytest.mark.parametrize(
    "counts", [[[8, 1, 1], [7, 2, 1], [8, 1, 1], [7, 1, 2]], [[8, 1, 1], [2, 7, 1], [1, 2, 7], [6, 3, 1]]]
)
def test_the_shared_form_is_close_to_its_exact_posterior(counts):
    """Brute force: paths drawn from the model itself, weighed by the likelihood of the views."""
    rng, counts, mean, draws = np.random.default_rng(0), np.array(counts), np.array([0.5, 0.3, 0.2]), 600_000
    population = Population("shared", mean, np.array([-np.log(3), 0, 0, -np.log(3), 0.5, 0]), worth=1.0)
    mobility = rng.choice(GRID, draws, p=np.exp(steady.log_prior(0.5, 0)))
    paths = [rng.dirichlet(3 * mean, draws)]
    for _ in counts[1:]:
        paths.append(paths[-1] + mobility[:, None] * (rng.dirichlet(3 * mean, draws) - paths[-1]))
    weights = np.exp(np.einsum("tnk,tk->n", np.log(paths), counts))
    exact = np.average(paths, axis=1, weights=weights)
    deviation = np.sqrt(np.average((paths - exact[:, None]) ** 2, axis=1, weights=weights))

    mixer, block = drift.DriftMixer(np.eye(3), population), one_user(counts)
    mixes = mixer.mixes(block)
    np.testing.assert_allclose(mixes["weight"], exact, atol=0.05)
    np.testing.assert_allclose((mixes["high"] - mixes["low"]) / 2.56, deviation, rtol=0.3)
    assert mixer.users(block)["mobility"][0] == pytest.approx(np.average(mobility, weights=weights), abs=0.07)


def test_collapsing_bursts_is_close_to_summing_over_every_sequence_of_them():
    counts = np.array([[30.0, 6, 4], [28, 7, 5], [6, 8, 26], [5, 9, 26]])
    mean, spread, cdf = np.full(3, 1 / 3), np.array([0.3, 0.05, 0.2, 0.3]), bursty.prior_cdf(-2.5, -0.5)
    cells = np.array(list(itertools.product(range(len(cdf)), repeat=3)))
    joint = np.diff(cdf, prepend=0)[cells].prod(axis=1) * np.exp(
        [twins.evidence(np.arange(4), counts, mean, spread, bursty.GRID[[0, *path]]) for path in cells]
    )
    found = bursty.smoothed(one_user(counts), padded(counts), mean, spread, cdf)
    np.testing.assert_allclose(found[1:] @ bursty.JUMPS, joint @ bursty.JUMPS[cells] / joint.sum(), atol=0.05)
    evidence = bursty.evidence(one_user(counts), padded(counts), mean, spread, cdf)
    assert evidence[0] == pytest.approx(np.log(joint.sum()), abs=0.3)


def test_log_rising_matches_gammaln():
    @numba.njit
    def apply(values, n):
        lanes.store(values, 0, grids.log_rising(lanes.load(values, 0), n))

    x = np.geomspace(1e-6, 1e5, len(GRID))
    for n in [0.0, 0.2, 1.0, 2.5, 3.0, 4.5, 1e4]:
        apply(lanes.rows(found := x.copy()), n)
        np.testing.assert_allclose(found, twins.rising(x, n), atol=1e-6, rtol=0)


@pytest.mark.parametrize(("length", "dtype"), [(1, np.float32), (10, np.float64), (63, np.float32)])
def test_lanes_compute_as_numpy_does(length, dtype):
    @numba.njit
    def apply(values, wide):
        x, y = lanes.load(values, 0), lanes.load(values, 1)
        lanes.store(values, 1, lanes.if_less(x, y, max(x - 1, 0) / y, 2 * x + y))
        lanes.add_to(wide, 0, x * lanes.summed(y))

    values = np.random.default_rng(length).uniform(0.1, 3, (3, length)).astype(dtype)
    (x, y, z), wide = values.copy(), np.ones(length)
    apply(lanes.rows(values), lanes.rows(wide))
    np.testing.assert_allclose(
        values, [x, np.where(x < y, np.maximum(x - 1, 0) / y, 2 * x + y), z], rtol=1e-6
    )
    np.testing.assert_allclose(wide, 1 + x * y.sum(), rtol=1e-6)


def test_the_interval_of_mobility_matches_a_known_distribution():
    posterior = norm.pdf(np.log(GRID), np.log(0.05), 0.7)
    mean, low, high = steady.summarise(posterior[None] / posterior.sum())[0]
    assert mean == pytest.approx(0.05 * np.exp(0.7**2 / 2), rel=0.01)
    assert (low, high) == pytest.approx(
        0.05 * np.exp(np.hypot(0.7, steady.SHARED_ERROR) * norm.ppf([0.1, 0.9])), rel=0.03
    )


def test_beta_intervals_match_scipy():
    a, b = np.exp(np.random.default_rng(0).uniform(-1, 11, (2, 500)))
    for level, found in zip((0.1, 0.9), intervals.beta(a / (a + b), a + b), strict=True):
        assert (np.abs(found - beta.ppf(level, a, b)) < 0.02 * beta.std(a, b)).all()
