"""For a case that is written once, and runs on Linux and, by marker, on Windows."""

import pytest

from kubeplace.helpers.kubelet.platforms import LINUX, WINDOWS

type Pool = dict[str, str] | None

each_platform = pytest.mark.parametrize(
    "platform",
    [pytest.param(LINUX, id="linux"), pytest.param(WINDOWS, id="windows", marks=pytest.mark.windows)],
)
