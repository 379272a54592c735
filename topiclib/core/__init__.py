"""What all layers share: declared tables, log fields, kinds and settings; errors, text, numerics."""
