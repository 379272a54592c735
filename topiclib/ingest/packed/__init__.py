"""What Python workers do with parsed requests: judge them, count them, and write the daily tables."""
