"""Blei and Lafferty's dynamic topic model: the log probabilities of a topic take a random walk.

    β_t ~ N(β_{t−1}, σ² × the gap in windows),  φ_t = softmax(β_t)

`walk` and `kernels` find the most probable β, `estimator` runs a fit, and `factors` updates it by a day.
"""
