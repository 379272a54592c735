"""The hypergraph model: moving topics that keep which pages occur apart from how often they repeat.

    e_v ~ Bernoulli(q_v),  q from the occurrence matrix P and the mix w by a link
    r | e ~ Multinomial(Σ r, e ∘ λ / eᵀλ),  λ = A w for the repetition matrix A

`links`, `kernels` and `passes` compute the likelihood, `penalty` and `base_rates` the priors, and
`objective` their sum. `solvers` minimise that, with the step of `newton`. `start` finds the first topics,
and `tuning` the time penalty and the number of topics. `estimator` runs a fit, and `factors` updates it.
"""
