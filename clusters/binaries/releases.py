"""The Kubernetes releases in releases.toml, and what --kubernetes-version means."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.kube.version import Release


@dataclass(frozen=True)
class ListedRelease:
    patch: str
    kind: str
    node_image: str


_TABLE = tomllib.loads(Path(__file__).with_name("releases.toml").read_text())
RELEASES: frozendict[str, ListedRelease] = frozendict(
    {minor: ListedRelease(**row) for minor, row in _TABLE["releases"].items()}
)
"""By X.Y, oldest first."""
DEFAULT_MINOR: str = _TABLE["default"]
OLDEST_MINOR, *_, NEWEST_MINOR = RELEASES


def kubernetes_version(wanted: str | None) -> str:
    """The version to start, as `vX.Y.Z`, for an X.Y or X.Y.Z, or for no choice."""
    wanted = wanted or DEFAULT_MINOR
    if Release.parse(wanted) < Release.parse(OLDEST_MINOR):
        raise BadInput(f"Kubernetes {wanted} is too old: kubeplace starts {OLDEST_MINOR} and later")
    if wanted in RELEASES:
        return f"v{RELEASES[wanted].patch}"
    if wanted.count(".") == 1:
        raise BadInput(
            f"kubeplace lists Kubernetes {OLDEST_MINOR} to {NEWEST_MINOR}; "
            f"for {wanted}, name the patch too, such as {wanted}.0"
        )
    return f"v{wanted}"


def nearest_listed(release: Release) -> ListedRelease:
    """The row of that release, or the first or last one if it is outside the table."""
    if release < Release.parse(OLDEST_MINOR):
        return RELEASES[OLDEST_MINOR]
    return RELEASES.get(release.minor_name, RELEASES[NEWEST_MINOR])


def is_newer_than_listed(release: Release) -> bool:
    return Release.parse(release.minor_name) > Release.parse(NEWEST_MINOR)
