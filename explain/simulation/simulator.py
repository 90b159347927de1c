"""A private local control plane on which a user's own nodes are the whole cluster."""

from copy import replace
from functools import cached_property
from pathlib import Path

from kubeplace.clusters.local.scheduler import Scheduler
from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.settings import Settings
from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.notes import Notes
from kubeplace.explain.result import PodResult
from kubeplace.explain.simulation.filter_probes import Extender, probe_profiles
from kubeplace.explain.simulation.loading import Loader
from kubeplace.explain.simulation.scheduling import PodPlacer
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.scheduler.profile import DEFAULT_SCHEDULER, Profile
from kubeplace.helpers.scheduler.score_log import ScoreLog

_SCHEDULER = "kube-scheduler"
_FLAGS = (
    # A starting scheduler would be served from this cache, which may lag behind what was just loaded.
    "--watch-cache=false",
    # These need objects or controllers that a dump does not bring, or would hold on to what is deleted.
    "--disable-admission-plugins=DefaultStorageClass,LimitRanger,MutatingAdmissionWebhook,NamespaceLifecycle,"
    "PodSecurity,Priority,ResourceQuota,RuntimeClass,StorageObjectInUseProtection,"
    "ValidatingAdmissionPolicy,ValidatingAdmissionWebhook",
)
_SAMPLE = "percentageOfNodesToScore"
_SMALLEST_SAMPLE = 100


class Simulator(LocalTarget):
    """Runs one snapshot after another. Whatever the settings' target, it reaches no other cluster."""

    def __init__(self, settings: Settings) -> None:
        release = settings.kubernetes_version or settings.kind.release
        super().__init__(
            replace(
                settings,
                target="local",
                kubernetes_version=release,
                scheduler_name=None,
                scheduler_command=(),
            ),
            _FLAGS,
        )

    def run(
        self, snapshot: ClusterSnapshot, config_file: Path | None = None, *, repeatable: bool = False
    ) -> list[PodResult]:
        """Place the snapshot's pods in turn. If `repeatable`, a tie goes to the first node by name."""
        scheduler = self.scheduler
        if config_file is not None:
            scheduler = self._scheduler(config_file)
            scheduler.validate()
        api, loader, extender = self._connection
        self.group.stop(_SCHEDULER)
        loader.clear()
        unloaded = [*snapshot.classes, *(pod.having(apiVersion="v1") for pod in snapshot.left_out)]
        loader.check_spelling(unloaded, snapshot.notes)
        pods = [
            _for_scheduler(pod, scheduler, snapshot.notes)
            for pod in loader.check(snapshot.pods_to_place, snapshot.notes)
        ]
        loader.load(snapshot, pods, snapshot.notes)
        profiles = [scheduler.profiles[name] for name in {pod["spec"]["schedulerName"] for pod in pods}]
        # Left to sample, the scheduler would start wherever its last search ended.
        unsampled = [profile | {_SAMPLE: 100} for profile in profiles]
        probing = [*probe_profiles(profile) for profile in unsampled]

        def restart() -> ScoreLog:
            self.group.stop(_SCHEDULER)
            extenders = [extender.configuration, *map(_uncalled, scheduler.config.get("extenders") or [])]
            log, _ = scheduler.start(
                self.group, self.apiserver.kubeconfig, profiles=unsampled + probing, extenders=extenders
            )
            return log

        placer, placements = PodPlacer(api, loader, extender, snapshot, restart), []
        for to_place, pod in zip(snapshot.pods_to_place, pods, strict=True):
            placements.append(placed := placer.place(to_place, pod))
            if len(placed.winners) > 1 and pod is not pods[-1]:
                way = "the first tied node by name" if repeatable else "this run's choice among tied nodes"
                snapshot.notes.add(f"later pods were placed after {way} for", to_place.pod.full_name)
                if repeatable and placed.node != placed.winners[0]:
                    placer.move(pod, placed.winners[0])
                    placed.decision.pod["spec"]["nodeName"] = placed.winners[0]
            _remark_on_sample(placed, scheduler, snapshot)
        if scheduler.config.get("extenders"):
            snapshot.notes.add("the scheduler configuration's extenders were not called")
        budgets = any(entry.kind == "PodDisruptionBudget" for entry in snapshot.others)
        if budgets and sum(bool(placement.preempted) for placement in placements) > 1:
            snapshot.notes.add("each preemption saw the disruption budgets as given, with nothing spent")
        _remark_on_release(snapshot, Release.parse(self.versions[_SCHEDULER]))
        return placements

    @cached_property
    def _connection(self) -> tuple[Api, Loader, Extender]:
        api = self._client()
        return api, Loader(api), self.cleanup.enter_context(Extender())


def _uncalled(extender: Manifest) -> Manifest:
    """With no verb and no real address. The resources that it has the scheduler ignore still count."""
    return {"urlPrefix": "http://127.0.0.1:1", "managedResources": extender.get("managedResources")}


def _for_scheduler(pod: Manifest, scheduler: Scheduler, notes: Notes) -> Manifest:
    """The pod, addressed to a profile that exists."""
    asked = pod["spec"]["schedulerName"]
    if asked not in scheduler.profiles and asked != DEFAULT_SCHEDULER:
        notes.add(f"the profile {scheduler.profile} stood in for schedulers that are not configured", asked)
    elif asked not in scheduler.profiles:
        notes.add(f"pods with no schedulerName were given to the profile {scheduler.profile}")
    spec = pod["spec"] | {"schedulerName": asked if asked in scheduler.profiles else scheduler.profile}
    return pod | {"spec": spec}


def _remark_on_sample(placed: PodResult, scheduler: Scheduler, snapshot: ClusterSnapshot) -> None:
    profile, nodes = scheduler.profiles[placed.decision.pod["spec"]["schedulerName"]], len(snapshot.nodes)
    percentage = profile.get(_SAMPLE, scheduler.config.get(_SAMPLE)) or 0
    sample = Profile(percentage_to_score=percentage).nodes_to_score(nodes)
    if len(placed.feasible) > sample:
        remark = f"every node was scored; by its {_SAMPLE}, your scheduler stops at {sample} that fit"
        snapshot.notes.add(f"{remark}, and may miss the best for", placed.to_place.pod.full_name)
    if placed.preempted and nodes > _SMALLEST_SAMPLE:
        snapshot.notes.add(f"among over {_SMALLEST_SAMPLE} nodes, preemption may look at a random sample")


def _remark_on_release(snapshot: ClusterSnapshot, release: Release) -> None:
    kubelets = {
        node.manifest.get("status", {}).get("nodeInfo", {}).get("kubeletVersion") for node in snapshot.nodes
    }
    if (told := sorted(filter(None, kubelets))) and not any(
        version.lstrip("v").startswith(f"{release.major}.{release.minor}.") for version in told
    ):
        snapshot.notes.add(
            f"this scheduler is {release} (see --kubernetes-version), and the nodes run", *told
        )
