"""Time to equal held-out quality, beside other people's models."""
