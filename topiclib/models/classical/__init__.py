"""The classical baselines, which ignore time: `plsa`, `lsi`, `topic_score` and `spoc`.

The last three rest on the randomized `svd`, and the last two on the geometry of the `simplex`. `common`
has the estimator and the factors of those with probabilities.
"""
