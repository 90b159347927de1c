"""What a collected test is, told by the fixtures and markers that it declares."""

import pytest

from kubeplace.helpers.cluster import Need


def is_case(item: pytest.Item) -> bool:
    return "case_record" in getattr(item, "fixturenames", ())


def uses(item: pytest.Item, fixture: str) -> bool:
    return is_case(item) and fixture in getattr(item, "fixturenames", ())


def is_alone(item: pytest.Item | None) -> bool:
    return item is not None and item.get_closest_marker("alone") is not None


def needs_of(item: pytest.Item) -> list[Need]:
    return [*marker.args for marker in item.iter_markers("needs")]
