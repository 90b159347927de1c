"""Karmada's placement of workloads on members, and its choice among policies."""
