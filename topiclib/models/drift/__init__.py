"""The drift model: topics hold still, and each user's mix of them moves from day to day.

    θ_t = (1 − λ) θ_{t−1} + λ π_t,  for the lasting mix θ, mobility λ, and a direction π around the taste μ

`estimator` and `fitting` run a fit, `factors` updates it by a day, and `inference` applies it to blocks
of users. A pass (`passes`, `kernels`) runs the Kalman filter and smoother of `filtering`.

`mobility` is the interface of the two priors on λ, `steady` and `bursty`, which filter on a grid of
values (`grids`). `memory` stores those filters between updates. `population` has the priors that users
share, which are learned on a `sample`. `trend` and `repeats` model the site's trend and reloads.
`shuffle` tests for drift, and `still` is the model without it.
"""
