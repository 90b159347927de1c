"""Scenario files: their format, and checking what they expect."""
