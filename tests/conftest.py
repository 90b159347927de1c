import pytest

from driving import Driver


@pytest.fixture
def kubeplace(tmp_path_factory):
    """The command, run in processes of its own."""
    driver = Driver(tmp_path_factory.mktemp("run"))
    yield driver
    for process in driver.started:
        if process.returncode is None:
            process.kill()
            process.communicate()
