"""Karmada's control plane as loopback processes, with two members of its own or of the target's."""

import base64
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from itertools import count
from pathlib import Path

from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.binaries.catalogue import KARMADA, binaries_of
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.karmada import objects
from kubeplace.clusters.karmada.namespace import create_run_namespace
from kubeplace.clusters.local.apiserver import (
    ETCD_URL,
    READY_BUT_FOR_SYSTEM_CLASSES,
    ApiServer,
    Keys,
    start_etcd,
    wait_until_serving,
)
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.settings import gates_flag
from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.karmada.federation import CLUSTERS, FAILOVER, GATE, Federation, Member, OwnControlPlane
from kubeplace.helpers.karmada.policies import CPP, POLICY_API
from kubeplace.helpers.kube.client import Api, ApiError
from kubeplace.helpers.kube.manifests import NAMESPACES, Manifest, name_of, path_of
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.objects import condition
from kubeplace.helpers.util.deadlines import START_UP
from kubeplace.helpers.waiting import eventually

KARMADA_BINARIES = ("etcd", "kube-apiserver", *binaries_of(KARMADA))
_UNTHROTTLED = ("--kube-api-qps=1000", "--kube-api-burst=2000")
# By default each would serve metrics and health probes on every interface.
_NO_PROBES = ("--metrics-bind-address=0", "--health-probe-bind-address=0")
_OF_A_CONTROLLER = ("--leader-elect=false", "--rate-limiter-qps=1000", *_UNTHROTTLED, *_NO_PROBES)
_CONTROLLER_MANAGER = "karmada-controller-manager"
_CONTROLLERS = "cluster,clusterStatus,binding,execution,gracefulEviction"
# They nearly double what each case costs the API server.
_STATUS_CONTROLLERS = "bindingStatus,workStatus"
_FAILOVER_FLAGS = ("--enable-no-execute-taint-eviction", "--resource-eviction-rate=1000")
_FIRST_WITH_FAILOVER_FLAGS = Release(1, 16)
_LONG_AGO = "2000-01-01T00:00:00Z"
_DISCOVERY = ", ".join(
    f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList"
    for version in ("v2", "v2beta1")
)


class LocalKarmada:
    """Boots in the background from its creation. `members` are kubeconfigs; with none, it starts two."""

    def __init__(
        self,
        binaries: Binaries,
        cleanup: ExitStack,
        gates: Mapping[str, bool] = frozendict(),
        members: Sequence[Path] = (),
        apiserver_flags: Sequence[str] = (),
    ) -> None:
        self._binaries, self._cleanup, self._gates = binaries, cleanup, {GATE: True, **gates}
        self._can_fail_over = bool(binaries.own(_CONTROLLER_MANAGER)) or (
            Release.parse(binaries.wanted_version(KARMADA)) >= _FIRST_WITH_FAILOVER_FLAGS
        )
        if self._can_fail_over:
            self._gates.setdefault(FAILOVER, True)
        self._spares = count(1)
        self._crds = objects.crd_files(binaries.crds(KARMADA))
        background = cleanup.enter_context(ThreadPoolExecutor(1))
        self.group = cleanup.enter_context(ProcessGroup())
        start_etcd(self.group, binaries.path("etcd"))
        self._keys = Keys.make(self.group, objects.AGGREGATED_HOST)
        self._proxy = Keys.make(self.group, directory="front-proxy")
        self._trust_proxy = [
            f"--requestheader-client-ca-file={self._proxy.ca}",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
        ]
        self.apiserver = self._apiserver(
            "karmada-apiserver",
            f"--proxy-client-cert-file={self._proxy.certificate}",
            f"--proxy-client-key-file={self._proxy.key}",
            *self._trust_proxy,
            *apiserver_flags,
        )
        self.own_members = [] if members else [self._apiserver(f"member{n}") for n in (1, 2)]
        self._api = self._connect(Kubeconfig.load(self.apiserver.kubeconfig))
        self._members: dict[int, Member] = {}
        self._memberships: list[Manifest] = []
        for number, file in enumerate(members or [member.kubeconfig for member in self.own_members], 1):
            self._enrol(number, Kubeconfig.load(file))
        self._booting = background.submit(self._boot)

    def connect(self) -> Federation:
        self._booting.result()
        apis = [member.api for member in self._members.values()]
        home = create_run_namespace(
            self._api, apis, self._cleanup, outliving=[] if self.own_members else apis
        )
        versions = self._binaries.provenance(binaries_of(KARMADA), self.group)
        versions["karmada-apiserver"] = self._api.get("/version")["gitVersion"]
        gates = self._gates if self._can_fail_over else self._gates | {FAILOVER: False}
        own = OwnControlPlane(
            gates, bool(self.own_members), partial(self._join_spare, name_of(home)), self._collecting_status
        )
        return Federation(self._api, self._members, home, versions, self.group.check, self.logs, own)

    def logs(self) -> dict[str, str]:
        services = list(self.group.services.values())
        return {
            f"karmada-{process.log.name.removeprefix('karmada-')}": process.log_tail() for process in services
        }

    def _boot(self) -> None:
        ca = self._keys.ca.read_bytes()
        definitions = list(objects.definitions(self._crds))
        self.apiserver.wait_until_serving("/version")
        webhook, aggregated = self._start_webhook(), self._start_aggregated()
        self.apiserver.wait_until_serving(READY_BUT_FOR_SYSTEM_CLASSES)
        self._create(definitions)
        self._create(objects.webhooks(webhook, ca))
        for definition in definitions:
            if definition["kind"] == "CustomResourceDefinition":
                self._warm_up(definition)
        # Registered any sooner, the API would be found unavailable and tried again only after a pause.
        wait_until_serving(self.group, objects.AGGREGATED, aggregated, self._keys, "/readyz")
        self._create(objects.cluster_api(aggregated, ca))
        self._until(self._serves_every_kind, "Karmada's API server to list its kinds")
        # A member that is not ready at the first look has to stay ready for half a minute.
        for member in self.own_members:
            member.wait_until_serving()
        self._until(lambda: self._api.get(CLUSTERS), "the Cluster API to answer")
        self._create(self._memberships)
        self._until(self._webhook_answers, "karmada-webhook to answer")
        self._start_controller_manager()
        self._serve("karmada-scheduler", *_OF_A_CONTROLLER)
        self._until(self._members_are_ready, "both members to be Ready")

    @cached_property
    def _spare(self) -> tuple[ApiServer, Api]:
        server = self._apiserver("spare")
        server.wait_until_serving()
        return server, self._connect(Kubeconfig.load(server.kubeconfig))

    def _join_spare(self, namespace: str) -> Member:
        server, api = self._spare
        if not api.find(f"{NAMESPACES}/{namespace}"):
            api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        name = f"spare{next(self._spares)}"
        self._create(objects.membership(name, api.server, self._keys.ca.read_bytes(), server.token))
        self._until(self._members_are_ready, f"the member {name} to be Ready")
        return Member(name, api)

    def _warm_up(self, definition: Manifest) -> None:
        """Spare a new kind two delays of seconds."""
        path, spec = path_of(definition), definition["spec"]
        established = self._until(
            lambda: self._api.get(path),
            f"{name_of(definition)} to be established",
            lambda found: condition(found, "Established").get("status") == "True",
        )
        # Creating an object of a kind this young waits for other API servers to catch up. There are none.
        index = [state["type"] for state in established["status"]["conditions"]].index("Established")
        age = {"op": "replace", "path": f"/status/conditions/{index}/lastTransitionTime", "value": _LONG_AGO}
        self._api.patch(f"{path}/status", [age])
        # The first request fills the kind's cache. A controller that made it would be told to retry later.
        version = next(version["name"] for version in spec["versions"] if version["storage"])
        listing = f"/apis/{spec['group']}/{version}/{spec['names']['plural']}"
        self._until(lambda: self._api.get(listing, limit=1), f"{listing} to be served")

    def _start_webhook(self) -> int:
        port = self.group.port()
        listening = ("--bind-address=127.0.0.1", f"--secure-port={port}")
        self._serve("karmada-webhook", *listening, f"--cert-dir={self._keys.key.parent}", *_NO_PROBES)
        return port

    def _start_aggregated(self) -> int:
        port = self.group.port()
        self._serve(
            objects.AGGREGATED,
            *(
                f"--{use}-kubeconfig={self.apiserver.kubeconfig}"
                for use in ("authentication", "authorization")
            ),
            "--authentication-skip-lookup",
            *self._trust_proxy,
            f"--etcd-servers={ETCD_URL}",
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={self._keys.certificate}",
            f"--tls-private-key-file={self._keys.key}",
            "--enable-priority-and-fairness=false",
        )
        return port

    @contextmanager
    def _collecting_status(self) -> Iterator[None]:
        self._start_controller_manager(_STATUS_CONTROLLERS)
        try:
            yield
        finally:
            self._start_controller_manager()

    def _start_controller_manager(self, *more: str) -> None:
        """In place of one that runs."""
        self.group.stop(_CONTROLLER_MANAGER)
        self._serve(
            _CONTROLLER_MANAGER,
            *gates_flag(self._gates),
            f"--controllers={','.join([_CONTROLLERS, *more])}",
            *(_FAILOVER_FLAGS if self._can_fail_over else ()),
            "--cluster-api-qps=1000",
            "--cluster-api-burst=2000",
            *_OF_A_CONTROLLER,
        )

    def _serves_every_kind(self) -> bool:
        served = {
            (group["metadata"]["name"], resource["resource"])
            for group in self._api.request("GET", "/apis", accept=_DISCOVERY)["items"]
            for version in group["versions"]
            for resource in version.get("resources") or []
        }
        kinds = objects.KINDS | {"cluster": ("clusters",)}
        return all((f"{group}.karmada.io", plural) in served for group in kinds for plural in kinds[group])

    def _webhook_answers(self) -> bool:
        selector = {"apiVersion": "apps/v1", "kind": "Deployment"}
        trial = {"apiVersion": POLICY_API, "kind": CPP.value, "metadata": {"name": "trial"}}
        created = self._api.create(trial | {"spec": {"resourceSelectors": [selector]}}, dryRun="All")
        return bool(created["metadata"].get("finalizers"))

    def _members_are_ready(self) -> bool:
        for member in self._api.items(CLUSTERS):
            ready = condition(member, "Ready")
            assert ready.get("status") == "True", (
                f"{name_of(member)}: {ready.get('message', 'no status yet')}"
            )
        return True

    def _enrol(self, number: int, kubeconfig: Kubeconfig) -> None:
        member = self._members[number] = Member(f"member{number}", self._connect(kubeconfig))
        embedded = kubeconfig.cluster.get("certificate-authority-data")
        ca = (
            base64.b64decode(embedded)
            if embedded
            else Path(kubeconfig.cluster["certificate-authority"]).read_bytes()
        )
        token = self.own_members[number - 1].token if self.own_members else self._mint_token(member)
        self._memberships += objects.membership(member.name, member.api.server, ca, token)

    def _mint_token(self, member: Member) -> str:
        account, binding = objects.administrator(f"kubeplace-karmada-{secrets.token_hex(4)}")
        for manifest in (account, binding):
            self._cleanup.callback(member.api.delete, path_of(manifest))
            member.api.create(manifest)
        request = {"spec": {"expirationSeconds": 24 * 3600}}
        return str(member.api.request("POST", f"{path_of(account)}/token", request)["status"]["token"])

    def _connect(self, kubeconfig: Kubeconfig) -> Api:
        return self._cleanup.enter_context(closing(kubeconfig.connect(self.group.check, self.group)))

    def _apiserver(self, name: str, *flags: str) -> ApiServer:
        settings = self._binaries.settings
        # Beside kind these are of the default release, which may not know the gates.
        flags += tuple(settings.apiserver_gate_flags if settings.target == "local" else ())
        return ApiServer(self.group, self._binaries.path("kube-apiserver"), self._keys, name, flags)

    def _serve(self, name: str, *flags: str) -> None:
        self.group.serve(
            name, [self._binaries.path(name), f"--kubeconfig={self.apiserver.kubeconfig}", *flags]
        )

    def _create(self, manifests: Iterable[Manifest]) -> None:
        for manifest in manifests:
            self._api.create(manifest)

    def _until[T](self, observe: Callable[[], T], what: str, holds: Callable[[T], object] = bool) -> T:
        def look() -> T:
            self.group.check()
            return observe()

        return eventually(look, holds, what=what, within=START_UP, tolerate=(ApiError,), blame=ClusterDown)
