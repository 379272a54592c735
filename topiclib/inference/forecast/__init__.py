"""What a user will open next: their history, topics, pages that go together and popularity, weighed."""
