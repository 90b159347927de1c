"""The notes that follow from how a simulation went."""

from collections.abc import Collection, Iterable

from kubeplace.clusters.local.scheduler import Scheduler
from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.result import Outcome, PodResult
from kubeplace.explain.simulation.kubelet import OS
from kubeplace.explain.simulation.scheduling import SAMPLE
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.objects import containers_of
from kubeplace.helpers.scheduler.profile import DEFAULT_SCHEDULER, Profile

_SMALLEST_SAMPLE = 100
_BY_AGE = "preemption spares older pods; those with no status.startTime count as started in the order given"
_PLUGIN_OF_ANNOTATION = frozendict(
    {
        "scheduler.alpha.kubernetes.io/node-selector": "PodNodeSelector",
        "scheduler.alpha.kubernetes.io/defaultTolerations": "PodTolerationRestriction",
    }
)


def remark_on_pods(
    snapshot: ClusterSnapshot,
    scheduler: Scheduler,
    plugins: Collection[str],
    placed: Iterable[tuple[PodResult, Manifest]],
) -> None:
    notes, nodes = snapshot.notes, {node.name: node for node in snapshot.nodes}
    taint_keys = {taint.get("key") for node in nodes.values() for taint in node.spec.get("taints", [])}
    preemptions = 0
    for result, pod in placed:
        spec, subject = pod["spec"], "/".join(result.workload[1:])
        if spec["schedulerName"] == DEFAULT_SCHEDULER != scheduler.profile:
            notes.add(f"pods with no schedulerName were given to the profile {scheduler.profile}")
        profile = scheduler.profiles.get(spec["schedulerName"], {})
        sample = Profile(
            percentage_to_score=profile.get(SAMPLE, scheduler.config.get(SAMPLE)) or 0
        ).nodes_to_score(len(nodes))
        if len(result.feasible) > sample:
            remark = f"every node was scored; by its {SAMPLE}, your scheduler stops at {sample} that fit"
            notes.add(f"{remark}, and may miss the best for", subject)
        if result.preempted:
            preemptions += 1
            notes.add(_BY_AGE)
            if len(nodes) > _SMALLEST_SAMPLE:
                notes.add(f"among over {_SMALLEST_SAMPLE} nodes, preemption may look at a random sample")
        is_windows = result.node and nodes[result.node].metadata.get("labels", {}).get(OS) == "windows"
        if (
            is_windows
            and "os" not in spec
            and "windows" not in str([spec.get("nodeSelector"), spec.get("affinity")])
        ):
            notes.add(
                "these land on Windows without asking for it, and a Linux image will not start there", subject
            )
        asked = {*container.get("resources", {}).get("limits", {}) for container in containers_of(pod)}
        is_barred = any(f"{{{key}: " in str(result.ruled_out) for key in asked & taint_keys)
        wanting = ["ExtendedResourceToleration"] if is_barred else []
        if namespace := snapshot.objects.get(("Namespace", "", result.namespace)):
            annotations = namespace.metadata.get("annotations", {})
            wanting += [plugin for key, plugin in _PLUGIN_OF_ANNOTATION.items() if annotations.get(key)]
        for plugin in (plugin for plugin in wanting if plugin not in plugins):
            notes.add(
                f"if your API server runs {plugin}, name it with --admission-plugins; it would change",
                subject,
            )
        if result.outcome is Outcome.CANNOT_TELL:
            notes.add("other pods were placed as if these took no room", subject)
    if preemptions > 1 and any(
        "status" in budget.manifest for budget in snapshot.of_kind("PodDisruptionBudget")
    ):
        notes.add("each preemption saw the disruption budgets as given, with nothing spent")
    if scheduler.config.get("extenders"):
        notes.add("the scheduler configuration's extenders were not called")


def remark_on_release(snapshot: ClusterSnapshot, release: Release) -> None:
    kubelets = {node.status.get("nodeInfo", {}).get("kubeletVersion") for node in snapshot.nodes}
    told = [snapshot.release] if snapshot.release else sorted(filter(None, kubelets))
    if told and not any(version.lstrip("v").startswith(f"{release.minor_name}.") for version in told):
        runs = "the cluster runs" if snapshot.release else "the nodes run"
        snapshot.notes.add(f"this scheduler is {release} (see --kubernetes-version), and {runs}", *told)
