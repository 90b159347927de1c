"""The Windows pods' scripts, under a real PowerShell on this machine."""

import os
from contextlib import suppress

import psutil
import pytest

from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.kubelet.platforms import WINDOWS
from kubeplace.helpers.waiting import consistently, eventually

from driving import PATIENCE, require_tool


@pytest.fixture
def powershell():
    """Starts a script as the pod does, and ends it with all of its jobs."""
    program = require_tool("pwsh")
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    with ProcessGroup() as group:
        env = os.environ | quiet | {"HOME": str(group.directory), "TMPDIR": str(group.directory)}
        yield lambda script: psutil.Process(
            group.spawn("pwsh", [program, *WINDOWS.shell[1:], script], env).child.pid
        )


def busiest_thread(process):
    """Its CPU seconds. Starting PowerShell takes well under one on any one thread."""
    with suppress(psutil.NoSuchProcess):
        return max(thread.user_time for thread in process.threads())
    return 0


def test_burner_keeps_eight_jobs_busy(powershell):
    shell = powershell(WINDOWS.burn)
    eventually(
        lambda: [busiest_thread(job) for job in shell.children()],
        lambda burnt: len(burnt) == 8 and min(burnt) > 1,
        what="eight jobs to burn a second each",
        within=PATIENCE,
        every=0.2,
    )
    assert shell.status() != psutil.STATUS_ZOMBIE


def test_witness_burns_at_the_lowest_priority(powershell):
    shell = powershell(WINDOWS.mop_up)
    eventually(shell.nice, lambda nice: nice == 19, what="the priority to fall", within=PATIENCE)

    def wants_cpu():
        with suppress(psutil.NoSuchProcess):
            return any(
                psutil.Process(thread.id).status() == psutil.STATUS_RUNNING for thread in shell.threads()
            )
        return True  # a thread ended as it was looked at

    # On a busy machine it gets next to no CPU to show, by design.
    eventually(
        lambda: consistently(wants_cpu, what="a busy thread", during=1), what="it to burn", within=PATIENCE
    )


def test_filler_holds_its_memory(powershell):
    shell = powershell(WINDOWS.hold.replace("MEBIBYTES", "400"))
    eventually(lambda: shell.memory_info().rss > 400 << 20, what="the memory to fill", within=PATIENCE)
    consistently(lambda: shell.memory_info().rss > 400 << 20, what="it to stay filled", during=1)
