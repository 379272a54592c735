"""What pages say they are about.

`wording` makes one clean text of a page's title, path and catalogue entry, and `encoders` turn texts into
vectors, with the models that `hub` fetches and that `bert` can run. `reading` does both for a table of pages.
"""
