"""Using a cluster that is already running: credentials, permissions, the fence, and clean-up."""
