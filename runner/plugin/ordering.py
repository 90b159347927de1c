"""The order of the cases, and which of them go to one xdist worker."""

from typing import Any

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.runner.plugin.internals import (
    is_worker,
    keep_groups_together,
    tell_worker_of_groups,
    worker_count,
)
from kubeplace.runner.plugin.items import is_alone, needs_of, uses


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    keep_groups_together(config)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    tell_worker_of_groups(node)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    items.sort(key=_among_workers if worker_count(config) > 1 else _in_one_process)
    for item in items if is_worker(config) else ():
        if uses(item, "federation"):
            item.add_marker(pytest.mark.xdist_group("karmada"))
        elif is_alone(item) and not item.get_closest_marker("xdist_group"):  # a second would split that
            item.add_marker(pytest.mark.xdist_group("alone"))


def _in_one_process(item: pytest.Item) -> tuple[bool, ...]:
    """Those whose binaries may need building go last."""
    return uses(item, "federation"), uses(item, "descheduler")


def _among_workers(item: pytest.Item) -> int:
    """Long waits begin early, for other cases to fill, but only once those that run alone have begun."""
    if is_alone(item):
        return 0
    if uses(item, "federation") or Need.KUBELETS in needs_of(item):
        return 2
    if uses(item, "descheduler"):
        return 4
    return 1 if item.get_closest_marker("core") else 3
