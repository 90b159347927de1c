"""Sampling burners through their kubelets' stats summaries, until the verdict is certain."""

from collections import defaultdict
from datetime import datetime

from kubeplace.helpers.errors import EnvironmentFault, WrongBehaviour
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kubelet.cpu_load import Burners
from kubeplace.helpers.kubelet.cpu_verdict import LIMIT, Finding, Sample, Usage, judge
from kubeplace.helpers.kubelet.real_pods import Silent
from kubeplace.helpers.util.deadlines import STATS, Deadline
from kubeplace.helpers.waiting import eventually

__tracebackhide__ = True

_OVERTIME_SECONDS = 60
_POLL_SECONDS = 1


class CpuMeter:
    def __init__(self, burners: Burners) -> None:
        self._burners, self._sandbox = burners, burners.sandbox
        self._bound = round(LIMIT * (1 + self._sandbox.cluster.workloads.cpu_tolerance / 100), 6)
        self._usage: dict[str, Usage] = defaultdict(Usage)
        self._instant: dict[str, float] = {}
        """The pod-level reading that upstream judges. It is too jumpy for that, and is only recorded."""
        self._counters_reset: set[str] = set()
        # By the kubelet's clock, which shows that it did look.
        self._unlisted_since: dict[str, int] = {}
        self._unlisted_for: dict[str, int] = defaultdict(int)

    def assert_limits_hold(self, window: int) -> None:
        """Pass once every burner has kept under the bound for `window` seconds. Fail as soon as one can't."""
        try:
            findings = eventually(
                lambda: self._look(window),
                lambda found: self._is_settled(found, window),
                what=f"the kubelets to report {window} s of CPU use",
                within=Deadline(STATS.name, window / Deadline.scale + STATS.unscaled),
                every=_POLL_SECONDS,
                tolerate=(Silent,),
                blame=EnvironmentFault,
            )
        finally:
            self._record()
        if wrong := self._wrongs():
            raise WrongBehaviour("\n".join(wrong))
        doubts = [self._doubt(name, found) for name, found in findings.items() if found is not Finding.HELD]
        if doubts:
            raise EnvironmentFault("\n".join(doubts))

    def _look(self, window: int) -> dict[str, Finding]:
        for node in self._burners.witnesses:
            self._sample(node)
        nodes = self._burners.nodes
        return {
            name: judge(
                self._usage[name], self._spare(node), window, list(nodes.values()).count(node), self._bound
            )
            for name, node in nodes.items()
        }

    def _is_settled(self, findings: dict[str, Finding], window: int) -> bool:
        """More samples may help any finding but a pass, though only for so long."""
        return bool(self._wrongs()) or all(
            found is Finding.HELD or self._usage[name].overall.seconds >= window + _OVERTIME_SECONDS
            for name, found in findings.items()
        )

    def _sample(self, node: str) -> None:
        of_node, listed = self._burners.summary(node)
        now = second_of(of_node.get("cpu") or {})
        ours = [name for name, on in self._burners.nodes.items() if on == node]
        for name in [*ours, self._burners.witnesses[node]]:
            cpu = listed.get(name, {}).get("main", {}).get("cpu") or {}
            if (second := second_of(cpu)) is None or "usageCoreNanoSeconds" not in cpu:
                if now is not None:
                    self._unlisted_for[name] = now - self._unlisted_since.setdefault(name, now)
                continue
            self._unlisted_since.pop(name, None)
            self._unlisted_for[name] = 0
            # When its runtime has missed a sample, the kubelet reports 0 under a fresh time.
            if cpu["usageCoreNanoSeconds"] == 0:
                continue
            sample, earlier = (
                Sample(second, cpu["usageCoreNanoSeconds"] / 1e9),
                self._usage[name].samples[-1:],
            )
            if any(sample.second > last.second and sample.cpu_seconds < last.cpu_seconds for last in earlier):
                self._counters_reset.add(name)
                continue
            self._usage[name].add(sample)
            if (instant := (listed[name].get("cpu") or {}).get("usageNanoCores")) is not None:
                self._instant[name] = instant / 1e9

    def _wrongs(self) -> list[str]:
        return [
            f"{self._label(name)} {wrong}" for name in self._burners.limits if (wrong := self._wrong(name))
        ]

    def _wrong(self, name: str) -> str | None:
        status = self._burners.container_status(name)
        if over := self._usage[name].violation(self._bound):
            return f"used at least {over.at_least:.3f} cores for {over.seconds} s; the bound is {self._bound}"
        if status.get("restartCount") or "running" not in status.get("state", {}):
            end = self._burners.end_of(name)
            return f"stopped or restarted ({end.get('reason')}, exit code {end.get('exitCode')})"
        if name in self._counters_reset:
            return "restarted: its CPU counter fell"
        if self._unlisted_for[name] >= _OVERTIME_SECONDS:
            return f"is Running, but was missing from the stats summary for {self._unlisted_for[name]} s"
        return None

    def _doubt(self, name: str, finding: Finding) -> str:
        used, spare = self._usage[name].overall, self._spare(self._burners.nodes[name]).overall
        return (
            f"{self._label(name)} used {used.cores:.3f} cores for {used.seconds} s, and its node's witness "
            f"{spare.cores:.3f} for {spare.seconds} s: {finding.value}"
        )

    def _label(self, name: str) -> str:
        return f"the burner limited to {self._burners.limits[name]} on {self._burners.nodes[name]}"

    def _spare(self, node: str) -> Usage:
        return self._usage[self._burners.witnesses[node]]

    def _record(self) -> None:
        record, limits = self._sandbox.record, self._burners.limits
        for name, limit in limits.items():
            used = self._usage[name].burning.overall
            used = used if used.seconds else self._usage[name].overall  # it ended before any window began
            record.figures[f"limit {limit}"] = {
                "cores": round(used.cores, 3),
                "seconds": used.seconds,
                "last instant reading": self._instant.get(name),
                "spare cores": round(self._spare(self._burners.nodes[name]).overall.cores, 3),
            }
        averages = {limit: self._usage[name].running_average for name, limit in limits.items()}
        record.series["cpu"] = {"limit": LIMIT, "bound": self._bound, "pods": averages}


def second_of(cpu: Manifest) -> int | None:
    return int(datetime.fromisoformat(cpu["time"]).timestamp()) if cpu.get("time") else None
