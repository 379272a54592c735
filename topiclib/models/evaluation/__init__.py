"""Scores of a model on held-out days and against labels, beside baselines."""
