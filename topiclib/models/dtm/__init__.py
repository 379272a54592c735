"""Blei and Lafferty's dynamic topic model: the log probabilities of a topic take a random walk."""
