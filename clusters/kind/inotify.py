"""The host's inotify limits, which all kind nodes share. Past them, kubelets do not start."""

import os
from contextlib import suppress
from pathlib import Path

from kubeplace.helpers.errors import EnvironmentFault

PROC = Path("/proc")
# What kind's documentation advises.
_ADVISED = frozendict(max_user_instances=512, max_user_watches=524288)
# A node was measured at 15 and 125. These are lower, so that no cluster that could start is refused.
_LEAST_FOR_A_NODE = frozendict(max_user_instances=10, max_user_watches=80)


def check_inotify(nodes: int) -> None:
    """Raise if the limits leave no room for so many more nodes."""
    for name, limit in _limits().items():
        used = _instances_in_use() if name == "max_user_instances" else 0
        if limit - used < (needed := nodes * _LEAST_FOR_A_NODE[name]):
            raise EnvironmentFault(
                f"{nodes} kind nodes need at least {needed} of fs.inotify.{name}, and {max(limit - used, 0)} "
                f"of {limit} are free; {_remedy({name: max(_ADVISED[name], 2 * (used + needed))})}"
            )


def inotify_hint() -> str:
    """A line to add when a cluster would not start, if low limits may be why."""
    low = {name: _ADVISED[name] for name, limit in _limits().items() if limit < _ADVISED[name]}
    return f"\nThis host's inotify limits are below kind's advice; {_remedy(low)}" if low else ""


def _remedy(limits: dict[str, int]) -> str:
    return f"run `sudo sysctl {' '.join(f'fs.inotify.{name}={value}' for name, value in limits.items())}`"


def _limits() -> dict[str, int]:
    """Empty where the engine is on another machine, or this one is not Linux."""
    directory = PROC / "sys/fs/inotify"
    if not directory.is_dir() or not (os.environ.get("DOCKER_HOST") or "unix:").startswith("unix:"):
        return {}
    return {name: int((directory / name).read_text()) for name in _ADVISED}


def _instances_in_use() -> int:
    """By root, as whom nodes run. Only root can see them."""
    used = 0
    for descriptor in PROC.glob("[0-9]*/fd/*"):
        with suppress(OSError):
            used += descriptor.readlink().name == "anon_inode:inotify" and descriptor.lstat().st_uid == 0
    return used
