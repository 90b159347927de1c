"""The user's choices for pods that really run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workloads:
    linux_image: str = "registry.k8s.io/e2e-test-images/busybox:1.37.0-2"
    windows_image: str = "registry.k8s.io/e2e-test-images/busybox:1.37.0-2"
    image_pull_secret: str | None = None
    node_selectors: tuple[dict[str, str], ...] = ()
    tolerate: tuple[str, ...] = ()
    cpu_tolerance: float = 5
    """By how many percent a burner may exceed its limit."""
