"""Advances a fitted model over later days, without reading the earlier ones."""
