"""What a running command uses of its machine: worker processes, and the terminal."""
