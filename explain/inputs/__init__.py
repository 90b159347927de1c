"""Reading a user's manifests into a snapshot of their cluster."""
