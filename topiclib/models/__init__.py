"""The estimators: their base class, and a module or package for each family."""
