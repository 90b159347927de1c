"""Cases that a real kube-scheduler decides."""
