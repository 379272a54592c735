"""Files on a disk or behind a URI: workspaces, saved models and inputs.

- `folder`: the interface `Folder`, and its back end for a disk.
- `objects`: the back end for object stores. It sends requests through `buckets`, which `s3`, `gcs` and
  `azure` adapt to each cloud. `aws` finds credentials, and `object_globs` expands globs over keys.
- `hadoop`: the back end for Hadoop's filesystems, through Spark's JVM.
- `opening`: chooses the back end for a path or a URI.
- `lease`, `streams`: a lock and a seekable stream for the remote back ends.
- `parquet`, `records`: tables and JSON records in a folder.
"""
