"""What knows nothing of Kubernetes: files, text and threads."""
