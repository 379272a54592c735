"""The estimators: their base class, and a module or package for each kind of model.

`base.TopicModel` has the public methods, `answers` its questions about users and pages, and
`base_estimator` the arguments and the hooks that a kind fills in. `training` runs a fit through those
hooks, within the size limits of `checks`.

The kinds are `lda`, `drift`, `dtm`, `topic_tracking`, `hypergraph`, `supervised`, `relational` and the
`classical` baselines. `moving` has what the kinds with time windows share, and `evaluation` scores models
on held-out data. docs/methods/ has the mathematics.
"""
