"""The kind target: real kubelets in Docker."""
