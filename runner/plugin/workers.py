"""The whole suite uses several workers, on the local target and on kind, unless -n says otherwise."""

import os
from collections.abc import Generator

import pytest

from kubeplace.runner.plugin.internals import is_worker
from kubeplace.runner.plugin.lifecycle import STANDALONE, suites_directory

# On the local target each has a control plane, which takes about 600 MiB.
MOST_WORKERS = 4
# These narrow the run, choose its workers, or need one process. A user's scheduler may have a fixed port.
_IN_THE_WAY = (
    *("file_or_dir", "keyword", "markexpr", "lf", "stepwise", "tx"),
    *("usepdb", "trace", "log_cli_level", "scheduler_command"),
)


@pytest.hookimpl(wrapper=True)  # before xdist reads the option
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    options, cores = config.option, os.process_cpu_count() or 1
    in_a_clone = config.args_source is pytest.Config.ArgsSource.TESTPATHS and (
        suites_directory(config).parent == config.rootpath.resolve()
    )
    is_ours = (in_a_clone or config.pluginmanager.has_plugin(STANDALONE)) and not is_worker(config)
    is_free = getattr(options, "numprocesses", 0) is None and options.capture != "no"
    is_whole = options.target != "existing" and not any(getattr(options, name, None) for name in _IN_THE_WAY)
    if is_ours and is_free and is_whole:
        # The spare one fills the time in which others wait for a poll, a back-off or a kubelet.
        options.numprocesses = min(cores + 1, MOST_WORKERS)
    return (yield)
