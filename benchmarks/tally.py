"""A pytest plugin for run.py: counts the cases, nodes and pods of a run, so that its floor does as much.

Probes are left out. They are kubeplace's own way of being sure, and so count against it.
"""

from collections import Counter
from typing import Any

import pytest

from kubeplace.helpers.api import Api

_made: Counter[str] = Counter()
_create = Api.create


def _counting_create(api: Api, manifest: dict[str, Any], **query: object) -> dict[str, Any]:
    if not manifest["metadata"].get("name", "").startswith("probe-"):
        _made[manifest["kind"]] += 1
    return _create(api, manifest, **query)


def pytest_configure() -> None:
    Api.create = _counting_create  # type: ignore[assignment]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    terminalreporter.line(f"tally: {len(terminalreporter.stats['passed'])} {_made['Node']} {_made['Pod']}")
