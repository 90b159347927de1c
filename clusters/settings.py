"""The user's choices about where cases run."""

from dataclasses import dataclass, field
from pathlib import Path

from kubeplace.helpers.realpods import Workloads


@dataclass(frozen=True)
class KindChoices:
    cluster_name: str | None = None
    keep: bool = False
    release: str | None = None
    image: str | None = None
    config: Path | None = None
    program: Path | None = None


@dataclass(frozen=True)
class Settings:
    target: str = "local"
    kubernetes_version: str | None = None
    bin_dir: Path | None = None
    scheduler_config: Path | None = None
    kubeconfig: Path | None = None
    kube_context: str | None = None
    allow_synthetic_nodes: bool = False
    workloads: Workloads = field(default_factory=Workloads)
    kind: KindChoices = field(default_factory=KindChoices)
    report_dir: Path | None = None
