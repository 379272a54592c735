"""Advances a fitted model over later days, from what it remembers of each user and page."""
