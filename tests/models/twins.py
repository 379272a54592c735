"""The kernels again in plain float64 NumPy, written for clarity and sharing no code with them."""

import numpy as np
from scipy.special import gammaln

FLOOR = 1e-4
TRACE = 0.005


def infer(pages, counts, phi, alpha):
    """Returns γ (pages, topics), the topic counts, and the leave-one-out log probability."""

    def filtered(order):
        n = np.zeros(len(alpha))
        for i in order:
            n = n + counts[i] * (n + alpha) * phi[pages[i]] / ((n + alpha) @ phi[pages[i]])
        return n

    def assign(i, others):
        weights = (others + alpha) * phi[pages[i]]
        gamma[i] = weights / weights.sum()
        predicted[i] = weights.sum() / (counts.sum() - 1 + alpha.sum())

    length = len(pages)
    gamma = np.empty((length, len(alpha)))
    predicted = np.empty(length)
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
    (first, cross, taste), direction, _ = spread
    n_days = days[-1] - days[0] + 1
    sources = np.diag([first, taste, *[direction] * n_days])  # θ_1, μ, and each day's π − μ
    sources[0, 1] = cross
    sources[1, 0] = cross
    unit = np.eye(n_days + 2)
    loadings = [unit[0]]
    for day, step in list(enumerate(np.broadcast_to(mobility, n_days)))[1:]:
        loadings.append((1 - step) * loadings[-1] + step * (unit[1] + unit[2 + day]))
    loadings = np.array(loadings)[days - days[0]]
    return loadings @ sources @ loadings.T


def conditional_prior(day, known_days, covariance, mean, observations):
    """The Dirichlet prior for one day, by conditioning the joint Gaussian on the `known_days` days.

    `observations` has each day's counts, and the views that they are worth.
    """
    known_days = [known_day for known_day in known_days if observations[known_day][1] > 0]
    views = np.array([observations[known_day][1] for known_day in known_days])
    counts = np.reshape(
        [observations[known_day][0] for known_day in known_days], (len(known_days), len(mean))
    )
    gain = np.linalg.solve(
        covariance[np.ix_(known_days, known_days)] + np.diag(1 / views), covariance[known_days, day]
    )
    centre = np.maximum(mean + gain @ (counts / views[:, None] - mean), FLOOR)
    return centre / centre.sum() / (covariance[day, day] - gain @ covariance[known_days, day])


def rising(x, n):
    n_floor, fraction = np.divmod(n, 1)
    return (1 - fraction) * gammaln(x + n_floor) + fraction * gammaln(x + n_floor + 1) - gammaln(x)


def day_prior(lasting, factors, whim):
    """The Dirichlet on a day's mix, with the variance of a draw around a draw."""
    lasting_spread = 1 / (1 + lasting.sum())
    whim_spread = whim / (1 + whim)
    return (
        lasting
        * factors
        / (lasting @ factors)
        * (1 / (lasting_spread + whim_spread - lasting_spread * whim_spread) - 1)
    )


def lasting_counts(n, lasting, factors, whim):
    """The counts that give the posterior of independent gamma rates, under the day's exposures."""
    views = n.sum()
    if not views:
        return n, 0
    worth = views * (1 + whim) / (1 + max(views, 1) * whim)
    exposures = worth * factors * lasting.sum() / (lasting @ factors)
    posterior = (lasting + n * worth / views) / (lasting.sum() + exposures)
    return posterior * (lasting.sum() + worth) - lasting, worth


def evidence(days, topic_counts, mean, spread, mobility, factors=None):
    covariance = state_covariance(days, mobility, spread)
    total = 0
    factors = np.ones(topic_counts.shape) if factors is None else factors
    observations = []
    for day, n in enumerate(topic_counts):
        lasting = conditional_prior(day, range(day), covariance, mean, observations)
        alpha = day_prior(lasting, factors[day], spread.whim)
        above = np.maximum(n - TRACE, 0)
        total += rising(alpha, above * n.sum() / above.sum()).sum() - rising(alpha.sum(), n.sum())
        observations.append(lasting_counts(n, lasting, factors[day], spread.whim))
    return total


def drift_user(days, documents, phi, mean, spread, worth, mobility, factors):
    """Returns one user's lasting mixes, expected page counts and log probability."""
    covariance = state_covariance(days, mobility, spread)
    observations = []

    def assigned(day, known_days):
        lasting = conditional_prior(day, known_days, covariance, mean, observations)
        alpha = day_prior(lasting, factors[day], spread.whim)
        gamma, n, score = infer(*documents[day], phi, alpha)
        n = n - (1 - worth) * n.sum() * (alpha + n) / (alpha + n).sum()
        return lasting, lasting_counts(n, lasting, factors[day], spread.whim), gamma, score

    for day in range(len(days)):
        observations.append(assigned(day, range(day))[1])
    mixes = []
    page_counts = np.zeros(phi.shape)
    log_probability = 0
    for day, (pages, counts) in enumerate(documents):
        lasting, (n, _), gamma, score = assigned(day, set(range(len(days))) - {day})
        mix = np.maximum(lasting + n, FLOOR * lasting)
        mixes.append(mix / mix.sum())
        page_counts[pages] += counts[:, None] * gamma
        log_probability += score
    return np.array(mixes), page_counts, log_probability
