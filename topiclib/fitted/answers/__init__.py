"""Answers about users, visits and pages, computed from a fitted model's tables on the engine that holds them.

- `profiles`, `audiences`, `moves`, `segments`, `similarity` and `recommendations` are about users.
  `user_days` reads the table `mixes` for them.
- `sources`, `goals`, `likely_goals` and `next_pages` are about visits. `visit_topics` reads their events.
- `page_topics` is about pages.
- `user_names` resolves the users that a caller names, and `spelling` suggests near matches.
"""
