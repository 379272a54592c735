"""The relational topic model: users who are linked tend to share their topics."""
