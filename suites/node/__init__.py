"""What only real kubelets can show."""
