"""Following a scheduler's log, against a simulation of the pod log API. tests/kind has a real rotation."""

import json
import threading
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest

from kubeplace.clusters.access import scheduler_log
from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.access.scheduler_log import PodLog, find_score_log, logs_scores
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.waiting import eventually

from driving import PATIENCE
from relay import QuietHandler, serving

VERBOSE = {"name": "kube-scheduler", "command": ["kube-scheduler", "--vmodule=schedule_one=10"]}


def scheduler_pod(name="leader", container=VERBOSE):
    metadata = {"name": name, "namespace": "kube-system"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}


class SimulatedLogs:
    """Like the kubelets that keep following a file after it was rotated away."""

    def __init__(self):
        self.pods, self.refusal, self.streams = [scheduler_pod()], None, 0
        self.file, self._nanoseconds = [], 0
        self._changed = threading.Condition()
        self.write("before kubeplace began")

    def write(self, *texts, at_once=False):
        with self._changed:
            for text in texts:
                self._nanoseconds += not at_once
                self.file.append(f"2024-01-01T00:00:00.{self._nanoseconds:09}Z {text}\n".encode())
            self._changed.notify_all()

    def handler(self):
        logs = self

        class Handler(QuietHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                url = urlsplit(self.path)
                if not url.path.endswith("/log"):
                    listing = {"apiVersion": "v1", "kind": "PodList", "items": logs.pods}
                    self.answer(200, json.dumps(listing).encode())
                elif logs.refusal:
                    self.answer(logs.refusal, b"no")
                elif "follow" in parse_qs(url.query):
                    self.follow(logs.file if "/leader/" in url.path else [])
                else:
                    self.answer(200, logs.file[-1])

            def follow(self, file):
                self.send_response(200)
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                logs.streams += 1
                sent = 0  # `sinceTime` has whole seconds, so all of this file comes again
                with logs._changed:
                    while logs._changed.wait_for(lambda: len(file) > sent, PATIENCE.seconds):  # noqa: B023
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(file[sent]), file[sent]))
                        sent += 1

        return Handler


@pytest.fixture
def logs(monkeypatch):
    monkeypatch.setattr(scheduler_log, "_STALL_SECONDS", 0.3)
    simulation = SimulatedLogs()
    with (
        serving(simulation.handler()) as url,
        closing(Kubeconfig("test", {"server": url}, {}).connect()) as api,
    ):
        simulation.api = api
        yield simulation


@pytest.fixture
def follower(logs):
    with closing(PodLog(logs.api, scheduler_pod(), "kube-scheduler")) as log:
        yield log


def lines_up_to(last, follower):
    lines = []
    eventually(lambda: lines.extend(follower()) or last in lines, what=last, within=PATIENCE)
    return lines


def test_lines_come_once_and_in_order_across_a_rotation(logs, follower):
    logs.write("kubeplace-1", "another tenant's pod")
    logs.write("kubeplace-2", at_once=True)
    assert lines_up_to("kubeplace-2", follower) == ["kubeplace-1", "kubeplace-2"]

    # A reader that waits makes the stream start again, and all of the above is replayed.
    eventually(
        lambda: (list(follower()), logs.streams), lambda seen: seen != ([], 1), what="it", within=PATIENCE
    )
    logs.write("kubeplace-3", at_once=True)
    assert lines_up_to("kubeplace-3", follower) == ["kubeplace-3"]

    logs.file = []
    logs.write("kubeplace-4", "kubeplace-5")
    assert lines_up_to("kubeplace-5", follower) == ["kubeplace-4", "kubeplace-5"]


def test_kubelets_complaint_is_not_taken_for_a_line(logs):
    logs.file.append(b"unable to retrieve container logs for kubeplace-0\n")
    with closing(PodLog(logs.api, scheduler_pod(), "kube-scheduler")) as log:
        logs.write("kubeplace-1")
        assert lines_up_to("kubeplace-1", log) == ["kubeplace-1"]


def test_scores_come_from_whichever_replica_leads(logs):
    logs.pods.insert(0, scheduler_pod("standby"))
    with closing(find_score_log(logs.api)) as log:
        about = 'pod="kubeplace-1/web"'
        logs.write(
            f'"Attempting to schedule pod" {about}',
            f'"Plugin scored node for pod" {about} plugin="ImageLocality" node="a" score=7',
            f'"Plugin scored node for pod" {about} plugin="ImageLocality" node="b" score=0',
            f'"Successfully bound pod to node" {about} node="a" feasibleNodes=2',
        )
        assert log.scores("kubeplace-1", "web") == {"a": {"ImageLocality": 7}, "b": {"ImageLocality": 0}}


def test_losing_the_right_midway_is_named(logs):
    with closing(find_score_log(logs.api)) as log:
        logs.refusal = 403
        with pytest.raises(EnvironmentFault, match=r"lost the log of leader.*403"):
            log.scores("kubeplace-1", "web")


@pytest.mark.parametrize(
    "change",
    [
        {"pods": []},
        {"pods": [scheduler_pod(), scheduler_pod("quiet", {"name": "kube-scheduler"})]},
        {"refusal": 403},
        {"refusal": 503},
    ],
    ids=["managed-control-plane", "one-quiet-replica", "no-right", "no-kubelet"],
)
def test_no_log_unless_all_of_it_is_in_reach(logs, change):
    vars(logs).update(change)
    assert find_score_log(logs.api) is None


@pytest.mark.parametrize(
    ("flags", "enough"),
    [
        ("--v=10", True),
        ("-v 12", True),
        ("--v=9", False),
        ("--v=10 --v=2", False),
        ("--vmodule=cache=4,schedule_*=10", True),
        ("--vmodule=sched*=4,schedule_one=10", False),
        ("--vmodule=scheduler=10", False),
        ("--v=10 --logging-format=json", False),
        ("--leader-elect=true", False),
    ],
)
def test_verbosity(flags, enough):
    assert logs_scores({"command": ["kube-scheduler"], "args": flags.split()}) is enough
