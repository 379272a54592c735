# A large site on a cluster, with a shared MLflow server. The master and the executors belong to
# spark-submit: see docs/operations/clusters.md.

engine: spark

vocabulary:
  min_users: 20
  max_pages: 50000             # the driver holds a few pages × topics matrices

model:
  topics: 50

mlflow:
  # tracking_uri: https://mlflow.example.com   or set MLFLOW_TRACKING_URI
  experiment: site-topics
  user_factors: false          # nothing about single users leaves the workspace
