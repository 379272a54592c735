"""Files to views, and views to the counts and hyperedges of a workspace, in Spark SQL."""
