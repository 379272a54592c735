"""Answers about users and pages, computed from a fitted model's tables on the engine that holds them.

`profiles`, `moves`, `segments`, `similarity` and `recommendations` give the answers. `user_days` reads the
table `mixes` for them. `user_names` resolves the users that a caller names, and `spelling` suggests
near matches.
"""
