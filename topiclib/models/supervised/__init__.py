"""Supervised LDA: a user's outcome follows from the topics of their views, and so shapes the topics.

`outcomes` joins the outcomes to users, and `regression` is the generalised linear model. `supervision`
tilts the passes by it, and cross-validates how far. `final` fits the effects and the predictor once the
topics are found. `estimator` runs a fit, and `factors` holds its result.
"""
