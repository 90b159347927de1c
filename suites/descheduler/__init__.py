"""The descheduler's strategies, and the pods that it spares."""
