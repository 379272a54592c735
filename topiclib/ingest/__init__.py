"""Ingestion: from input files to the requests and counts of a workspace, in process or on Spark.

`job` runs the steps, in this order:

1. `sources` finds the files, fingerprints them, and cuts them into splits.
2. `planning` compares them with what the workspace has, and decides which to read.
3. `formats` parses each split into records of named text fields.
4. `rules` makes `requests` of the records, each with a day, a user and a page.
5. `counting` judges each day's requests together, for robots and duplicates, and counts them.
6. `accounting` reports what became of every line, as one of the `reasons`.

All steps work on Arrow batches, with the helpers in `columns`, and return small `tallies`.
"""
