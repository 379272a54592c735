"""Spark as an engine: its session, and datasets and tables on a classic session or on Spark Connect."""

import warnings

# pandas never touches our data on Spark, which travels as Arrow, but PySpark warns at each step.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
