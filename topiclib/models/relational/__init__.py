"""The relational topic model: users who are linked tend to share their topics.

`graph` lays out the links in blocks, and sums over each user's neighbours. `links` has the model of a
link and the pass. `neighbourhoods` scores and suggests links, and `estimator` runs a fit.
"""
