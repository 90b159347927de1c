"""The existing target: somebody's cluster."""
