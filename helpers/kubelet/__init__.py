"""Cases on real kubelets: pods that run there, their statistics, and loading images."""
