"""Scores a model against baselines on held-out days, and against known labels.

`study` runs an evaluation of the forecasts that `methods` lists. `heldout` scores forecasts and coherence,
`completion` the topics alone, and `labels` their agreement with labels. `verdict` and `score_tables` put the
result into words and tables. The result itself is a `fitted.scores.Evaluation`.
"""
