"""The local target: a control plane as loopback processes."""
