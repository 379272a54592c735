"""Accounts for every line of the input.

`line_counts` counts each file's lines by reason, and stores them. `rejects` fails a run with too many lines
that were not understood, and samples them. `warnings` looks for signs of wrong settings, and `summary` words
what an ingest prints.
"""
