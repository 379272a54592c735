"""The drift model's filter, smoother and evidence, user by user.

A user's state is their mix θ and their long-run taste μ. Every covariance is a multiple of one matrix, so
a Kalman filter needs one 2 × 2 covariance (tt, tm, mm) for all topics. A day's expected topic counts n, of
total N, observe θ as n / N with variance 1 / N. A belief of mean m and variance tt then acts on a day as
the prior Dir(m / tt), and the filter's update is that prior's conjugate one.

`spread` is (tt, tm, mm) on a user's first day, followed by q, the variance of a day's direction around μ.
"""

from __future__ import annotations

import math

import numpy as np

from topiclib.models.compiled import kernel
from topiclib.models.lda.kernels import accumulate, infer, longest, total

Covariance = tuple[float, float, float]

FLOOR = 1e-4  # the filter is linear, so a mean can dip below zero; no topic's share of a prior is less


@kernel
def advance(
    theta: np.ndarray, mu: np.ndarray, cov: Covariance, mobility: float, gap: int, q: float
) -> tuple[Covariance, float]:
    """Moves the state `gap` days on in one step. Returns the covariance, and a, the weight left on θ."""
    tt, tm, mm = cov
    a = (1 - mobility) ** gap
    for k in range(len(theta)):
        theta[k] = a * theta[k] + (1 - a) * mu[k]
    noise = q * mobility * (1 - a * a) / (2 - mobility)
    return (a * a * tt + 2 * a * (1 - a) * tm + (1 - a) ** 2 * mm + noise, a * tm + (1 - a) * mm, mm), a


@kernel
def observe(theta: np.ndarray, mu: np.ndarray, cov: Covariance, n: np.ndarray, views: float) -> Covariance:
    """Updates the state by a day's topic counts."""
    tt, tm, mm = cov
    keep = 1 / (1 + views * tt)
    for k in range(len(theta)):
        surprise = (n[k] - views * theta[k]) * keep
        theta[k] += tt * surprise
        mu[k] += tm * surprise
    return tt * keep, tm * keep, mm - views * keep * tm * tm


@kernel
def as_prior(mean: np.ndarray, strength: float, alpha: np.ndarray) -> None:
    """Fills alpha with the Dirichlet prior of that mean and total."""
    mass = 0.0
    for k in range(len(mean)):
        mass += max(mean[k], FLOOR)
    for k in range(len(mean)):
        alpha[k] = max(mean[k], FLOOR) * strength / mass


@kernel
def log_rising(x: float, n: float) -> float:
    """log Γ(x + n) − log Γ(x) to 1e-6, for x > 0: three steps of the recurrence, then Stirling's series."""
    y = x + n
    steps = x * (x + 1) * (x + 2) / (y * (y + 1) * (y + 2))
    x, y = x + 3, y + 3
    series = (1 / y - 1 / x) / 12 - (1 / y**3 - 1 / x**3) / 360 + (1 / y**5 - 1 / x**5) / 1260
    return (y - 0.5) * math.log(y) - (x - 0.5) * math.log(x) - n + series + math.log(steps)


@kernel
def log_predictive(alpha: np.ndarray, strength: float, n: np.ndarray, views: float) -> float:
    """Dirichlet-multinomial. Discounted counts can dip below zero: they are clipped, keeping their total."""
    mass = 1e-30
    for k in range(len(alpha)):
        mass += max(n[k], 0.0)
    score = -log_rising(strength, views)
    for k in range(len(alpha)):
        score += log_rising(alpha[k], max(n[k], 0.0) * views / mass)
    return score


@kernel
def evidence(
    user_starts: np.ndarray,
    days: np.ndarray,
    topic_counts: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    grid: np.ndarray,
) -> np.ndarray:
    """(users, grid) log probability of each user's topic counts at each mobility.

    It is the product of the filter's Dirichlet-multinomial predictions, without the multinomial coefficient.
    """
    n_topics = len(mean)
    result = np.zeros((len(user_starts) - 1, len(grid)))
    theta, mu, alpha = np.empty(n_topics), np.empty(n_topics), np.empty(n_topics)
    for user in range(len(result)):
        first, end = user_starts[user], user_starts[user + 1]
        for g in range(len(grid)):
            for k in range(n_topics):
                theta[k] = mu[k] = mean[k]
            cov = (spread[0], spread[1], spread[2])
            for d in range(first, end):
                n = topic_counts[d]
                views = total(n)
                if d > first:
                    cov, _ = advance(theta, mu, cov, grid[g], days[d] - days[d - 1], spread[3])
                if d > first or g == 0:
                    as_prior(theta, 1 / cov[0], alpha)
                    score = log_predictive(alpha, 1 / cov[0], n, views)
                    if d == first:  # the first day knows no mobility
                        first_day = score
                    else:
                        result[user, g] += score
                if end - first == 1:
                    break
                cov = observe(theta, mu, cov, n, views)
            result[user, g] += first_day
    return result


@kernel
def smooth(predicted: np.ndarray, steps: np.ndarray, n: np.ndarray, priors: np.ndarray, length: int) -> None:
    """Fills priors (days, W) with what all of a user's *other* days say of each day's mix.

    The filter leaves, for each day, its predicted θ, its topic counts n, and `steps`: the predicted tt and
    tm, the day's views, and the a that led to it. This is the backward recursion of de Jong's smoother,
    which inverts no matrix; dividing the day's own counts out of the smoothed belief leaves the prior.
    """
    n_topics = predicted.shape[1]
    r_theta, r_mu, others = np.zeros(n_topics), np.zeros(n_topics), np.empty(n_topics)
    ntt = ntm = nmm = 0.0  # the information that later days hold about the state
    for t in range(length - 1, -1, -1):
        tt, tm, views, a = steps[t, 0], steps[t, 1], steps[t, 2], steps[t, 3]
        keep = 1 / (1 + views * tt)
        gain = views * keep * tm
        ntt, ntm = (
            views * keep + keep**2 * ntt - 2 * keep * gain * ntm + gain**2 * nmm,
            keep * ntm - gain * nmm,
        )
        variance = tt - (tt * tt * ntt + 2 * tt * tm * ntm + tm * tm * nmm)
        strength = max(1 / max(variance, 1e-12) - views, 1 / tt)
        for k in range(n_topics):
            r_theta[k] = keep * (n[t, k] - views * predicted[t, k] + r_theta[k]) - gain * r_mu[k]
            smoothed = predicted[t, k] + tt * r_theta[k] + tm * r_mu[k]
            others[k] = (smoothed * (strength + views) - n[t, k]) / strength
            r_mu[k] += (1 - a) * r_theta[k]
            r_theta[k] *= a
        as_prior(others, strength, priors[t])
        ntt, ntm, nmm = a * a * ntt, a * ((1 - a) * ntt + ntm), (1 - a) ** 2 * ntt + 2 * (1 - a) * ntm + nmm


@kernel
def discount(n: np.ndarray, alpha: np.ndarray, worth: float) -> None:
    """Turns expected topic counts n, inferred under the prior alpha, into what the day itself says.

    Where topics overlap, part of n only echoes the prior, and a view is worth less than one count. Taking
    (1 − worth) N θ away leaves `worth` N counts that give the same posterior mean θ.
    """
    views = total(n)
    echo = (1 - worth) * views / (total(alpha) + views)
    for k in range(len(n)):
        n[k] -= echo * (alpha[k] + n[k])


@kernel
def ambiguity(counts: np.ndarray, gamma: np.ndarray) -> float:
    """Σ_v c_v Σ_k γ_vk (1 − γ_vk): the variance of a day's topic counts, given its pages."""
    result = 0.0
    for i in range(len(counts)):
        certainty = np.float32(0)
        for k in range(gamma.shape[1]):
            certainty += gamma[i, k] * gamma[i, k]
        result += counts[i] * (1 - certainty)
    return result


@kernel
def expect(
    user_starts: np.ndarray,
    days: np.ndarray,
    starts: np.ndarray,
    pages: np.ndarray,
    counts: np.ndarray,
    phi: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    worth: float,
    mobility: np.ndarray,
    page_counts: np.ndarray,
    topic_counts: np.ndarray,
    mixes: np.ndarray,
) -> tuple[float, float, float]:
    """One pass over users.

    Forwards, each day's views are assigned to topics under the prior from earlier days; then again, under
    the prior from all other days. Fills topic_counts (documents, W), discounted by `worth`, and mixes
    (documents, topics), and adds to page_counts (pages, W) if it has rows.

    Returns three sums: the log probability of each view given all its user's others, the variance of topic
    counts given the pages, and their variance given only the mix.
    """
    n_topics, width, most_days = len(mean), phi.shape[1], longest(user_starts)
    gamma = np.empty((longest(starts), width), np.float32)
    priors = np.zeros((most_days, width), np.float32)
    predicted, steps = np.empty((most_days, n_topics)), np.empty((most_days, 4))
    theta, mu = np.empty(n_topics), np.empty(n_topics)
    log_probability = given_pages = given_mix = 0.0
    for user in range(len(user_starts) - 1):
        first, end = user_starts[user], user_starts[user + 1]
        if end - first == 1:
            as_prior(mean, 1 / spread[0], priors[0])
        else:
            for k in range(n_topics):
                theta[k] = mu[k] = mean[k]
            cov, a = (spread[0], spread[1], spread[2]), 1.0
            for d in range(first, end):
                t, lo, hi = d - first, starts[d], starts[d + 1]
                if t > 0:
                    cov, a = advance(theta, mu, cov, mobility[user], days[d] - days[d - 1], spread[3])
                as_prior(theta, 1 / cov[0], priors[t])
                infer(pages[lo:hi], counts[lo:hi], phi, priors[t], gamma, topic_counts[d])
                discount(topic_counts[d], priors[t], worth)
                views = total(topic_counts[d])
                steps[t, 0], steps[t, 1], steps[t, 2], steps[t, 3] = cov[0], cov[1], views, a
                for k in range(n_topics):
                    predicted[t, k] = theta[k]
                cov = observe(theta, mu, cov, topic_counts[d], views)
            smooth(predicted, steps, topic_counts[first:end], priors, end - first)

        for d in range(first, end):
            alpha, n, lo, hi = priors[d - first], topic_counts[d], starts[d], starts[d + 1]
            log_probability += infer(pages[lo:hi], counts[lo:hi], phi, alpha, gamma, n)
            if len(page_counts):
                accumulate(pages[lo:hi], counts[lo:hi], gamma, page_counts)
            views = total(n)
            mass = total(alpha) + views
            for k in range(n_topics):
                mixes[d, k] = (np.float64(alpha[k]) + n[k]) / mass
                given_mix += views * mixes[d, k] * (1 - mixes[d, k])
            given_pages += ambiguity(counts[lo:hi], gamma)
            discount(n, alpha, worth)
    return log_probability, given_pages, given_mix
