"""What every target does, and how one is chosen."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.settings import Settings
lazy from kubeplace.helpers.cluster import Cluster

TARGETS = frozendict(
    local="kubeplace.clusters.local.target.LocalTarget",
    kind="kubeplace.clusters.kind.target.KindTarget",
    existing="kubeplace.clusters.existing.target.ExistingTarget",
)


class Target(ABC):
    """Where cases run. The main process calls `prepare` once, and each process that runs cases `connect`."""

    def __init__(self, settings: Settings) -> None:
        """Check the settings, raising BadInput, and do nothing else."""
        self.settings = settings
        self.cleanup = ExitStack()
        self.handover: dict[str, Any] = {}
        """JSON values that `prepare` leaves for xdist workers."""

    @cached_property
    def group(self) -> ProcessGroup:
        """The processes and private files that go with the target."""
        return self.cleanup.enter_context(ProcessGroup())

    @abstractmethod
    def prepare(self) -> str:
        """Do what all workers share, such as fetching binaries. Returns a line for the run's header."""

    @abstractmethod
    def connect(self) -> Cluster:
        """Wait for the cluster and return it."""

    def members(self) -> list[Path] | None:
        """Kubeconfigs of two clusters that Karmada may take as members, if the target makes such."""
        return None

    def logs(self) -> dict[str, str]:
        """The end of each component's log by file name, for diagnostics."""
        return {}

    def export_logs(self) -> Path | None:
        """After a failure, save the whole logs of what this process brought up, and say where."""
        return None

    def close(self) -> None:
        self.cleanup.close()


def target_for(settings: Settings) -> Target:
    module, _, name = TARGETS[settings.target].rpartition(".")
    target: Target = getattr(import_module(module), name)(settings)
    return target
