"""What a collected test is, told by the fixtures that it declares."""

import pytest


def is_case(item: pytest.Item) -> bool:
    return "case_record" in getattr(item, "fixturenames", ())


def uses(item: pytest.Item, fixture: str) -> bool:
    return is_case(item) and fixture in getattr(item, "fixturenames", ())
