"""What a user will open next: a learned blend of their own history, their topics and recent popularity."""
