"""The commands: which steps each takes, and in what order."""
