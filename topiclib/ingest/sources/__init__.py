"""Input files as bytes, whatever their format.

- `locations`: finds the files that paths, globs and URIs name.
- `unpacking`: takes off archives, compressions and encodings. `workbooks` and `json_arrays` make lines.
- `fingerprints`: reads a file once, for its digest, its size and its line endings.
- `splits`: divides files among tasks, and reads a split as blocks of whole lines.
- `samples`: copies the starts of files, for a dry run.
"""
