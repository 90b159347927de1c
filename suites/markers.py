"""Every marker that a case may carry, with its meaning."""

# In the order of reports. A case belongs to the first subject whose marker it has.
OF_THE_SCHEDULER = frozendict(
    image_locality="the ImageLocality score",
    node_affinity="required and preferred node affinity",
    resources="resource fit and scores, and LimitRanges",
    host_ports="conflicts between host ports",
    taints="taints, tolerations and cordons",
    pod_affinity="affinity and anti-affinity between pods",
    topology_spread="topology spread constraints",
    queueing="scheduling gates, and pending pods whose obstacle goes",
    large_clusters="placement among hundreds of nodes",
    pod_preemption="pods that displace pods of lower priority",
    volumes="where a pod's volumes let it go, and which volumes it gets",
    devices="dynamic resource allocation: which devices a claim gets",
    gangs="groups of pods that are placed together or not at all",
    profiles="what a scheduler's configuration can change",
)
OF_THE_KUBELET = frozendict(
    cpu_limits="CPU limits, as a real kubelet enforces them",
    cpu_shares="how a busy node's CPU is shared among pods",
    memory_limits="memory limits, as a real kubelet enforces them",
    allocatable="how much of a real node is for pods",
    in_place_resize="changing a running pod's resources",
    kubelet_stats="how fresh a kubelet's statistics are",
)
SUBJECTS = frozendict(
    OF_THE_SCHEDULER,
    priority_classes="the rules of PriorityClass objects",
    descheduler="the descheduler's ten strategies, and the pods that it spares",
    karmada="which members Karmada gives a workload, how many replicas each gets, and which policy wins",
    **OF_THE_KUBELET,
    scenario="your own workloads, from scenario files",
)

OTHERS = frozendict(
    {
        "core": "one of the 27 cases re-created from upstream",
        "conformance": "covers one of upstream's eleven sig-scheduling conformance tests",
        "portable": "holds for any scheduler: it checks only what the API promises",
        "local_only": "starts a scheduler of its own, or on some releases needs an otherwise idle cluster",
        "generated": "compares the scheduler with a reference model on generated input; see --examples",
        "preemption": "preemption of either kind: pods, or Karmada policies",
        "windows": "runs on Windows nodes",
        "slow": "takes many seconds",
        "alone": "no other case runs meanwhile, whatever -n is",
        "upstream(file)": "the upstream test that the case re-creates",
        "needs(*needs)": "what the target must offer, as members of kubeplace.helpers.cluster.Need",
        "since(release, behaviour)": "the first Kubernetes release that has the behaviour",
        "feature_gate(name, since, on_since)": "a gate that must be on, with its first release and default",
    }
)

# What the newest listed release has off by default, and some case needs.
OPTIONAL_GATES = (
    "GenericWorkload",
    "CompositePodGroup",
    "TopologyAwareWorkloadScheduling",
    "DRANodeAllocatableResources",
    "DRAWorkloadResourceClaims",
    "InPlacePodVerticalScalingSchedulerPreemption",
)
