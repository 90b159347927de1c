"""`kubeplace prove`: breaking the real binaries on purpose, to show that the cases can fail."""
