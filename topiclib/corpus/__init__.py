"""Counts as the models read them: a vocabulary, and blocks of sparse arrays held by an engine."""
