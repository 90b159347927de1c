"""The options that say where cases run, for pytest and for the commands alike."""

import argparse
import math
import os
import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kubeplace.clusters.binaries.releases import DEFAULT_MINOR
from kubeplace.clusters.settings import KindChoices, Settings
from kubeplace.clusters.target import TARGETS
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.kubelet.pod_settings import Workloads
from kubeplace.helpers.scheduler.profile import DEFAULT_SCHEDULER

type AddOption = Callable[..., object]
"""`addoption` of a pytest group, or `add_argument` of an argparse parser."""

# An option that a target would ignore is refused, so that nobody tests the wrong thing unawares.
_ONLY_FOR = frozendict(
    kubeconfig=("existing",),
    kube_context=("existing",),
    allow_synthetic_nodes=("existing",),
    scheduler_config=("local",),
    scheduler_command=("local",),
    kubernetes_version=("local", "kind"),
    feature_gates=("local", "kind"),
    cluster_name=("kind",),
    keep_cluster=("kind",),
    kind_image=("kind",),
    kind_config=("kind",),
    kind_bin=("kind",),
)
# What pytest-kind's --cluster-name holds when it is not given. Such a cluster may be another project's.
_UNNAMED = "pytest-kind"


def add_binary_options(add: AddOption) -> None:
    add("--kubernetes-version", metavar="X.Y[.Z]", help=f"the release to start (default: {DEFAULT_MINOR})")
    add("--bin-dir", metavar="DIR", help="binaries found here by their usual names win over fetched ones")


def add_scheduler_options(add: AddOption) -> None:
    add("--feature-gates", metavar="NAME=BOOL[,...]", action="append", help="for every Kubernetes component")
    add("--scheduler-config", metavar="FILE", help="a KubeSchedulerConfiguration for the local scheduler")


def add_context_option(add: AddOption) -> None:
    add("--kube-context", metavar="NAME", help="the kubeconfig context (default: the current one)")


def add_cluster_options(add: AddOption) -> None:
    """For a command that reads a cluster only if it is given one of these."""
    add("--kubeconfig", metavar="FILE", help="read the cluster that this file names")
    add("--kube-context", metavar="NAME", help="read the cluster of this context")


def kubeconfig_from(options: argparse.Namespace) -> Path | None:
    if options.kube_context == "":
        raise BadInput("--kube-context was given an empty name")
    return _path(vars(options), "kubeconfig")


def add_timeout_option(add: AddOption) -> None:
    add("--timeout-scale", metavar="N", type=_positive, default=1.0, help="stretch every deadline N times")


def add_run_options(add: AddOption) -> None:
    add("--target", choices=list(TARGETS), default="local", help="where cases run (default: local)")
    add_binary_options(add)
    add_scheduler_options(add)
    add(
        "--expect-config",
        metavar="FILE|default",
        help="the scheduler configuration to expect (default: --scheduler-config, or else upstream's)",
    )
    add("--scheduler-name", metavar="NAME", help="send pods to this scheduler, or test only this profile")
    add(
        "--scheduler-command", metavar="COMMAND", help="what the local target runs in place of kube-scheduler"
    )
    add(
        "--no-survey",
        action="store_true",
        help="do not measure how the scheduler is set up after wrong scores",
    )
    add_context_option(add)
    add("--kind-config", metavar="FILE", help="a kind configuration to lay over kubeplace's own")
    add(
        "--allow-synthetic-nodes",
        action="store_true",
        help="consent to create Node objects, and cluster-wide classes and volumes, in an existing cluster",
    )
    add(
        "--node-selector",
        metavar="K=V[,K=V]",
        action="append",
        default=[],
        help="use only real nodes with these labels; repeat it to name several pools",
    )
    add("--tolerate", metavar="KEY", action="append", default=[], help="use real nodes with this taint too")
    add("--linux-image", metavar="IMAGE", default=Workloads.linux_image, help="what real Linux pods run")
    add(
        "--windows-image", metavar="IMAGE", default=Workloads.windows_image, help="what real Windows pods run"
    )
    add("--image-pull-secret", metavar="[NAMESPACE/]NAME", help="a secret to copy for pulling those images")
    add(
        "--cpu-tolerance",
        metavar="PERCENT",
        type=_percent,
        default=Workloads.cpu_tolerance,
        help=f"how far over its CPU limit a pod may go (default: {Workloads.cpu_tolerance})",
    )
    add_timeout_option(add)


def settings_from(options: argparse.Namespace) -> Settings:
    """Check the options against each other. Those that a command doesn't have take their defaults."""
    given = {
        name: value for name, value in vars(options).items() if (name, value) != ("cluster_name", _UNNAMED)
    }
    target = given.get("target", "local")
    for name, targets in _ONLY_FOR.items():
        if given.get(name) not in (None, False) and target not in targets:
            flag = f"--{name.replace('_', '-')}"
            raise BadInput(
                f"{flag} is for --target {' or '.join(targets)}, and this run's target is {target}"
            )
    bin_dir = _path(given, "bin_dir")
    if bin_dir and not bin_dir.is_dir():
        raise BadInput(f"--bin-dir {bin_dir} is not a directory")
    version = _version(given.get("kubernetes_version"))
    return Settings(
        target=target,
        # kind has images of releases that have no local build, and Karmada's own API server is a local one.
        kubernetes_version=None if target == "kind" else version,
        feature_gates=parse_gates("--feature-gates", *given.get("feature_gates") or []),
        bin_dir=bin_dir,
        scheduler_config=_path(given, "scheduler_config"),
        expect_config="default" if given.get("expect_config") == "default" else _path(given, "expect_config"),
        scheduler_name=_scheduler_name(given),
        scheduler_command=_scheduler_command(given),
        kubeconfig=_path(given, "kubeconfig"),
        kube_context=given.get("kube_context"),
        allow_synthetic_nodes=given.get("allow_synthetic_nodes", False),
        workloads=Workloads(
            linux_image=given.get("linux_image", Workloads.linux_image),
            windows_image=given.get("windows_image", Workloads.windows_image),
            image_pull_secret=given.get("image_pull_secret"),
            node_selectors=tuple(map(_selector, given.get("node_selector", []))),
            tolerate=tuple(given.get("tolerate", [])),
            cpu_tolerance=given.get("cpu_tolerance", Workloads.cpu_tolerance),
        ),
        kind=_kind_choices(given, version),
        report_dir=_path(given, "report_dir"),
    )


def parse_gates(option: str, *texts: str) -> frozendict[str, bool]:
    """Feature gates as Kubernetes' own flag takes them. Of two values for one gate, the later counts."""
    gates = {}
    for text in texts:
        for pair in text.split(","):
            if not (found := re.fullmatch(r"\s*([A-Za-z0-9]+)\s*=\s*(true|false)\s*", pair, re.IGNORECASE)):
                raise BadInput(f"{option} takes NAME=true or NAME=false, with commas, not {text!r}")
            gates[found[1]] = found[2].lower() == "true"
    return frozendict(gates)


def _kind_choices(given: dict[str, Any], release: str | None) -> KindChoices:
    name, image, binary = given.get("cluster_name"), given.get("kind_image"), _path(given, "kind_bin")
    # A node's host name is the cluster's name and a suffix, in 63 characters.
    if name is not None and not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,48}", name):
        raise BadInput(
            f"--cluster-name takes up to 49 lower-case letters, digits, dots and dashes, not {name!r}"
        )
    if image is not None and not re.fullmatch(r"\w\S*", image):
        raise BadInput(f"--kind-image takes the name of a node image, not {image!r}")
    if binary and not (binary.is_file() and os.access(binary, os.X_OK)):
        raise BadInput(f"--kind-bin {binary} is not an executable file")
    return KindChoices(
        name, given.get("keep_cluster", False), release, image, _path(given, "kind_config"), binary
    )


def _scheduler_name(given: dict[str, Any]) -> str | None:
    name: str | None = given.get("scheduler_name")
    if name is None:
        return DEFAULT_SCHEDULER if given.get("scheduler_command") else None
    if not re.fullmatch(r"\S+", name):
        raise BadInput(f"--scheduler-name takes what a pod has as its schedulerName, not {name!r}")
    return name


def _scheduler_command(given: dict[str, Any]) -> tuple[str, ...]:
    if (text := given.get("scheduler_command")) is None:
        return ()
    if given.get("scheduler_config"):
        raise BadInput("--scheduler-config is not passed to a --scheduler-command; see --expect-config")
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise BadInput(f"--scheduler-command cannot be split into words: {error}") from None
    if not words or not shutil.which(
        program := str(Path(words[0]).expanduser()) if words[0][:1] == "~" else words[0]
    ):
        raise BadInput(f"--scheduler-command must start with an executable file, and {text!r} does not")
    return (program, *words[1:])


def _path(given: dict[str, str | None], name: str) -> Path | None:
    text = given.get(name)
    if text == "":
        # Most likely an unset variable. For a kubeconfig, going on would reach another cluster.
        raise BadInput(f"--{name.replace('_', '-')} was given an empty path")
    # The shell leaves a tilde alone in --option=~/file.
    return Path(text).expanduser().absolute() if text else None


def _version(text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"v?1\.\d+(\.\d+(-(alpha|beta|rc)\.\d+)?)?", text, re.ASCII):
        raise BadInput(f"--kubernetes-version takes X.Y or X.Y.Z, such as 1.34 or 1.38.0-rc.0, not {text!r}")
    return text and text.removeprefix("v")


def _selector(text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in text.split(",")]
    if not all(key.strip() and equals and "!" not in key for key, equals, _ in pairs):
        raise BadInput(f"--node-selector takes KEY=VALUE pairs, not {text!r}")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _percent(text: str) -> float:
    if not 1 <= (percent := _positive(text.removesuffix("%"))) <= 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage from 1 to 100")
    return percent


def _positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return number
