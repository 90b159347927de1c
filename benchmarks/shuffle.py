"""A pytest plugin for steady.py: cases in a seeded random order, repeated, with this process's growth."""

import random

import psutil
import pytest

_samples: list[tuple[int, int, int]] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--shuffle", type=int, default=0, metavar="SEED")
    parser.addoption("--repeat", type=int, default=1, metavar="TIMES")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if (times := metafunc.config.option.repeat) > 1:
        metafunc.fixturenames.append("repetition")
        metafunc.parametrize("repetition", range(times))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    random.Random(config.option.shuffle).shuffle(items)


def pytest_runtest_logfinish() -> None:
    me = psutil.Process()
    _samples.append((me.memory_info().rss >> 20, me.num_fds(), me.num_threads()))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    for case in sorted(
        {len(_samples) // 10, len(_samples) // 2, len(_samples) - 2} & {*range(len(_samples))}
    ):
        terminalreporter.line(
            "after case {}: {} MiB, {} descriptors, {} threads".format(case + 1, *_samples[case])
        )
