import os
import signal

import pytest

from driving import Driver

# Were it ignored, as in a background job, the runs that tests interrupt would ignore it too.
signal.signal(signal.SIGINT, signal.default_int_handler)
# No test may reach a container registry, except one on loopback that it started.
os.environ["KUBEPLACE_REGISTRY_MIRROR"] = "off"


def pytest_configure(config):
    config.addinivalue_line("markers", "nightly: too long for tox and CI; the nightly job runs it")


@pytest.fixture
def kubeplace(tmp_path_factory):
    """The command, run in processes of its own."""
    driver = Driver(tmp_path_factory.mktemp("run"))
    yield driver
    for process in driver.started:
        if process.returncode is None:
            process.kill()
            process.communicate()
