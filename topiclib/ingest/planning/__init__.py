"""Decides which input files to read, by comparing them with the sources that a workspace has recorded.

- `planner`: makes the decision, as a `plan`.
- `known`: recognises a recorded file after it has been renamed, compressed, copied or appended to.
- `ledger`: the working copy of the table `sources`, which the planner changes.
- `rules_digest`: tells whether the settings that decide the counts have changed.
"""
