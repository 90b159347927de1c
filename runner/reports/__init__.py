"""What a run leaves for people and binaries to read."""
