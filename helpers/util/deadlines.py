"""Every limit on a wait. docs/options.md says what each is for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Deadline:
    """A named limit on a wait. `--timeout-scale` stretches them all."""

    name: str
    unscaled: float
    at_most: float = math.inf
    scale: ClassVar[float] = 1.0
    shortened: ClassVar[Mapping[Deadline, float]] = frozendict()
    """Where `prove` has broken something on purpose, what it waits in place of `unscaled`."""

    @property
    def seconds(self) -> float:
        return min(Deadline.shortened.get(self, self.unscaled) * Deadline.scale, self.at_most)


REGISTRY_ANSWER = Deadline("registry's answer", 6)
STALLED_DOWNLOAD = Deadline("stalled download", 20)
BUILD = Deadline("build", 3600)
START_UP = Deadline("start-up", 90)

CLUSTER_CREATION = Deadline("cluster creation", 900)
KIND_COMMAND = Deadline("kind command", 180)
KIND_NODES = Deadline("kind nodes", 180)
KINDS_CHILDREN = Deadline("kind's children", 10)

LOGIN = Deadline("login", 15)
FIRST_CONTACT = Deadline("first contact", 8)
REQUEST = Deadline("request", 30)
LAST_TRY = Deadline("last try", 2)
LOCK = Deadline("lock", 300)
LEASE_EXPIRY = Deadline("lease expiry", 80)

SCHEDULING = Deadline("scheduling", 60)
# After five minutes the scheduler tries every pending pod, which would hide a retry that it missed.
RETRY = Deadline("retry", 60, at_most=240)
# For what a release is known never to do. Up to 1.32, a retry would first wait out a back-off.
KNOWN_DEFECT = Deadline("known defect", 0.5)
BACK_OFF = Deadline("back-off", 2)
# About what a probe pod costs. Giving up is no fault: one is then sent.
NODE_IN_LOG = Deadline("node in the log", 0.05, at_most=0.05)
POD_IN_LOG = Deadline("pod in the log", 5)
NEW_OBJECT = Deadline("new object", 10)
SCHEDULER_LIVENESS = Deadline("scheduler liveness", 15)
FORGETTING_NODES = Deadline("forgetting nodes", 5)
# Counted from the last change in the cluster that `explain` simulates.
SETTLING = Deadline("settling", 120)

DESCHEDULING = Deadline("descheduling", 60)
PROPAGATION = Deadline("propagation", 30)
# Counted from the proof that the policy was handled, so it only covers a second attempt.
CLAIM = Deadline("claim", 2)

AUTOSCALER = Deadline("autoscaler's answer", 60)
SCALE_UP = Deadline("scale-up", 1200)
POD_START = Deadline("pod start", 300)
WINDOWS_POD_START = Deadline("Windows pod start", 1200)
PULL_RETRIES = Deadline("pull retries", 120)
# A kubelet lists its images every 30 s, and posts its status every 10 s.
IMAGE_REPORT = Deadline("image report", 120)
STATS = Deadline("stats", 120)
MEASURING = Deadline("measuring", 300)
