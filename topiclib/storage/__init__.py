"""The workspace, tables for export, and MLflow."""
