"""`explain -o json`. Programs read it, so within a version keys are only ever added."""

from collections.abc import Mapping
from typing import Any

from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.render import deciding_plugin, in_order
from kubeplace.explain.result import Answer, Disruption, Fit, PodResult

FORMAT_VERSION = 1


def answer_as_json(answer: Answer, versions: Mapping[str, str]) -> dict[str, Any]:
    return {
        "formatVersion": FORMAT_VERSION,
        "versions": versions,
        "pods": [as_json(result) for result in answer.pods],
        "stuckRollouts": [{"workload": _workload(key), "oldPods": old} for key, old in answer.stuck.items()],
        "disruption": answer.disruption and _disruption(answer.disruption),
        "fit": [_fit(fit) for fit in answer.fits],
        "missing": answer.missing,
        "notes": answer.notes.lines(),
    }


def as_json(result: PodResult) -> dict[str, Any]:
    return {
        "name": result.name,
        "namespace": result.namespace,
        "workload": _workload(result.workload),
        "outcome": result.outcome,
        "node": result.node,
        "tied": result.winners if len(result.winners) > 1 else [],
        "decidedBy": deciding_plugin(result),
        "feasible": result.feasible,
        "scores": {name: in_order(result.scores[name]) for name in sorted(result.scores)},
        "ruledOut": dict(sorted(result.ruled_out.items())),
        "preempted": result.preempted,
        "message": result.message
        or (f"cannot tell; supply {'; '.join(result.missing)}" if result.missing else None),
    }


def _workload(key: Key) -> dict[str, str]:
    return dict(zip(("kind", "namespace", "name"), key, strict=True))


def _disruption(disruption: Disruption) -> dict[str, Any]:
    return {
        "drained": disruption.drained,
        "lost": disruption.lost,
        "evicted": disruption.evicted,
        "blocked": disruption.blocked,
        "notReplaced": disruption.not_replaced,
    }


def _fit(fit: Fit) -> dict[str, Any]:
    return {
        "workload": _workload(fit.workload),
        "more": fit.more,
        "runsOut": dict(fit.runs_out.most_common()),
        "next": fit.next_one and as_json(fit.next_one),
    }
