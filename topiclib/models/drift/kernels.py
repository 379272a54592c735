"""The drift model's pass over users: views to topics, under the priors that the other days give."""

from __future__ import annotations

import numpy as np

from topiclib.models.compiled import kernel
from topiclib.models.drift.filtering import advance, as_prior, observe, restart, smooth
from topiclib.models.lda.kernels import accumulate, infer, longest, total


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
    starts: np.ndarray,
    pages: np.ndarray,
    counts: np.ndarray,
    phi: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    worth: float,
    moves: np.ndarray,
    page_counts: np.ndarray,
    page_squares: np.ndarray,
    topic_counts: np.ndarray,
    beliefs: np.ndarray,
    ends: np.ndarray,
) -> tuple[float, float, float]:
    """Forwards, each day's views are assigned to topics under the prior from earlier days; then again, under
    the prior from all other days. moves (documents, 2) is the a and the noise of the step into each day.

    Adds Σ c γ to page_counts and Σ c γ² to page_squares (pages, W), each if it has rows. Fills topic_counts
    (documents, W), discounted by `worth`; beliefs (documents, topics), each day's smoothed Dirichlet; and
    ends (users, 2, topics), the filtered θ and μ after each user's last day.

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
        cov = restart(theta, mu, mean, spread)
        if end - first == 1:
            as_prior(mean, 1 / cov[0], priors[0])
        else:
            for d in range(first, end):
                t, lo, hi = d - first, starts[d], starts[d + 1]
                if t > 0:
                    cov = advance(theta, mu, cov, moves[d, 0], moves[d, 1] * spread[3])
                as_prior(theta, 1 / cov[0], priors[t])
                infer(pages[lo:hi], counts[lo:hi], phi, priors[t], gamma, topic_counts[d])
                discount(topic_counts[d], priors[t], worth)
                views = total(topic_counts[d])
                steps[t, 0], steps[t, 1], steps[t, 2], steps[t, 3] = cov[0], cov[1], views, moves[d, 0]
                for k in range(n_topics):
                    predicted[t, k] = theta[k]
                cov = observe(theta, mu, cov, topic_counts[d], views)
            smooth(predicted, steps, topic_counts[first:end], priors, end - first)

        for d in range(first, end):
            alpha, n, lo, hi = priors[d - first], topic_counts[d], starts[d], starts[d + 1]
            log_probability += infer(pages[lo:hi], counts[lo:hi], phi, alpha, gamma, n)
            accumulate(pages[lo:hi], counts[lo:hi], gamma, page_counts, page_squares)
            views, strength = total(n), total(alpha)
            for k in range(n_topics):
                share = (np.float64(alpha[k]) + n[k]) / (strength + views)
                beliefs[d, k] = share * (strength + worth * views)
                given_mix += views * share * (1 - share)
            given_pages += ambiguity(counts[lo:hi], gamma)
            discount(n, alpha, worth)
        if end - first == 1:
            observe(theta, mu, cov, topic_counts[first], total(topic_counts[first]))
        as_prior(theta, 1.0, ends[user, 0])
        as_prior(mu, 1.0, ends[user, 1])
    return log_probability, given_pages, given_mix


@kernel
def expect_day(
    starts: np.ndarray,
    pages: np.ndarray,
    counts: np.ndarray,
    phi: np.ndarray,
    priors: np.ndarray,
    worth: float,
    page_counts: np.ndarray,
    page_squares: np.ndarray,
    topic_counts: np.ndarray,
) -> None:
    """As `expect`, for documents whose priors (documents, W) are given."""
    gamma = np.empty((longest(starts), phi.shape[1]), np.float32)
    for d in range(len(priors)):
        own_pages, own_counts = pages[starts[d] : starts[d + 1]], counts[starts[d] : starts[d + 1]]
        infer(own_pages, own_counts, phi, priors[d], gamma, topic_counts[d])
        accumulate(own_pages, own_counts, gamma, page_counts, page_squares)
        discount(topic_counts[d], priors[d], worth)
