"""The baselines against dense NumPy, and on data without noise, where they must be exact."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from benchmarks import designs, scores
from topiclib import LSI, PLSA, SPOC, Corpus, TopicSCORE
from topiclib.models.classical import plsa, simplex

TRUTH = designs.short_visits(0, documents=300, pages=60, topics=3)
COUNTS = TRUTH.counts.assign(page=pd.factorize(TRUTH.counts["page"], sort=True)[0])
DENSE = COUNTS.pivot_table("count", "user", "page", fill_value=0).to_numpy()


def on_the_simplex(loss, size):
    return minimize(
        loss,
        np.full(size, 1 / size),
        bounds=[(0, 1)] * size,
        constraints={"type": "eq", "fun": lambda x: x.sum() - 1},
        tol=1e-12,
    ).x


def test_lsi_is_the_svd_of_tf_idf():
    model = LSI(3, tolerance=1e-12).fit(Corpus.from_frame(COUNTS, partitions=3))
    rows = np.log(np.where(DENSE, np.e * DENSE, 1)) * (1 + np.log(301 / (1 + (DENSE > 0).sum(axis=0))))
    left, values, right = np.linalg.svd(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    loadings = model.topics().pivot(index="topic", columns="page", values="loading").to_numpy()
    coordinates = model.mixes().pivot(index="user", columns="topic", values="coordinate").to_numpy()
    np.testing.assert_allclose(np.abs(loadings), np.abs(right[:3]), atol=1e-5)
    np.testing.assert_allclose(coordinates @ loadings, left[:, :3] * values[:3] @ right[:3], atol=1e-5)
    np.testing.assert_allclose(model.labels()["share"], values[:3] ** 2 / 300)


def test_plsa_is_a_fixed_point_of_dense_em():
    model = PLSA(3, tolerance=1e-7).fit(Corpus.from_frame(COUNTS))
    topics = scores.topic_matrix(model.topics(), DENSE.shape[1])
    mixes = np.full((300, 3), 1 / 3)
    for _ in range(plsa.SWEEPS):
        mixes *= DENSE / (mixes @ topics + 1e-300) @ topics.T / DENSE.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(scores.mix_matrix(model.mixes()), mixes, atol=1e-4)
    expected = topics * (mixes.T @ (DENSE / (mixes @ topics + 1e-300)))
    np.testing.assert_allclose(topics, expected / expected.sum(axis=1, keepdims=True), atol=1e-4)
    likelihood = (DENSE * np.log(mixes @ topics + 1e-300)).sum() / DENSE.sum()
    assert model.objectives[-1] == pytest.approx(likelihood, abs=1e-5)


@pytest.mark.parametrize("kind", [TopicSCORE, SPOC])
@pytest.mark.parametrize("islands", [False, True])
def test_anchors_and_pure_documents_give_the_truth(kind, islands):
    """With islands, no page or document joins two topics, so the page graph is disconnected."""
    rng = np.random.default_rng(1)
    topics = rng.gamma(2, size=(3, 90))
    mixes = rng.dirichlet(np.ones(3), 60)
    anchors, pure = (90, 60) if islands else (45, 3)
    topics[:, :anchors] *= np.tile(np.eye(3), anchors // 3)
    mixes[:pure] = np.tile(np.eye(3), pure // 3).T
    topics /= topics.sum(axis=1, keepdims=True)
    counts = (1e6 * mixes @ topics).round() + (not islands)
    user, page = np.nonzero(counts)
    frame = pd.DataFrame({"day": "2025-01-01", "user": user, "page": page, "count": counts[user, page]})
    model = kind(3).fit(Corpus.from_frame(frame, partitions=2))
    assert scores.mix_error(mixes, scores.mix_matrix(model.mixes())) < 1e-3
    assert scores.mix_error(topics.T, scores.topic_matrix(model.topics(), 90).T) < 1e-4


def test_spoc_passes_over_short_documents():
    truth = designs.drifting(0, np.zeros(400), pages=100, days=1)
    strays = pd.DataFrame({"day": designs.FIRST_DAY, "user": range(400, 420), "page": range(20), "count": 1})
    errors = [
        scores.mix_error(
            truth.mixes[:, 0], scores.mix_matrix(SPOC(5).fit(Corpus.from_frame(frame)).mixes())[:400]
        )
        for frame in (truth.counts, pd.concat([truth.counts, strays]))
    ]
    assert errors[1] < errors[0] + 0.05


@pytest.mark.parametrize("seed", range(4))
def test_the_simplex_against_a_general_optimiser(seed):
    rng = np.random.default_rng(seed)
    basis = rng.random((9, 5))
    target = rng.random(9)
    point = rng.normal(size=5)
    weights = simplex.least_squares(basis.T @ basis, (target @ basis)[None])[0]
    np.testing.assert_allclose(
        weights, on_the_simplex(lambda w: ((basis @ w - target) ** 2).sum(), 5), atol=1e-5
    )
    nearest = on_the_simplex(lambda w: ((w - point) ** 2).sum(), 5)
    np.testing.assert_allclose(simplex.project(point[None])[0], nearest, atol=1e-5)
