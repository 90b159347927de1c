"""For the cases in which the descheduler departs from its manual."""

import pytest

from kubeplace.helpers.errors import KnownDefect


def known_defect(summary: str) -> pytest.MarkDecorator:
    """A build that has fixed it simply passes."""
    return pytest.mark.xfail(raises=KnownDefect, strict=False, reason=summary)


def assert_evicted[T: set[str] | dict[str, int]](evicted: T, documented: T, *, by_defect: T) -> None:
    """Only the one known wrong answer is excused."""
    if evicted == by_defect:
        raise KnownDefect(f"it evicted {evicted or 'nothing'}, and by its manual {documented or 'nothing'}")
    assert evicted == documented
