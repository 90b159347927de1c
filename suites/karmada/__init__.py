"""Karmada's preemption of one propagation policy by another."""
