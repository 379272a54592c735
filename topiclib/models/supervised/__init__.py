"""Supervised LDA: a user's outcome follows from the topics of their views, and so shapes the topics."""
