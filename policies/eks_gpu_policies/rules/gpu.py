"""GPU nodes, and the pods that ask for them."""

import re
from collections.abc import Iterator

from eks_gpu.core.names import GPU_RESOURCE
from eks_gpu_policies.exemptions import is_nvidias_device_plugin, only_observes
from eks_gpu_policies.node_groups import GROUP_KINDS, gpu_groups, nodes_of
from eks_gpu_policies.node_pools import NodePool
from eks_gpu_policies.nodes import Nodes
from eks_gpu_policies.placement import admits, has_room, unforeseen_labels
from eks_gpu_policies.resources import Resource, Stack
from eks_gpu_policies.rule import KUBERNETES, Context, rule
from eks_gpu_policies.settings import Settings, matches
from eks_gpu_policies.values import Value
from eks_gpu_policies.workloads import (
    CHART_KINDS,
    Pod,
    chart_name,
    gpu_requests,
    maps_in_use,
    options,
    outside_pods,
    pods,
)

ISOLATION_LABEL = "eks-gpu/isolation"
# As AWS names its own images and their SSM parameters. Of any other image nothing is known.
_WITHOUT_DRIVER = re.compile(
    r"^windows|amazon-linux-2023/\w+/(standard|neuron)/|^amazon-eks-node-al2023-\w+-(standard|neuron)|/bottlerocket/"
)


@rule("gpu-nodes-tainted", *GROUP_KINDS, reads_stack=True, description="Only pods that need a GPU run on GPU nodes.")
def gpu_nodes_tainted(resource: Resource, context: Context[Settings]) -> Iterator[str]:
    group = nodes_of(resource, context.stack)
    place, effect = (group.node, "NoSchedule") if isinstance(group, NodePool) else (resource, "NO_SCHEDULE")
    if group.gpus_per_node and place["taints"].known and not group.taints:
        yield (
            "Any pod can land on these GPU nodes and keep them running."
            f' Add the taint {{key: {GPU_RESOURCE}, value: "true", effect: {effect}}}.'
        )


@rule("gpu-nodes-have-driver", *GROUP_KINDS, reads_stack=True, description="GPU nodes start from an AMI with a driver.")
def gpu_nodes_have_driver(resource: Resource, context: Context[Settings]) -> Iterator[str]:
    group = nodes_of(resource, context.stack)
    if isinstance(group, NodePool) and group.gpus_per_node and not group.has_nvidia_ami:
        terms = [term for node_class in group.node_classes for term in node_class["spec"]["amiSelectorTerms"]]
        images = [term[key].text for term in terms for key in ("alias", "ssmParameter", "name")]
        for image in filter(_WITHOUT_DRIVER.search, images):
            yield f"{image} has no NVIDIA driver. In the EC2NodeClass, select an NVIDIA image or an al2023 alias."
    ami = resource["amiType"].text
    if group.gpus_per_node and ami not in ("", "CUSTOM") and not group.has_nvidia_ami:
        yield f"{ami} has no NVIDIA driver. Set amiType to AL2023_x86_64_NVIDIA, or AL2023_ARM_64_NVIDIA for Arm."


@rule("gpu-driver-from-ami", *CHART_KINDS, description="The GPU Operator leaves the AMI's driver and toolkit alone.")
def gpu_driver_from_ami(release: Resource, context: Context[Settings]) -> Iterator[str]:
    if chart_name(release) != "gpu-operator":
        return
    groups = gpu_groups(context.stack)
    # With no node group in the stack there is no telling, and EKS's own GPU images all bring a driver.
    if groups and not any(group.has_nvidia_ami for group in groups):
        return
    for part in ("driver", "toolkit"):
        enabled = release["values"][part]["enabled"]
        if enabled.known and enabled.raw is not False and (enabled.given or not release["valueYamlFiles"].given):
            yield f"The operator would install its {part} over the AMI's. Set {part}.enabled to false."


def _gpu_pods(resource: Resource, stack: Stack) -> Iterator[tuple[Pod, list[Nodes]]]:
    """Each pod that asks for a GPU, with the groups that it could run on."""
    for pod in pods(resource):
        if pod.gpu_requests:
            yield pod, [group for group in gpu_groups(stack) if admits(group, pod) and has_room(group, pod)]


@rule("one-slot-on-shared-gpus", KUBERNETES, description="A container takes one slot of a time-sliced or MPS pool.")
def one_slot_on_shared_gpus(resource: Resource, context: Context[Settings]) -> Iterator[str]:
    for pod, groups in _gpu_pods(resource, context.stack):
        shared = ", ".join(group.pool for group in groups if group.replication)
        for container in pod.containers if shared else ():
            for name, count in gpu_requests(container).items():
                if count > 1:
                    yield (
                        f"{container.path} asks for {count} of {name} and can land on {shared}, where slots are"
                        " shares of one GPU and the node refuses such a pod. Ask for 1, or select a pool of whole GPUs."
                    )


@rule("gpu-request-offered", KUBERNETES, description="Some pool offers the GPUs that each pod asks for.")
def gpu_request_offered(resource: Resource, context: Context[Settings]) -> Iterator[str]:
    if not context.stack.of_kind(*GROUP_KINDS):
        return  # the nodes are another stack's
    for pod, groups in _gpu_pods(resource, context.stack):
        if groups:
            if all(unforeseen := [unforeseen_labels(group, pod) for group in groups]):
                yield (
                    f"{pod.spec.path} selects {', '.join(unforeseen[0])}, which the NodePool of {groups[0].pool} does"
                    " not declare, so Karpenter would start no node for it. Select the pool's own labels instead."
                )
            continue
        pools = gpu_groups(context.stack)
        problem = f"{pod.spec.path} asks for {_amounts(pod.gpu_requests)} and would stay Pending."
        if roomy := [group for group in pools if has_room(group, pod)]:
            where = "; ".join(f"{group.pool} is tainted {_taints(group)}" for group in roomy)
            yield f"{problem} Its selector or tolerations keep it off the pools that offer that. Correct them: {where}."
        else:
            offers = "; ".join(f"{group.pool} has {_amounts(group.slots)}" for group in pools) or "there is no GPU pool"
            yield f"{problem} Add a pool, or ask for what one node offers: {offers}."


def _amounts(amounts: dict[str, int]) -> str:
    return " and ".join(f"{count} of {name}" for name, count in sorted(amounts.items()))


def _taints(group: Nodes) -> str:
    return ", ".join(f"{key}={value}:{effect}" for key, value, effect in group.taints) or "with nothing"


_VISIBLE = "NVIDIA_VISIBLE_DEVICES"
_NO_DEVICES = ("", "none", "void")
_DEVICE_MOUNTS = ("/var/run/nvidia-container-devices", "/run/nvidia-container-devices")
_CHARTS_THAT_MANAGE_GPUS = ("gpu-operator", "nvidia-device-plugin", "dcgm-exporter")


@rule("no-unallocated-gpus", KUBERNETES, description="No pod takes GPUs past the device plugin.")
def no_unallocated_gpus(resource: Resource, context: Context[Settings]) -> Iterator[str]:
    if chart_name(resource) in _CHARTS_THAT_MANAGE_GPUS:
        return
    places = outside_pods(resource, options(maps_in_use(resource)))
    for pod in pods(resource):
        inside = [item for container in pod.containers for item in container.maps()]
        if any(map(_device_choice, inside)) and _could_use_gpus(resource, pod, context.stack):
            places += inside
    for choice in filter(None, map(_device_choice, places)):
        yield (
            f"{choice.path} takes GPUs that the scheduler gives to other pods, and no quota counts them."
            f" Remove it, and ask for {GPU_RESOURCE} in the container's limits."
        )


def _device_choice(item: Value) -> Value | None:
    """NVIDIA's runtime takes its list of devices from a variable, or from mounts below one folder."""
    if str(item["mountPath"].raw).startswith(_DEVICE_MOUNTS):
        return item
    if item["name"].raw == _VISIBLE and (item["valueFrom"].given or item["value"].text not in _NO_DEVICES):
        return item
    return item[_VISIBLE] if item[_VISIBLE].text not in _NO_DEVICES else None


def _could_use_gpus(resource: Resource, pod: Pod, stack: Stack) -> bool:
    # With `utility` alone, a container gets NVML to read the GPUs' state, and no CUDA.
    only_reads = only_observes(pod) and all(
        ("NVIDIA_DRIVER_CAPABILITIES", "utility") in [(one["name"].text, one["value"].text) for one in container["env"]]
        for container in pod.containers
    )
    if only_reads or is_nvidias_device_plugin(resource, pod):
        return False
    return not stack.of_kind(*GROUP_KINDS) or any(admits(group, pod) for group in gpu_groups(stack))


class IsolationSettings(Settings):
    pools: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()


@rule(
    "gpu-isolation",
    "eks.NodeGroup",
    KUBERNETES,
    settings=IsolationSettings,
    description="Pools and pods that require isolation share no GPU by time-slicing or MPS.",
)
def gpu_isolation(resource: Resource, context: Context[IsolationSettings]) -> Iterator[str]:
    why = "where one pod's fault can stop its neighbours"
    if resource.kind in GROUP_KINDS:
        group = nodes_of(resource, context.stack)
        if matches(group.pool, context.settings.pools) and group.replication:
            yield f"Pool {group.pool} requires isolation but uses {group.replication}, {why}. Use MIG or whole GPUs."
        return
    for pod, groups in _gpu_pods(resource, context.stack):
        shared = ", ".join(f"{group.pool} ({group.replication})" for group in groups if group.replication)
        if shared and _requires_isolation(resource, pod, context):
            yield f"{pod.spec.path} requires isolation but can land on {shared}, {why}. Select MIG or whole GPUs."


def _requires_isolation(resource: Resource, pod: Pod, context: Context[IsolationSettings]) -> bool:
    namespace = resource["metadata"]["namespace"].text or resource["namespace"].text or "default"
    spaces = [item["metadata"] for item in context.stack.of_kind("kubernetes:core/v1:Namespace")]
    marked = [pod.metadata, resource["metadata"], *(space for space in spaces if space["name"].raw == namespace)]
    return matches(namespace, context.settings.namespaces) or any(
        metadata["labels"][ISOLATION_LABEL].text == "required" for metadata in marked
    )


RULES = (
    gpu_nodes_tainted,
    gpu_nodes_have_driver,
    gpu_driver_from_ami,
    one_slot_on_shared_gpus,
    gpu_request_offered,
    no_unallocated_gpus,
    gpu_isolation,
)
