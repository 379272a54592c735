"""Finds the input files, recognises those that are known, and cuts the others into splits."""
