"""Somebody's Karmada and two of its members, in which kubeplace starts nothing."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.access.leftovers import sweep_quietly
from kubeplace.clusters.access.preflight import missing_permissions, server_version
from kubeplace.clusters.karmada.namespace import create_run_namespace
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import BadInput, EnvironmentFault
from kubeplace.helpers.karmada.federation import CLUSTERS, Federation, Member
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.manifests import NAMESPACES, Manifest, name_of
from kubeplace.helpers.objects import condition


class ExistingKarmada:
    def __init__(self, kubeconfig: Path | None, context: str, members: Sequence[str]) -> None:
        """Find the contexts, raising BadInput, and do nothing else."""
        self._karmada, *self._members = (Kubeconfig.load(kubeconfig, name) for name in (context, *members))

    def connect(self, cleanup: ExitStack) -> Federation:
        """Check everything before anything is created."""
        group = cleanup.enter_context(ProcessGroup())
        api, *apis = (
            cleanup.enter_context(closing(kubeconfig.connect(group=group)))
            for kubeconfig in (self._karmada, *self._members)
        )
        version = server_version(api)
        if api.find(CLUSTERS.rpartition("/")[0]) is None:
            raise BadInput(f"the context {self._karmada.context!r} is no Karmada: it has no Cluster API")
        _require_role(api, self._karmada, "karmada")
        registered = api.items(CLUSTERS)
        members = {}
        for number, (kubeconfig, member_api) in enumerate(zip(self._members, apis, strict=True), 1):
            server_version(member_api)
            _require_role(member_api, kubeconfig, "karmada-member")
            members[number] = Member(_registered_name(kubeconfig, member_api, registered), member_api)
        if members[1].name == members[2].name:
            raise BadInput(f"both contexts of --karmada-members lead to the member {members[1].name}")
        check = partial(_check_members, api, [member.name for member in members.values()])
        check()
        for server in (api, *apis):
            sweep_quietly(server)
        home = create_run_namespace(api, apis, cleanup, outliving=[*apis, api])
        return Federation(api, members, home, {"karmada-apiserver": version}, check, dict)


def _require_role(api: Api, kubeconfig: Kubeconfig, role: str) -> None:
    if complaint := missing_permissions(api, role):
        raise EnvironmentFault(f"in the context {kubeconfig.context!r}, {complaint}")


def _registered_name(kubeconfig: Kubeconfig, api: Api, registered: list[Manifest]) -> str:
    """Karmada knows a member by the UID of its kube-system namespace, unless it was given another ID."""
    uid = api.get(f"{NAMESPACES}/kube-system")["metadata"]["uid"]
    matches = [
        *(member for member in registered if member["spec"].get("id") == uid),
        *(member for member in registered if member["spec"].get("apiEndpoint") == api.server),
        *(member for member in registered if name_of(member) == kubeconfig.context),
    ]
    if not matches:
        known = ", ".join(map(name_of, registered)) or "none"
        raise BadInput(
            f"the context {kubeconfig.context!r} is none of this Karmada's members, which are: {known}"
        )
    return name_of(matches[0])


def _check_members(api: Api, names: list[str]) -> None:
    """Karmada rightly sends nothing to a member that is down or tainted."""
    for name in names:
        member = api.get(f"{CLUSTERS}/{name}")
        if (ready := condition(member, "Ready")).get("status") != "True":
            raise EnvironmentFault(
                f"the member {name} is not Ready: {ready.get('message', 'it has no status')}"
            )
        if taints := member["spec"].get("taints"):
            raise EnvironmentFault(f"the member {name} has the taint {taints[0]['key']}")
