"""The conformance cases, by subject."""

from pathlib import Path

SUITES = Path(__file__).resolve().parent
