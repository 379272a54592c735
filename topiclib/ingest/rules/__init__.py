"""What makes a view, and whose it is. Each rule is a plain function of a value."""
