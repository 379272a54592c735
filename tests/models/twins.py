"""The kernels again in plain float64 NumPy, written for clarity and sharing no code with them."""

import numpy as np
from scipy.special import gammaln

FLOOR = 1e-4


def infer(pages, counts, phi, alpha):
    """Returns γ (pages, topics), the topic counts, and the leave-one-out log probability."""

    def filtered(order):
        n = np.zeros(len(alpha))
        for i in order:
            n = n + counts[i] * (n + alpha) * phi[pages[i]] / ((n + alpha) @ phi[pages[i]])
        return n

    def assign(i, others):
        weights = (others + alpha) * phi[pages[i]]
        gamma[i], predicted[i] = weights / weights.sum(), weights.sum() / (counts.sum() - 1 + alpha.sum())

    length = len(pages)
    gamma, predicted = np.empty((length, len(alpha))), np.empty(length)
    for i in range(length):
        others = filtered(range(i)) + filtered(range(length - 1, i, -1))
        assign(i, others)
        assign(i, others + (counts[i] - 1) * gamma[i])
    views = counts.sum() + 0.25
    weight = max(views / (2 * len(counts) + 1), 1)
    for _ in range(min(int(np.log2((1 + 2 * views / len(alpha)) * weight**4)), 32)):
        for i in range(length):
            if i % (1 + length // 4) == 0:
                n = counts @ gamma
            assign(i, n - gamma[i])
    return gamma, counts @ gamma, counts @ np.log(predicted)


def state_covariance(days, mobility, spread):
    """Of θ on the given days, from the model's definition, one day at a time with no shortcut for gaps.

    `mobility` is one number, or one for each calendar day.
    """
    first, both, taste, direction = spread
    n_days = days[-1] - days[0] + 1
    sources = np.diag([first, taste, *[direction] * n_days])  # θ_1, μ, and each day's π − μ
    sources[0, 1] = sources[1, 0] = both
    unit = np.eye(n_days + 2)
    loadings = [unit[0]]
    for day, step in list(enumerate(np.broadcast_to(mobility, n_days)))[1:]:
        loadings.append((1 - step) * loadings[-1] + step * (unit[1] + unit[2 + day]))
    loadings = np.array(loadings)[days - days[0]]
    return loadings @ sources @ loadings.T


def belief(day, given, covariance, mean, topic_counts):
    """The Dirichlet prior for one day, by conditioning the joint Gaussian on the `given` days."""
    given = [other for other in given if topic_counts[other].sum() > 0]
    views = topic_counts[given].sum(axis=1)
    gain = np.linalg.solve(covariance[np.ix_(given, given)] + np.diag(1 / views), covariance[given, day])
    centre = np.maximum(mean + gain @ (topic_counts[given] / views[:, None] - mean), FLOOR)
    return centre / centre.sum() / (covariance[day, day] - gain @ covariance[given, day])


def rising(x, n):
    whole, part = np.divmod(n, 1)
    return (1 - part) * gammaln(x + whole) + part * gammaln(x + whole + 1) - gammaln(x)


def evidence(days, topic_counts, mean, spread, mobility):
    covariance, total = state_covariance(days, mobility, spread), 0
    for day, n in enumerate(topic_counts):
        alpha = belief(day, range(day), covariance, mean, topic_counts)
        total += rising(alpha, n).sum() - rising(alpha.sum(), n.sum())
    return total


def drift_user(days, documents, phi, mean, spread, worth, mobility):
    """Returns one user's mixes, expected page counts and log probability."""
    covariance, evidence_counts = state_covariance(days, mobility, spread), np.zeros((len(days), len(mean)))
    for day, (pages, counts) in enumerate(documents):
        alpha = belief(day, range(day), covariance, mean, evidence_counts)
        n = infer(pages, counts, phi, alpha)[1]
        evidence_counts[day] = n - (1 - worth) * n.sum() * (alpha + n) / (alpha + n).sum()
    mixes, page_counts, log_probability = [], np.zeros(phi.shape), 0
    for day, (pages, counts) in enumerate(documents):
        alpha = belief(day, set(range(len(days))) - {day}, covariance, mean, evidence_counts)
        gamma, n, score = infer(pages, counts, phi, alpha)
        mixes.append((alpha + n) / (alpha + n).sum())
        page_counts[pages] += counts[:, None] * gamma
        log_probability += score
    return np.array(mixes), page_counts, log_probability
