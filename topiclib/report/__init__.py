"""What a model found, for people: as a page, as plots, and in a notebook."""
