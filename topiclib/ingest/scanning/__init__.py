"""The fast way through large combined logs: Python workers fold their regular lines into few rows."""
