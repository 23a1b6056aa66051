"""Whether the system nodes have room for what the stack runs on them."""

from collections.abc import Mapping
from math import ceil
from typing import NamedTuple

from eks_gpu.core.findings import Report
from eks_gpu.core.versions import (
    AUTOSCALER,
    CERT_MANAGER,
    GPU_OPERATOR,
    KARPENTER,
    KEDA,
    KSERVE,
    KUEUE,
    LEADER_WORKER_SET,
    LOAD_BALANCER_CONTROLLER,
    PROMETHEUS_STACK,
    TRAINER,
)
from eks_gpu.hardware import kubelet
from eks_gpu.hardware.cpu_types import cpu_type
from eks_gpu.plan.addons.addon import AddonPlan, setting
from eks_gpu.plan.cluster.control_plane import ClusterPlan
from eks_gpu.spec.cluster import ClusterSpec


class Load(NamedTuple):
    pods: int
    memory_mib: int  # requested


# With our values, and without DaemonSets.
CHART_LOADS = {
    PROMETHEUS_STACK.name: Load(5, 2976),
    GPU_OPERATOR.name: Load(3, 356),
    AUTOSCALER.name: Load(1, 300),
    KARPENTER.name: Load(2, 1024),
    KEDA.name: Load(3, 300),
    LEADER_WORKER_SET.name: Load(1, 256),
    LOAD_BALANCER_CONTROLLER.name: Load(2, 256),
    CERT_MANAGER.name: Load(3, 224),
    KSERVE.name: Load(1, 332),
    KUEUE.name: Load(2, 1024),
    TRAINER.name: Load(2, 256),
}
PROMETHEUS_MIB = 2048
_EKS_PODS = 6  # two each of CoreDNS, metrics-server and the EBS controller
_DAEMONS = 6  # the CNI, kube-proxy, the Pod Identity agent, the EBS driver, node-exporter and node feature discovery
_SIZES = ("resources", "enabled", "replicas", "replicaCount", "nodeSelector", "affinity", "tolerations")


def check_system_room(spec: ClusterSpec, cluster: ClusterPlan, addons: Mapping[str, AddonPlan], report: Report) -> None:
    """`report` is at `cluster.systemNodes`. Every doubt is in the nodes' favour, since a shortage is an error."""
    group = cluster.system
    if group is None or (type_ := cpu_type(group.instance_type)) is None:
        return
    memory = type_.memory_mib - kubelet.reserved_memory_mib(type_)
    prometheus = addons.get(PROMETHEUS_STACK.name)
    if prometheus and memory < PROMETHEUS_MIB and not _resizes(setting(prometheus.overrides, "prometheus")):
        report.at("instanceType").error(
            "system-room",
            f"Prometheus requests {PROMETHEUS_MIB} MiB, and {type_.name} has at most {memory} MiB for pods. Use a type"
            " such as m6i.large.",
        )
        return
    loads = [CHART_LOADS[chart] for chart in addons if chart in CHART_LOADS]
    pods, requested = _EKS_PODS + sum(load.pods for load in loads), sum(load.memory_mib for load in loads)
    places = cluster.cni.max_pods(type_) - _DAEMONS
    needed = max(ceil(pods / places), ceil(requested / memory)) if places > 0 else None
    if needed is None or needed > group.max_nodes:
        settings = [*(addon.overrides for addon in addons.values()), *(a.configuration for a in spec.addons.values())]
        complain = report.warn if any(map(_resizes, settings)) else report.error
        complain(
            "system-room",
            f"By default the platform runs {pods} pods here, which request over {requested} MiB. One {type_.name} has"
            f" room for {max(places, 0)} pods and {memory} MiB, so some would never start. Use a type such as m6i.large"
            + (f", or raise `nodes.max` to {needed}." if needed else "."),
        )


def _resizes(values: object) -> bool:
    """Whether a user's values may change how many pods there are, how large, or where."""
    return isinstance(values, Mapping) and any(key in _SIZES or _resizes(value) for key, value in values.items())
