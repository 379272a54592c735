"""Counts as the models read them: a vocabulary, and blocks of sparse arrays held by an engine.

- `public` has the `Corpus` that users make, and `data` the `CorpusData` behind it.
- `local` and `spark` validate a frame and build a corpus from it. `layout` assigns users to blocks.
- `events` has the views in order, with their origins. `event_frames` reads them, and `visits` cuts them up.
- `blocks` has the sparse arrays. `bounds` caps each user's weight, and `sampling` draws reproducible samples.
- `page_table` and `frame_pages` handle the columns of pages, and `side_tables` outcomes and links of users.
- `catalogues` reads what a user says of pages, and `text` turns all that is known of one into a vector.
- `merging` decides which spellings are one page.
- `dates` and `lookup` convert days and names to numbers.
"""
