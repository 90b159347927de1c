"""What makes `kubeplace run`, in any directory, the same run as `pytest` in a checkout."""

from pathlib import Path

import pytest

from kubeplace.runner.output import Output
from kubeplace.runner.plugin.internals import show_ids_as_they_are
from kubeplace.suites import SUITES


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if config.args_source is not pytest.Config.ArgsSource.ARGS:
        config.args = [str(SUITES)]
    else:
        config.args = [_located(argument) for argument in config.args]


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    show_ids_as_they_are(session.config)


def pytest_runtest_logfinish() -> None:
    """With nobody reading, as after `| head`, stop as for Ctrl-C."""
    if Output.failure:
        raise KeyboardInterrupt


def _located(argument: str) -> str:
    """A case id such as `suites/scheduler/test_x.py::test_y` names the installed suites."""
    path = Path(argument.partition("::")[0])
    return (
        f"{SUITES.parent}/{argument}" if path.parts[:1] == (SUITES.name,) and not path.exists() else argument
    )
