"""Access logs: their formats, how a file's format is recognised, and the way from lines to views."""
