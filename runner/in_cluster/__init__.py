"""Running the suites in a pod of the cluster that they test, as a Job or as a Sonobuoy plugin."""
