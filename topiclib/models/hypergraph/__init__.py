"""Topics that move from window to window, with which pages occur kept apart from how often they repeat."""
