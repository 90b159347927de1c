"""kube-scheduler, built from its pinned module with counters or with planted faults, for --bin-dir."""

import fcntl
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from kubeplace.clusters.binaries.catalogue import BINARIES, KUBERNETES
from kubeplace.clusters.binaries.gobuild import GoModule
from kubeplace.clusters.binaries.releases import NEWEST_MINOR, kubernetes_version
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.suites.markers import OPTIONAL_GATES

VERSION = kubernetes_version(NEWEST_MINOR)
FRAMEWORK = "pkg/scheduler/framework"
# The default profile's, with the one that gangs add. `helper` serves several.
PACKAGES = (
    *(
        f"plugins/{name}"
        for name in [
            "defaultbinder",
            "defaultpreemption",
            "dynamicresources",
            "gangscheduling",
            "helper",
            "imagelocality",
            "interpodaffinity",
            "nodeaffinity",
            "nodedeclaredfeatures",
            "nodename",
            "nodeports",
            "noderesources",
            "nodeunschedulable",
            "nodevolumelimits",
            "podtopologyspread",
            "queuesort",
            "schedulinggates",
            "tainttoleration",
            "volumebinding",
            "volumerestrictions",
            "volumezone",
        ]
    ),
    "preemption",
)

# With these gates turned from their defaults, plugins reach the same results by other code.
_OTHER_PATHS = (
    "InterPodAffinityHostnameFastPath=true,SchedulerPreQueueingHints=true,SchedulerAsyncPreemption=false"
)
WITH_GATES = f"--feature-gates={','.join(f'{gate}=true' for gate in OPTIONAL_GATES)}"
RUNS = ((), ("--feature-gates=GenericWorkload=true", "-m=gangs"), (f"{WITH_GATES},{_OTHER_PATHS}",))


@contextmanager
def source() -> Iterator[GoModule]:
    with ProcessGroup() as group:
        yield GoModule(KUBERNETES, VERSION, None, group)


def build(module: GoModule, destination: Path, flags: Sequence[str] = ()) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    module.build([BINARIES["kube-scheduler"]], flags)["kube-scheduler"].move(destination)


@contextmanager
def standing_in(binary: Path, directory: Path, **env: object) -> Iterator[None]:
    """Make `directory` a --bin-dir whose scheduler has this environment, and wait for each one to end.

    kubeplace kills its scheduler outright, and Go writes its counters only at an orderly exit.
    """
    lock, script = directory / "running", directory / "kube-scheduler"
    real = shlex.join(["env", *(f"{name}={value}" for name, value in env.items()), str(binary)])
    script.write_text(
        f"#!/bin/sh\nexec 9>{shlex.quote(str(lock))}\nflock -s 9\n"
        f'setsid setpriv --pdeathsig TERM {real} "$@" &\nwait $!\n'
    )
    script.chmod(0o755)
    yield
    with lock.open("a") as held:
        fcntl.flock(held, fcntl.LOCK_EX)


def run_suite(directory: Path, *options: str) -> subprocess.CompletedProcess[str]:
    fixed = [f"--kubernetes-version={VERSION}", f"--bin-dir={directory}", "--no-survey", "-q", "--tb=line"]
    command = ["kubeplace", "run", "suites/scheduler", *fixed, *options]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)
