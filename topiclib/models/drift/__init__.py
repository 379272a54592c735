"""The drift model: topics hold still, and each user's mix of them moves from day to day."""
