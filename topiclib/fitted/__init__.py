"""A fitted model of any kind: its tables and files, and all that is computed from them.

- `saved` has `Fitted`, and reads and writes it. `migration` converts older formats.
- `tables` and `assembly` build the tables. `naming` labels the topics, `short_names` and `descriptions` give
  them names and themes, and `matching` keeps their ids stable from fit to fit.
- `serving` gives forecasts and recommendations, and `answers` the other answers about users and pages.
- `updates` advances a model over later days.
- `summary` is what a kind of model says of its fit, and `scores` holds the result of an evaluation.
"""
