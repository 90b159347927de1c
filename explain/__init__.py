"""Where the real scheduler puts a user's own pods, and why: for `kubeplace explain` and scenario files."""
