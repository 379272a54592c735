"""What became of every line: counts by reason, rejects, warnings and the dry run."""
