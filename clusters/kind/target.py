"""The kind target: one cluster of real kubelets in Docker, shared by all of a run's workers."""

import secrets
import shutil
import sys
from contextlib import ExitStack, closing, suppress
from copy import replace
from functools import cached_property
from pathlib import Path
from typing import override

from filelock import FileLock

from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.access.leftovers import join_shared_cluster
from kubeplace.clusters.access.scheduler_log import find_score_log, scheduler_pods
from kubeplace.clusters.binaries.cache import cache_dir
from kubeplace.clusters.kind.cli import Creation, Kind, kind_binary
from kubeplace.clusters.kind.config import CONFIGS, OFFLINE_BUSYBOX, KindConfig, is_release
from kubeplace.clusters.kind.inotify import check_inotify, inotify_hint
from kubeplace.clusters.settings import Settings
from kubeplace.clusters.target import Target
from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.errors import BadInput, EnvironmentFault
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.labels import KIND_CONFIG_LABEL, RUN_LABEL
from kubeplace.helpers.kube.manifests import NODES, Manifest, name_of, path_of
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.kubelet.pod_settings import Workloads
from kubeplace.helpers.objects import condition
from kubeplace.helpers.util.deadlines import KIND_NODES
from kubeplace.helpers.waiting import eventually

_KEPT_LOG_DIRECTORIES = 5
_LOG_LINES = 400


class KindTarget(Target):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.kind_config = KindConfig.chosen(settings)
        self._held: list[str] = []
        """The clusters that this process created or found, and so exports the logs of."""
        self._members: list[Path] | EnvironmentFault | None = None
        self._api: Api | None = None

    @cached_property
    def kind(self) -> Kind:
        return Kind(kind_binary(self.settings, self.kind_config.release), self.group)

    @override
    def prepare(self) -> str:
        name, created = self._find_or_create()
        stays = self.settings.kind.keep or not created
        self.handover = {"name": name, "logs": str(self._log_directory()), "stays": stays}
        kubeconfig, nodes = self._ready(name)
        ours = all(KIND_CONFIG_LABEL in node["metadata"]["labels"] for node in nodes)
        version = nodes[0]["status"]["nodeInfo"]["kubeletVersion"]
        self._refuse_other_choices(name, version, nodes)
        self.handover |= {"kubeconfig": str(kubeconfig), "ours": ours, "version": version}
        removal = f"`{self.kind.binary} delete cluster --name {name}` removes it"
        if not created:
            return f"kind cluster {name}, Kubernetes {version}, already there; {removal}"
        fate = f"kept; {removal}" if self.settings.kind.keep else "deleted after the run"
        return f"kind cluster {name}, Kubernetes {version}, from {self.kind_config.image}, {fate}"

    @override
    def connect(self) -> Cluster:
        kubeconfig = Path(self.handover["kubeconfig"])
        self._api = api = self.cleanup.enter_context(closing(self._connect(kubeconfig)))
        api.investigate = lambda: self.kind.check(self.handover["name"])
        lacks = {}
        if not self.handover["ours"]:
            lacks[Need.DISPOSABLE] = "kubeplace did not create this one; leave out --cluster-name"
        if score_log := find_score_log(api):
            self.cleanup.callback(score_log.close)
        else:
            lacks[Need.SCHEDULER_LOG] = "give this cluster's scheduler --vmodule=schedule_one=10"
        workloads = self.settings.workloads
        if self.kind_config.is_offline and workloads.linux_image == Workloads.linux_image:
            workloads = replace(workloads, linux_image=OFFLINE_BUSYBOX)
        cluster = Cluster(
            api,
            kubeconfig,
            {"kube-apiserver": api.get("/version")["gitVersion"]},
            lacks,
            score_log=score_log,
            workloads=workloads,
            load_image=self._load_image,
        )
        join_shared_cluster(cluster, self.cleanup, outlives_the_run=self.handover["stays"])
        return cluster

    @override
    def members(self) -> list[Path]:
        if self._members is None:
            try:
                self._members = self._create_members()
            except EnvironmentFault as fault:
                self._members = fault
        if isinstance(self._members, EnvironmentFault):
            raise self._members
        return self._members

    @override
    def logs(self) -> dict[str, str]:
        if self._api is None:
            return {}
        try:
            return {
                f"{name_of(pod)}.log": self._api.read_once(
                    "GET", f"{path_of(pod)}/log", tailLines=_LOG_LINES
                ).decode(errors="replace")
                for pod in scheduler_pods(self._api)
            }
        except EnvironmentFault:
            return {}

    @override
    def export_logs(self) -> Path | None:
        if not self._held:
            return None
        directory = Path(self.handover["logs"])
        for name in self._held:
            self.kind.export_logs(name, directory / name)
        if self.settings.report_dir is None:
            with suppress(OSError):
                for old in sorted(directory.parent.iterdir(), key=_age)[:-_KEPT_LOG_DIRECTORIES]:
                    shutil.rmtree(old)
        return directory if directory.is_dir() else None

    def _load_image(self, node: str, archive: Path) -> None:
        # A cluster that was already there may be too new for the kind that the options' image selects.
        kind = Kind(kind_binary(self.settings, Release.parse(self.handover["version"])), self.group)
        kind.load_image(self.handover["name"], node, archive)

    def _find_or_create(self) -> tuple[str, bool]:
        """The cluster's name, and whether this run created it."""
        choices = self.settings.kind
        # Named after its configuration, so that a kept cluster serves only runs that ask for the same one.
        name = choices.cluster_name or f"kubeplace-kept-{self.kind_config.fingerprint}"
        with ExitStack() as lock:
            if choices.cluster_name or choices.keep:
                # Else two runs could both take the name to be free, and the loser delete the other's cluster.
                lock.enter_context(FileLock(cache_dir() / "runs" / f"kind-{name}.lock"))
            if name in self.kind.clusters():
                return name, False
            if not (choices.cluster_name or choices.keep):
                name = _unique_name()
            check_inotify(len(self.kind_config.config["nodes"]))
            print(f"kubeplace: creating the kind cluster {name}", file=sys.stderr, flush=True)
            creation = self._begin(name, self.kind_config, keep=choices.keep)
            try:
                creation.wait()
            except BaseException:
                creation.close()  # while the name is still ours
                raise
        return name, True

    def _create_members(self) -> list[Path]:
        kind_config, stem = self.kind_config.under(CONFIGS / "member.yaml"), _unique_name()
        check_inotify(2 * len(kind_config.config["nodes"]))
        creations = [self._begin(f"{stem}-member{number}", kind_config) for number in (1, 2)]
        for creation in creations:
            creation.wait()
        return [self._ready(creation.name)[0] for creation in creations]

    def _begin(self, name: str, kind_config: KindConfig, *, keep: bool = False) -> Creation:
        return self.cleanup.enter_context(closing(Creation(self.kind, name, kind_config, keep=keep)))

    def _ready(self, name: str) -> tuple[Path, list[Manifest]]:
        """The cluster's kubeconfig and nodes, once they take pods. kind returns sooner."""
        self._held.append(name)
        try:
            kubeconfig, expected = self.kind.kubeconfig(name), self.kind.nodes(name)
            with closing(self._connect(kubeconfig)) as api:
                nodes = eventually(
                    lambda: _ready_nodes(api, len(expected)),
                    what=f"the kind cluster {name} to be ready",
                    within=KIND_NODES,
                    every=0.25,
                    blame=EnvironmentFault,
                )
        except EnvironmentFault as fault:
            exported = self.export_logs()
            logs = f"\nkind's logs: {exported}" if exported else ""
            raise EnvironmentFault(f"{fault}{inotify_hint()}{logs}") from None
        return kubeconfig, nodes

    def _refuse_other_choices(self, name: str, version: str, nodes: list[Manifest]) -> None:
        """A cluster that was already there, or a preset image, must be what the options ask for."""
        choices = self.settings.kind
        if (wanted := choices.release) and not is_release(version, wanted):
            raise BadInput(f"--kubernetes-version is {wanted}, but the kind cluster {name} runs {version}")
        if (choices.image or choices.config or self.settings.feature_gates) and not all(
            map(self.kind_config.made, nodes)
        ):
            raise BadInput(
                f"the kind cluster {name} exists, and was not made from this --kind-image, --kind-config "
                "and --feature-gates"
            )

    def _connect(self, kubeconfig: Path) -> Api:
        return Kubeconfig.load(kubeconfig).connect(group=self.group)

    def _log_directory(self) -> Path:
        if self.settings.report_dir:
            return self.settings.report_dir / "kind-logs"
        return cache_dir() / "kind-logs" / secrets.token_hex(4)


def _ready_nodes(api: Api, expected: int) -> list[Manifest]:
    nodes = api.items(NODES, labelSelector=f"!{RUN_LABEL}")
    assert len(nodes) >= expected, f"{len(nodes)} of {expected} nodes have joined"
    for node in nodes:
        ready = condition(node, "Ready")
        assert ready.get("status") == "True", f"{name_of(node)}: {ready.get('message')}"
        taints = [taint["key"] for taint in node["spec"].get("taints", [])]
        assert "node.kubernetes.io/not-ready" not in taints, f"{name_of(node)} is tainted not-ready"
    phases = [pod["status"]["phase"] for pod in scheduler_pods(api)]
    assert set(phases) == {"Running"}, "kube-scheduler's pod is not running"
    return nodes


def _unique_name() -> str:
    return f"kubeplace-{secrets.token_hex(3)}"


def _age(directory: Path) -> float:
    return directory.stat().st_mtime
