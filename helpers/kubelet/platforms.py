"""What differs between Linux and Windows for a pod that really runs."""

from dataclasses import dataclass

from kubeplace.helpers.util.deadlines import POD_START, WINDOWS_POD_START, Deadline


@dataclass(frozen=True)
class Platform:
    os: str
    shell: tuple[str, ...]
    burn: str
    """Eight jobs that never pause."""
    mop_up: str
    """One job that yields to every other."""
    idle: str
    hold: str
    """Fills MEBIBYTES of memory and keeps it, or else ends."""
    memory_limit: int
    """In MiB: so much that the shell's own share is small."""
    start: Deadline
    taints: tuple[str, ...] = ()


LINUX = Platform(
    "linux",
    ("sh", "-c"),
    burn="for job in 1 2 3 4 5 6 7 8; do while :; do :; done & done; wait",
    # A pod with no requests and no limits already has the least weight that there is.
    mop_up="while :; do :; done",
    idle="sleep 86400",
    # dd waits on the pipe with its buffer full. If it is killed first, its status is the script's.
    hold="set -o pipefail; dd if=/dev/zero bs=MEBIBYTESM count=1 | "
    "{ head -c1 | wc -c | grep 1 && sleep 86400; true; }",
    memory_limit=128,
    start=POD_START,
)
WINDOWS = Platform(
    "windows",
    ("powershell.exe", "-Command"),
    burn="1..8 | ForEach-Object { Start-Job { while ($true) {} } } | Wait-Job",
    mop_up="(Get-Process -Id $PID).PriorityClass = 'Idle'; while ($true) {}",
    idle="Start-Sleep 86400",
    hold="$ErrorActionPreference = 'Stop'; $held = [byte[]]::new(MEBIBYTESMB); "
    "[Random]::new().NextBytes($held); Start-Sleep 86400",
    memory_limit=1024,
    start=WINDOWS_POD_START,
    taints=("os", "OS", "kubernetes.io/os", "node.kubernetes.io/os"),
)
