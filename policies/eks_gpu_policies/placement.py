"""Which node groups the scheduler could put a pod on."""

from eks_gpu_policies.node_pools import NodePool
from eks_gpu_policies.nodes import INSTANCE_TYPE_LABEL, Nodes
from eks_gpu_policies.values import Value
from eks_gpu_policies.workloads import Pod

# The kubelet, EKS and NVIDIA's operands label a node after it starts, so a group cannot tell these labels' values.
_SET_AT_BOOT = ("kubernetes.io", "k8s.io", "k8s.aws", "amazonaws.com", "aws.com", "nvidia.com")


def admits(group: Nodes, pod: Pod) -> bool:
    """Whether labels and taints let the pod onto the group. In doubt, they do."""
    selector = pod.spec["nodeSelector"].entries()
    terms = list(
        pod.spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    )
    tolerations = pod.spec["tolerations"]
    # EKS adds a toleration for the taint that is named after each resource that a pod asks for.
    taints = [taint for taint in group.taints if not (taint[0] in pod.gpu_requests and taint[2] == "NoSchedule")]
    return (
        all(not value.known or _label_is(group, key, "In", [value.text]) for key, value in selector)
        and (not terms or any(_meets(group, term) for term in terms))
        and (not tolerations.known or all(any(_tolerates(t, *taint) for t in tolerations) for taint in taints))
    )


def unforeseen_labels(group: Nodes, pod: Pod) -> list[str]:
    """Those that the pod selects and a node gets only after it starts. Karpenter starts no node for such a pod."""
    if not isinstance(group, NodePool) or group.resource["spec"]["replicas"].given:
        return []
    return [key for key, _ in pod.spec["nodeSelector"].entries() if not group.foresees(key)]


def has_room(group: Nodes, pod: Pod) -> bool:
    return all(group.slots.get(name, 0) >= count for name, count in pod.gpu_requests.items())


def _meets(group: Nodes, term: Value) -> bool:
    return all(
        _label_is(group, test["key"].text, test["operator"].text, test["values"].texts)
        for test in term["matchExpressions"]
        if test["values"].known and all(value.known for value in test["values"])
    )


def _label_is(group: Nodes, key: str, operator: str, wanted: list[str]) -> bool:
    possible: list[str | None]
    if key in group.labels:
        possible = [group.labels[key]]
    elif key == INSTANCE_TYPE_LABEL and group.instance_types:
        possible = list(group.instance_types)
    elif isinstance(group, NodePool) and (listed := group.only(key)):
        possible = list(listed)
    elif key.partition("/")[0].endswith(_SET_AT_BOOT) or (isinstance(group, NodePool) and group.foresees(key)):
        return True
    else:
        possible = [None]
    return {
        "In": any(value in wanted for value in possible),
        "NotIn": any(value not in wanted for value in possible),
        "DoesNotExist": None in possible,
    }.get(operator, None not in possible)


def _tolerates(toleration: Value, key: str, value: str, effect: str) -> bool:
    if not toleration.known or not all(part.known for _, part in toleration.entries()):
        return True
    if toleration["effect"].text not in ("", effect):
        return False
    if toleration["operator"].text == "Exists":
        return toleration["key"].text in ("", key)
    return (toleration["key"].text, toleration["value"].text) == (key, value)
