"""Turns the requests of whole days into the daily tables. A day is always counted anew, from all its files.

Terms:
    source: An input file. Tasks know it by its position in the list of sources, where the oldest is first.
    bucket: A batch with all the requests of some addresses on some days, both stored and new.
    reason: What becomes of a line by itself, as the rules have decided.
    verdict: What becomes of it in the light of its whole day. It is a `Reason` too.
    tombstone: What `remove` leaves of a line: enough hashes to recognise it if it comes again.

An ingest takes these steps:

1. `documents` gives ids to documents that have no author.
2. `filtering` marks the new requests of forgotten users and of expired days.
3. `days` shuffles the new requests, and the stored ones of the same days, into buckets. `respelling`
   gives the stored ones that have come again the names that they would get now.
4. The driver decides how the new sources relate to the others. `removals` finds the new lines that were
   removed before, and `overlaps` the tables that replace earlier ones. Both go by the totals that `comparing`
   measures on the buckets. Their decisions travel to the workers as a `policy.SourcePolicy`.
5. `tables` counts each bucket. The policy marks the removed and replaced rows. `verdicts` judges the others:
   it drops the `duplicates` among files, and robots. `derived` makes each daily table of the result.
6. `days` writes those tables and updates the manifest, and `titles` chooses a title for each page.

`remove` runs steps 3, 5 and 6 with no new requests, and a dry run stops before step 6.
"""
