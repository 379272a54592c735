"""A fitted model of any kind: its tables, its files, and the forecasts that it serves."""
