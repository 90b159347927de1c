"""Karmada's control plane and its members, started here or somebody's own."""
