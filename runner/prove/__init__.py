"""`kubeplace prove`: breaking the real programs on purpose, to show that the cases can fail."""
