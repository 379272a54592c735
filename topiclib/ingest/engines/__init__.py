"""Runs the steps of an ingest on all cores of this machine, or on Spark."""
