"""What the models whose topics move from window to window have in common."""
