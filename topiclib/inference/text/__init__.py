"""Topics from pages' text and co-visits together. docs/methods/topics.md has the mathematics.

`covisits` keeps what says that pages belong together, and `features` makes points of their texts.
`navigation` finds the pages that everybody passes through. `joint` fits both kinds of evidence on a sample,
`trust` learns how far the text counts, and `learning` makes a `PagePrior` of it all. `placing` gives topics
to pages that a fit has not seen.
"""
