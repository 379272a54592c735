"""Finding Java and starting Spark."""

import warnings

# pandas never touches our data on Spark, which travels as Arrow, but PySpark warns at each step.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
