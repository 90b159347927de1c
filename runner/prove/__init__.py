"""`kubeplace prove`: breaking the real components on purpose, to show that the cases can fail."""
