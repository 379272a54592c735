"""From the requests of whole days to their counts."""
