"""Scores from a cluster's own kube-scheduler, read through the pod log API."""

import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

import urllib3

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.client import Api, ApiError, NoAnswer
from kubeplace.helpers.kube.manifests import Manifest, collection, name_of, path_of
from kubeplace.helpers.scheduler.score_log import ScoreLog

_SCORES_FILE, _SCORES_LEVEL = "schedule_one", 10
# Other tenants' pods are none of our business, and would fill the memory.
_OURS = b"kubeplace-"
# Bounds how much of a large file the kubelet reads to find where a stream left off.
_REPLAYED_LINES = 20_000
_STALL_SECONDS = 2
_IDLE_SECONDS = 300
_RETRY_SECONDS = 0.2


class PodLog:
    """Follows one container's log from now on. Calling it hands out the lines that are new.

    A stream that ends or stalls is opened again, and the kubelet's timestamps tell what was seen before.
    """

    def __init__(self, api: Api, pod: Manifest, container: str) -> None:
        self._api, self._path, self._name = api, f"{path_of(pod)}/log", name_of(pod)
        self._query = {"container": container, "timestamps": "true"}
        self._lines: deque[str] = deque()
        self._last_stamp = _stamp_of(api.read_once("GET", self._path, tailLines=1, **self._query))
        self._seen_at_last_stamp: set[bytes] = set()
        self._last_asked = self._wanted_since = time.monotonic()
        self._stream: urllib3.HTTPResponse | None = None
        self._fault: EnvironmentFault | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._follow, name=f"log of {self._name}", daemon=True).start()

    def __call__(self) -> Iterator[str]:
        now = time.monotonic()
        if now - self._last_asked > _STALL_SECONDS:
            self._wanted_since = now
        elif now - self._wanted_since > _STALL_SECONDS:
            # Some kubelets go on following the old file after a rotation, and say nothing.
            self._wanted_since = now
            self._hang_up()
        self._last_asked = now
        while self._lines:
            yield self._lines.popleft()

    def check(self) -> None:
        if self._fault:
            raise self._fault

    def close(self) -> None:
        self._closed.set()
        self._hang_up()

    def _hang_up(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            with suppress(OSError, RuntimeError, ValueError):  # the stream may have just ended
                stream.shutdown()

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                self._read_stream()
            except NoAnswer, urllib3.exceptions.HTTPError:
                pass
            except EnvironmentFault as fault:
                # Any other refusal is what a restarting scheduler or kubelet gives.
                if not isinstance(fault, ApiError) or fault.status in (401, 403):
                    self._fault = EnvironmentFault(f"lost the log of {self._name}: {fault}")
            self._closed.wait(_RETRY_SECONDS)

    def _read_stream(self) -> None:
        self._stream = stream = self._api.open(
            "GET",
            self._path,
            follow="true",
            sinceTime=self._last_stamp.decode() or None,
            tailLines=_REPLAYED_LINES,
            timeout=_IDLE_SECONDS,
            **self._query,
        )
        self._fault = None
        replaying = True
        with stream:
            for line in () if self._closed.is_set() else stream:
                if self._stream is not stream:
                    return  # what a socket gives after a hang-up is no longer decrypted
                if not (stamp := _stamp_of(line)):
                    continue
                self._wanted_since = time.monotonic()
                # Only at the start: later on, an older stamp means that the node's clock was set back.
                replaying = replaying and (stamp < self._last_stamp or line in self._seen_at_last_stamp)
                if not replaying:
                    self._take(stamp, line)

    def _take(self, stamp: bytes, line: bytes) -> None:
        if stamp != self._last_stamp:
            self._last_stamp, self._seen_at_last_stamp = stamp, set()
        self._seen_at_last_stamp.add(line)
        if _OURS in line:
            self._lines.append(line.removeprefix(stamp).decode(errors="replace").strip())


def _stamp_of(line: bytes) -> bytes:
    """Empty for a line that was cut short, and for a kubelet's own complaint, which comes as log text."""
    return line.partition(b" ")[0] if line[:1].isdigit() and line.endswith(b"\n") else b""


class PodScoreLog(ScoreLog):
    """The logs of all of a scheduler's replicas, since any of them may come to lead."""

    def __init__(self, logs: list[PodLog]) -> None:
        super().__init__(lambda: (*log() for log in logs), self._check_all)
        self._logs = logs

    def close(self) -> None:
        for log in self._logs:
            log.close()

    def _check_all(self) -> None:
        for log in self._logs:
            log.check()


def scheduler_pods(api: Api) -> list[Manifest]:
    return api.items(collection("v1", "Pod", "kube-system"), labelSelector="component=kube-scheduler")


def find_score_log(api: Api) -> PodScoreLog | None:
    """The scheduler's log, to be closed after use. None unless every replica's is readable and verbose."""
    logs: list[PodLog] = []
    try:
        pods = scheduler_pods(api)
        containers = [next(filter(logs_scores, pod["spec"]["containers"]), None) for pod in pods]
        if not pods or None in containers:
            return None
        for pod, container in zip(pods, filter(None, containers), strict=True):
            logs.append(PodLog(api, pod, container["name"]))
    except ApiError, NoAnswer:
        PodScoreLog(logs).close()
        return None
    return PodScoreLog(logs)


def logs_scores(container: Manifest) -> bool:
    """Whether a scheduler with this command line logs every score, as text."""
    command = " ".join([*container.get("command", []), *container.get("args", [])])
    flags = dict(re.findall(r"(?<!\S)--?(v|vmodule|logging-format)[= ](\S+)", command))
    by_file = re.findall(r"([^,=]+)=(\d+)", flags.get("vmodule", ""))
    # klog takes the first pattern that matches, and logs whatever either setting allows.
    levels = [level for pattern, level in by_file if fnmatchcase(_SCORES_FILE, pattern)][:1]
    verbose = any(level.isdigit() and int(level) >= _SCORES_LEVEL for level in [*levels, flags.get("v", "")])
    return verbose and flags.get("logging-format", "text") == "text"
