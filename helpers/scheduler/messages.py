"""kube-scheduler's wording, in a pod's PodScheduled condition and in its log."""

import re
from typing import NamedTuple

UNSCHEDULABLE, SCHEDULER_ERROR = "Unschedulable", "SchedulerError"
MISSING_LABEL = "missing required label"
UNBOUND_CLAIMS = "unbound immediate PersistentVolumeClaims"
ADDED_AFFINITY = "scheduler-enforced node affinity"
_NO_NODES = "no nodes available to schedule pods"

LOG_ATTEMPT = '"Attempting to schedule pod"'
LOG_SCORE = '"Plugin scored node for pod"'
LOG_BOUND = '"Successfully bound pod to node"'
LOG_POD_GONE = '"Delete event for scheduled pod"'
LOG_NODE_CHANGE = re.compile(r'"(Added|Removed) node [\w ]*NodeTree" node="([^"]+)"')

# Whatever follows the first sentence is about preemption.
_REFUSAL = re.compile(r"0/(\d+) nodes are available: ?(.*?)(?:\.(?: |$)|$)")
_COUNTED_REASON = re.compile(r"(?:^|, )(\d+) (.*?)(?=, \d+ |$)")


class Refusal(NamedTuple):
    """As in `0/3 nodes are available: 1 Insufficient cpu, 2 node(s) were unschedulable.`"""

    nodes: int
    reasons: list[tuple[int, str]]
    """Each with its number of nodes, which is 0 where the scheduler gives none."""


def parse_refusal(message: str) -> Refusal | None:
    if (found := _REFUSAL.match(message)) is None:
        return None
    counted = [(int(count), reason) for count, reason in _COUNTED_REASON.findall(found[2])]
    return Refusal(int(found[1]), counted or [(0, found[2])])


def is_kube_schedulers(message: str) -> bool:
    """Whether a refusal is worded as by kube-scheduler, or by a scheduler that is built on it."""
    return parse_refusal(message) is not None or message == _NO_NODES


def untolerated_taint(key: str, value: str) -> str:
    return f"had untolerated taint {{{key}: {value}}}"
