"""Cases on real kubelets: CPU load and its verdict, and loading images."""
