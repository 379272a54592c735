"""Folders on a disk or behind a URI, and the Parquet tables and JSON records in them."""
