"""What enforces NetworkPolicies in a cluster, by what runs there."""

from eks_gpu.live.kube.api import Kubernetes, name_of
from eks_gpu.live.kube.workloads import daemon_sets_in

_OTHERS = {"calico-node": "Calico", "cilium": "Cilium", "antrea-agent": "Antrea"}


def other_enforcer(api: Kubernetes) -> str | None:
    names = (name_of(one.manifest) for one in daemon_sets_in(api))
    return next((_OTHERS[name] for name in names if name in _OTHERS), None)


def vpc_cni_enforces(api: Kubernetes) -> bool:
    """It takes both EKS's controller and the agent on the nodes, and each has a switch."""
    settings = api.find("/api/v1/namespaces/kube-system/configmaps/amazon-vpc-cni") or {}
    if (settings.get("data") or {}).get("enable-network-policy-controller") != "true":
        return False
    cni = api.find("/apis/apps/v1/namespaces/kube-system/daemonsets/aws-node")
    # Auto Mode has no such DaemonSet: its nodes bring the agent along.
    return cni is None or any(
        "--enable-network-policy=true" in (container.get("args") or ())
        for container in cni["spec"]["template"]["spec"]["containers"]
    )
