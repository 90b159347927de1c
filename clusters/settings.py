"""The user's choices about where cases run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kubeplace.helpers.kubelet.pod_settings import Workloads


@dataclass(frozen=True)
class KindChoices:
    cluster_name: str | None = None
    keep: bool = False
    release: str | None = None
    image: str | None = None
    config: Path | None = None
    binary: Path | None = None


@dataclass(frozen=True)
class Settings:
    target: str = "local"
    kubernetes_version: str | None = None
    feature_gates: Mapping[str, bool] = frozendict()
    bin_dir: Path | None = None
    scheduler_config: Path | None = None
    expect_config: Path | Literal["default"] | None = None
    scheduler_name: str | None = None
    scheduler_command: tuple[str, ...] = ()
    kubeconfig: Path | None = None
    kube_context: str | None = None
    allow_synthetic_nodes: bool = False
    workloads: Workloads = field(default_factory=Workloads)
    kind: KindChoices = field(default_factory=KindChoices)
    report_dir: Path | None = None

    @property
    def starts_volcano(self) -> bool:
        is_free = not (self.scheduler_config or self.scheduler_command)
        return self.target == "local" and self.scheduler_name == "volcano" and is_free

    @property
    def replaces_scheduler(self) -> bool:
        """Whether the local target runs another scheduler in place of kube-scheduler."""
        return self.starts_volcano or bool(self.scheduler_command)

    @property
    def runtime_config(self) -> dict[str, str]:
        """A gate that is switched on may need an alpha or beta API, and the scheduler would wait for it."""
        return {"api/all": "true"} if any(self.feature_gates.values()) else {}

    @property
    def apiserver_gate_flags(self) -> list[str]:
        apis = [f"--runtime-config={api}={served}" for api, served in self.runtime_config.items()]
        return [*gates_flag(self.feature_gates), *apis]


def gates_flag(gates: Mapping[str, bool]) -> list[str]:
    """The flag that sets these gates, or none."""
    pairs = ",".join(f"{name}={str(enabled).lower()}" for name, enabled in gates.items())
    return [f"--feature-gates={pairs}"] if gates else []
