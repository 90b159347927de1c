"""Mutations of priorities and pod preemption."""

from datetime import UTC, datetime

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import condition
from kubeplace.runner.prove.mutation import Method, Mutation, admission, change, drop, switched_off

_NOW = datetime.now(UTC)


def _misreport_victim(pod: Manifest) -> None:
    if told := condition(pod, "DisruptionTarget"):
        told["reason"] = "EvictionByEvictionAPI"
        pod["status"]["message"] = "overwritten"


def _reverse_time(stamp: str) -> str:
    """Mirrored about now. A time that is mirrored already is in the future, and stays."""
    started = datetime.fromisoformat(stamp)
    return f"{max(started, _NOW + (_NOW - started)):%Y-%m-%dT%H:%M:%SZ}"


MUTATIONS = [
    Mutation(
        "no-priority-admission",
        "the Priority admission plugin is off",
        "priority_classes",
        Method(apiserver_flags=("--disable-admission-plugins=Priority",)),
    ),
    Mutation(
        "lenient-classes",
        "a class that should be refused is quietly corrected",
        "system_range or only_the_description",
        admission(
            "priorityclasses",
            change("value", lambda value: min(value, 5)),
            change("metadata.name", lambda name: name.removeprefix("system-")),
        ),
    ),
    Mutation(
        "no-preemption",
        "DefaultPreemption is off",
        "pod_preemption or preempts_unless or deferred_resize",
        switched_off("DefaultPreemption", "multiPoint"),
        quick=True,
    ),
    Mutation(
        "always-preempt",
        "classes lose `preemptionPolicy: Never`",
        "test_no_preemption or takes_its_class",
        admission("priorityclasses", change("preemptionPolicy", lambda _: "PreemptLowerPriority")),
    ),
    Mutation(
        "reversed-priorities",
        "priorities from 10 to 40 are turned upside down",
        "victims_on_a_node or choice_of_node",
        admission(
            "priorityclasses", change("value", lambda value: 50 - value if 10 <= value <= 40 else value)
        ),
    ),
    Mutation(
        "reversed-start-times",
        "the oldest pods seem the youngest",
        "youngest-of-equals or latest-start",
        admission("pods/status", change("status.startTime", _reverse_time)),
    ),
    Mutation(
        "empty-budgets",
        "disruption budgets keep no pod",
        "pod_preemption and (disruption_budgets or equal_violations)",
        admission("poddisruptionbudgets", change("spec.minAvailable", lambda _: 0)),
    ),
    Mutation(
        "no-nomination",
        "pods lose their nominated node",
        "nominated_node",
        admission("pods/status", drop("status.nominatedNodeName")),
    ),
    Mutation(
        "misreported-victims",
        "a victim's status gets another reason, and a stray message",
        "victim_is_told or victim_keeps",
        admission("pods/status", _misreport_victim),
    ),
]
