"""One result for each pool of real nodes that the user names."""

import pytest

from kubeplace.helpers.realnodes import selector_text
from kubeplace.runner.plugin.lifecycle import LIFECYCLE


@pytest.fixture
def node_pool() -> dict[str, str] | None:
    """The labels of one --node-selector, each in turn, or None if there is none."""
    return None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "node_pool" in metafunc.fixturenames:
        pools = metafunc.config.stash[LIFECYCLE].target.settings.workloads.node_selectors
        if pools:
            metafunc.parametrize("node_pool", pools, ids=selector_text)
