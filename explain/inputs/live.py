"""Reading everything that bears on placement from a running cluster. Every request is a GET."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from pathlib import Path

from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.access.preflight import server_version
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.explain.inputs.kinds import KINDS
from kubeplace.explain.inputs.saved import Header
from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.kube.client import Api, ApiError, items_of
from kubeplace.helpers.kube.manifests import Manifest, api_root
from kubeplace.helpers.kube.version import Release

PAGE = 500
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class LiveCluster:
    def __init__(self, api: Api, kubeconfig: Kubeconfig) -> None:
        self._api = api
        self.name = f"the cluster of context {kubeconfig.context}"
        self.namespace = kubeconfig.namespace
        self.release = str(Release.parse(server_version(api)))
        self.forbidden: list[str] = []
        """The kinds that the user may not list."""

    def objects(self) -> Iterator[Manifest]:
        """Every object, and last the header that says so."""
        paths = self._collections()
        for kind, path in paths.items():
            try:
                yield from self._pages(path, fieldSelector=_UNFINISHED if kind == "Pod" else None)
            except ApiError as refusal:
                if refusal.status != HTTPStatus.FORBIDDEN:
                    raise
                if kind in ("Node", "Pod"):
                    raise ClusterDown(
                        f"{refusal.message} (`kubeplace rbac explain` prints the role)"
                    ) from None
                self.forbidden.append(KINDS[kind].plural)
        whole = frozenset(kind for kind in KINDS if KINDS[kind].plural not in self.forbidden)
        yield Header(self.release, whole).manifest

    def _collections(self) -> dict[str, str]:
        """Where each kind that the cluster serves is listed, in the version that it prefers."""
        ours = {kind.api_version.rpartition("/")[0] for kind in KINDS.values()}
        groups = (group for group in self._api.get("/apis")["groups"] if group["name"] in ours)
        found: dict[str, str] = {}
        for version in ["v1", *(served["groupVersion"] for group in groups for served in group["versions"])]:
            for resource in self._api.get(api_root(version))["resources"]:
                if (kind := KINDS.get(resource["kind"])) and resource["name"] == kind.plural:
                    found.setdefault(resource["kind"], f"{api_root(version)}/{kind.plural}")
        return found

    def _pages(self, path: str, **query: object) -> Iterator[Manifest]:
        token = None
        while True:
            page = self._api.get(path, limit=PAGE, **query, **{"continue": token})
            for item in items_of(page):
                item["metadata"].pop("managedFields", None)
                yield item
            if not (token := page["metadata"].get("continue")):
                return


@contextmanager
def live_cluster(file: Path | None, context: str | None) -> Iterator[LiveCluster]:
    kubeconfig = Kubeconfig.load(file, context)
    with ProcessGroup() as group, closing(kubeconfig.connect(group=group)) as api:
        yield LiveCluster(api, kubeconfig)
