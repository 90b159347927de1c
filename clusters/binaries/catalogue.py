"""Every binary that kubeplace runs, and where upstream publishes it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Project:
    """One upstream project: its binaries share a version and a Go module."""

    name: str
    module: str
    default_version: str | None = None
    """None where the table of releases decides."""
    version_variables: tuple[str, ...] = ()
    """What a release build stamps with the linker's -X, over `{version}`, `{major}` and `{minor}`."""
    crds: str = ""
    """The directory of its module that holds its CRDs, all of whose groups end in `api_domain`."""
    api_domain: str = ""


@dataclass(frozen=True)
class Binary:
    name: str
    project: Project
    go_package: str
    """Under the project's module."""
    conda_package: str | None = None
    image: str | None = None
    """The official image, over `{version}` and `{number}`, which is the version without its v."""
    directory_in_image: str = "usr/local/bin"


KUBERNETES = Project(
    "kubernetes",
    "k8s.io/kubernetes",
    version_variables=(
        "k8s.io/component-base/version.gitVersion={version}",
        "k8s.io/component-base/version.gitMajor={major}",
        "k8s.io/component-base/version.gitMinor={minor}",
    ),
)
ETCD = Project("etcd", "go.etcd.io/etcd/server/v3", "v3.7.0")
KIND = Project("kind", "sigs.k8s.io/kind")
CRANE = Project("crane", "github.com/google/go-containerregistry", "v0.21.6")
DESCHEDULER = Project(
    "descheduler",
    "sigs.k8s.io/descheduler",
    "v0.36.0",
    ("sigs.k8s.io/descheduler/pkg/version.version={version}",),
)
KARMADA = Project(
    "karmada",
    "github.com/karmada-io/karmada",
    "v1.19.2",
    ("github.com/karmada-io/karmada/pkg/version.gitVersion={version}",),
    "charts/karmada/_crds",
    "karmada.io",
)
VOLCANO = Project(
    "volcano",
    "volcano.sh/volcano",
    "v1.14.1",
    ("volcano.sh/volcano/pkg/version.Version={version}",),
    "config/crd/volcano/bases",
    "volcano.sh",
)

BINARIES = frozendict(
    (binary.name, binary)
    for binary in (
        Binary("etcd", ETCD, "", "etcd", "registry.k8s.io/etcd:{number}-0"),
        *(
            Binary(
                name, KUBERNETES, f"cmd/{name}", "kubernetes-server", f"registry.k8s.io/{name}:{{version}}"
            )
            for name in ("kube-apiserver", "kube-scheduler", "kube-controller-manager")
        ),
        Binary("kubectl", KUBERNETES, "cmd/kubectl", "kubernetes-client"),
        Binary("kubeadm", KUBERNETES, "cmd/kubeadm", "kubernetes-node"),
        Binary("kubelet", KUBERNETES, "cmd/kubelet", "kubernetes-node"),
        Binary("kind", KIND, "", "kubernetes-kind"),
        Binary("crane", CRANE, "cmd/crane", "crane"),
        Binary(
            "descheduler",
            DESCHEDULER,
            "cmd/descheduler",
            image="registry.k8s.io/descheduler/descheduler:{version}",
            directory_in_image="bin",
        ),
        *(
            Binary(
                f"karmada-{part}",
                KARMADA,
                f"cmd/{part}",
                image=f"docker.io/karmada/karmada-{part}:{{version}}",
                directory_in_image="bin",
            )
            for part in ("aggregated-apiserver", "controller-manager", "scheduler", "webhook")
        ),
        *(Binary(f"vc-{part}", VOLCANO, f"cmd/{part}") for part in ("scheduler", "controller-manager")),
    )
)


def binaries_of(*projects: Project) -> list[str]:
    return [name for name, binary in BINARIES.items() if binary.project in projects]
