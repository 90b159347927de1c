"""The descheduler's eviction of pods that violate their node affinity."""
