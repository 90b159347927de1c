"""Somebody else's Karmada: the real binaries, with RBAC, a garbage collector and the usual controllers."""

import json
from contextlib import ExitStack

import yaml

from kubeplace.clusters.access.preflight import RBAC
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.karmada.local import LocalKarmada
from kubeplace.clusters.local.apiserver import ApiServer, Keys, start_etcd
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.karmada.federation import CLUSTERS
from kubeplace.helpers.kube.leases import Heartbeat, lease
from kubeplace.helpers.kube.manifests import name_of, path_of

from tenants import manifest

ROLES = "rbac.authorization.k8s.io/v1"
_WITH_RBAC = ["--authorization-mode=RBAC"]
_USUAL_CONTROLLERS = "--controllers=namespace,workStatus,bindingStatus"


class TheirKarmada:
    """Its `kubeconfig` has the contexts `hub`, `east` and `west`, each with only the shipped role."""

    def __init__(self, directory):
        self.cleanup, binaries = ExitStack(), Binaries(Settings())
        group = self.cleanup.enter_context(ProcessGroup())
        start_etcd(group, binaries.path("etcd"))
        keys = Keys.make(group)
        members = [ApiServer(group, binaries.path("kube-apiserver"), keys, name, _WITH_RBAC) for name in "ab"]
        for member in members:
            member.wait_until_serving()
        # Given members, it makes itself an account in each, as it does on kind.
        self.plane = LocalKarmada(
            binaries, self.cleanup, {}, [member.kubeconfig for member in members], _WITH_RBAC
        )
        self.federation = self.plane.connect()
        self.federation.watch(self.cleanup)
        self.api = self.federation.api
        # Or the runs under test would sweep the namespace that the tests themselves use.
        heartbeat = Heartbeat(self.api)
        self.cleanup.callback(heartbeat.stop)
        heartbeat.keep(lease(self.api, self.federation.namespace, "kubeplace-run", {}))
        self.apis = {
            "hub": self.api,
            "east": self.federation.members[1].api,
            "west": self.federation.members[2].api,
        }
        self._controllers = self.plane.group.services["karmada-controller-manager"].child.args
        self.restart_controllers()
        self.plane.group.serve(
            "kube-controller-manager",
            [
                binaries.path("kube-controller-manager"),
                f"--kubeconfig={self.plane.apiserver.kubeconfig}",
                "--controllers=namespace,garbagecollector",
                *("--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000"),
            ],
        )
        self.kubeconfig = directory / "kubeconfig"
        self._write_kubeconfig([self.plane.apiserver, *members])

    def restart_controllers(self, *flags):
        self.plane.group.services.pop("karmada-controller-manager").kill()
        self.plane.group.serve("karmada-controller-manager", [*self._controllers, _USUAL_CONTROLLERS, *flags])

    def options(self, members="east,west", context="hub"):
        return (
            *("--target=existing", f"--kubeconfig={self.kubeconfig}"),
            *(f"--karmada-context={context}", f"--karmada-members={members}"),
        )

    def taint(self, *taints):
        self.api.patch(f"{CLUSTERS}/member2", {"spec": {"taints": taints}})

    def _write_kubeconfig(self, servers):
        config = {"current-context": "east", "clusters": [], "users": [], "contexts": []}
        roles = (["karmada"], ["karmada-member", "basic"], ["karmada-member"])
        for (name, api), server, levels in zip(self.apis.items(), servers, roles, strict=True):
            account = api.create(manifest("v1", "ServiceAccount", "guest", "kube-system"))
            for level in levels:
                role = api.create(yaml.safe_load((RBAC / f"{level}.yaml").read_bytes()))
                api.create(binding(level, name_of(role), "guest"))
            token = api.request("POST", f"{path_of(account)}/token", {"spec": {}})["status"]["token"]
            cluster = {"server": server.url, "certificate-authority": str(server.keys.ca)}
            config["clusters"].append({"name": name, "cluster": cluster})
            config["users"].append({"name": name, "user": {"token": token}})
            config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
        self.kubeconfig.write_text(json.dumps(config))


def binding(name, role, account):
    return manifest(
        ROLES,
        "ClusterRoleBinding",
        name,
        roleRef={"apiGroup": ROLES.partition("/")[0], "kind": "ClusterRole", "name": role},
        subjects=[{"kind": "ServiceAccount", "name": account, "namespace": "kube-system"}],
    )
