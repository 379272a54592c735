"""Each format turns bytes into named text fields, and knows no rule."""
