"""A control plane of its own, on which the real scheduler places the snapshot's pods."""
