"""A pytest plugin for run.py: writes down what each case asks of the real programs, for floor_replay.py.

Reads, deletions, probes and markers are left out. They are kubeplace's own way of being sure and of
being tidy, and so count against it.
"""

import json
import re
from pathlib import Path
from typing import Any

import pytest

from kubeplace.clusters.descheduler import DeschedulerProgram
from kubeplace.helpers.kube.client import Api

_PROOF = re.compile(r'"name": "(probe|marker)-|canary|^{"metadata": {"labels": {"[^"]*/revision": "\d+"}}}$')
_cases: list[list[tuple[str, ...]]] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--trace-file", type=Path)


def pytest_configure() -> None:
    send, cycle = Api.open, DeschedulerProgram.cycle

    def sending(api: Api, method: str, path: str, body: object = None, **options: Any) -> Any:
        response = send(api, method, path, body, **options)
        if method in ("POST", "PUT", "PATCH") and not _PROOF.search(text := json.dumps(body)):
            _cases[-1].append((method, path, text, options.get("content_type", "application/json")))
        return response

    def cycling(program: DeschedulerProgram, kubeconfig: Path, policy: dict[str, Any]) -> str:
        _cases[-1].append(("descheduler", json.dumps(policy)))
        return cycle(program, kubeconfig, policy)

    Api.open, DeschedulerProgram.cycle = sending, cycling


def pytest_runtest_logstart() -> None:
    _cases.append([])


def pytest_unconfigure(config: pytest.Config) -> None:
    config.option.trace_file.write_text(json.dumps(_cases))
