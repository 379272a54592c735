"""Compiled kernels and the small numerical tools that all models share."""
