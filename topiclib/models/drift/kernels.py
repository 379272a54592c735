"""The drift model's pass over users: views to topics, under the priors that the other days give."""

from __future__ import annotations

import numpy as np

from topiclib.jit import kernel
from topiclib.models.drift.filtering import advanced, as_prior, floor_for, observed, smooth
from topiclib.models.lanes import Lanes, add_to, filled, load, store, summed
from topiclib.models.lda.kernels import infer, log_probability, longest, scratch_for


@kernel
def discounted(n: Lanes, alpha: Lanes, worth: float) -> Lanes:
    """Turns expected topic counts n, inferred under the prior alpha, into what the day itself says.

    Where topics overlap, part of n only echoes the prior, and a view is worth less than one count. Taking
    (1 − worth) N θ away leaves `worth` N counts that give the same posterior mean θ.
    """
    views = summed(n)
    return n - (1 - worth) * views / (summed(alpha) + views) * (alpha + n)


@kernel
def accumulate(
    pages: np.ndarray,
    counts: np.ndarray,
    lo: int,
    hi: int,
    gamma: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> float:
    """Adds a day's c γ and c γ² to the sums by page, each only if it has rows.

    Returns Σ_v c_v Σ_k γ_vk (1 − γ_vk): the variance of the day's topic counts, given its pages.
    """
    variance = filled(gamma, 0)
    for i in range(lo, hi):
        share = load(gamma, i - lo)
        views = counts[i] * share
        variance += views - views * share
        if len(sums):
            add_to(sums, pages[i], views)
        if len(squares):
            add_to(squares, pages[i], views * share)
    return summed(variance)


@kernel
def expect(
    users: np.ndarray,
    user_starts: np.ndarray,
    starts: np.ndarray,
    pages: np.ndarray,
    counts: np.ndarray,
    spread: np.ndarray,
    worth: float,
    moves: np.ndarray,
    phi: np.ndarray,
    population_mean: np.ndarray,
    page_counts: np.ndarray,
    page_squares: np.ndarray,
    user_mixes: np.ndarray,
    topic_counts: np.ndarray,
    beliefs: np.ndarray,
    ends: np.ndarray,
) -> tuple[float, float, float]:
    """Forwards, each day's views are assigned to topics under the prior from earlier days; then again, under
    the prior from all other days. A row of `moves` starts with the a and the noise of the step into that day.

    From phi on, all are `rows` of topics, and outputs are written only if they have rows. It adds Σ c γ and
    Σ c γ² by page, and the users' average mixes. By day, it fills topic_counts, discounted by `worth`, and
    beliefs, the smoothed Dirichlets. A user's two `ends` are the filtered θ and μ after their last day.

    Returns three sums: the log probability of each view given all its user's others, the variance of topic
    counts given the pages, and their variance given only the mix.
    """
    most_days, scratch, mean = longest(user_starts), scratch_for(starts, phi), load(population_mean, 0)
    priors, predicted = np.empty(most_days, phi.dtype), np.empty(most_days, phi.dtype)
    filtered, steps, floor = np.empty(most_days, phi.dtype), np.empty((most_days, 4)), floor_for(mean)
    score = given_pages = given_mix = 0.0
    for user in users:
        first, length = user_starts[user], user_starts[user + 1] - user_starts[user]
        theta, mu, cov = mean, mean, (spread[0], spread[1], spread[2])
        if length == 1 and not len(ends):
            store(priors, 0, as_prior(mean, floor, 1 / cov[0]))
        else:
            for t in range(length):
                d, a = first + t, moves[first + t, 0]
                if t > 0:
                    theta, cov = a * theta + (1 - a) * mu, advanced(cov, a, moves[d, 1] * spread[3])
                alpha = as_prior(theta, floor, 1 / cov[0])
                n = discounted(
                    infer(pages, counts, starts[d], starts[d + 1], phi, alpha, scratch), alpha, worth
                )
                views = np.float64(summed(n))
                steps[t, 0], steps[t, 1], steps[t, 2], steps[t, 3] = cov[0], cov[1], views, a
                store(predicted, t, theta)
                store(filtered, t, n)
                cov, surprise = observed(cov, views), n - views * theta
                theta, mu = theta + cov[0] * surprise, mu + cov[1] * surprise
            smooth(predicted, steps, filtered, floor, priors, length)
        if len(ends):
            store(ends, 2 * user, as_prior(theta, floor, 1.0))
            store(ends, 2 * user + 1, as_prior(mu, floor, 1.0))

        for d in range(first, first + length):
            alpha, lo, hi = load(priors, d - first), starts[d], starts[d + 1]
            n = infer(pages, counts, lo, hi, phi, alpha, scratch)
            views, strength = np.float64(summed(n)), np.float64(summed(alpha))
            share = (alpha + n) * (1 / (strength + views))
            score += log_probability(counts, lo, hi, strength, scratch)
            given_pages += accumulate(pages, counts, lo, hi, scratch[0], page_counts, page_squares)
            given_mix += views * summed(share * (1 - share))
            add_to(user_mixes, 0, share * (1 / length))
            if len(topic_counts):
                store(topic_counts, d, discounted(n, alpha, worth))
            if len(beliefs):
                store(beliefs, d, share * (strength + worth * views))
    return score, given_pages, given_mix


@kernel
def expect_day(
    starts: np.ndarray,
    pages: np.ndarray,
    counts: np.ndarray,
    worth: float,
    phi: np.ndarray,
    priors: np.ndarray,
    page_counts: np.ndarray,
    page_squares: np.ndarray,
    topic_counts: np.ndarray,
) -> None:
    """As `expect`, for documents whose priors are given."""
    scratch = scratch_for(starts, phi)
    for d in range(len(priors)):
        n = infer(pages, counts, starts[d], starts[d + 1], phi, load(priors, d), scratch)
        accumulate(pages, counts, starts[d], starts[d + 1], scratch[0], page_counts, page_squares)
        store(topic_counts, d, discounted(n, load(priors, d), worth))
