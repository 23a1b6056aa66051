"""EKS's part: a Node for every instance that a node group would run."""

import time
from contextlib import suppress
from dataclasses import dataclass

from eks_gpu_sandbox.kube.api import Api, ApiError, Object, dig, reference
from eks_gpu_sandbox.nodes.device_plugins import EFA, DevicePlugins, Gpus
from eks_gpu_sandbox.nodes.node_groups import GROUP_LABEL, NodeGroup
from eks_gpu_sandbox.nodes.node_pools import INSTANCE_TYPE_LABEL, STAND_IN_LABEL

SAMPLE_ANNOTATION = "sandbox.eks-gpu/sample"  # on the node that an empty group shows
PROBLEM_ANNOTATION = "sandbox.eks-gpu/problem"  # why the node offers fewer slots than it might

_EVICTION_MIB = 100
_DRAIN_SECONDS = 120


@dataclass(frozen=True)
class SimulatedNode:
    group: NodeGroup
    manifest: Object
    gpus: Gpus

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])


def simulate(group: NodeGroup, index: int, plugins: DevicePlugins, *, name: str = "") -> SimulatedNode:
    node: Object = reference("v1", "Node", name or group.node_name(index)) | {"spec": {"taints": group.taints}}
    node["metadata"]["labels"] = _kubelet_labels(group, index) | group.labels
    if instance := group.numbered_instances[index]:
        node["spec"]["providerID"] = f"aws:///{node['metadata']['labels']['topology.kubernetes.io/zone']}/{instance}"
    gpus = plugins.gpus(node, group.machine)
    node["metadata"]["labels"] |= gpus.labels
    devices = gpus.slots | (
        {EFA: group.efa_interfaces} if group.efa_interfaces and plugins.runs_efa_plugin(node) else {}
    )
    remarks = {PROBLEM_ANNOTATION: gpus.problem, SAMPLE_ANNOTATION: "true" if group.is_only_shown else None}
    node["metadata"]["annotations"] = {key: text for key, text in remarks.items() if text}
    capacity, allocatable = _resources(group)
    counts = {name: str(count) for name, count in devices.items()}
    node["status"] = {
        "capacity": capacity | counts,
        "allocatable": allocatable | counts,
        "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        "nodeInfo": {"kubeletVersion": f"v{group.described.get('version')}.0-simulated", "operatingSystem": "linux"},
    }
    return SimulatedNode(group, node, gpus)


def _kubelet_labels(group: NodeGroup, index: int) -> dict[str, str]:
    zone = group.zones[index % len(group.zones)]
    is_arm = "arm64" in group.machine["ProcessorInfo"]["SupportedArchitectures"]
    return {
        "kubernetes.io/hostname": group.node_name(index),
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "arm64" if is_arm else "amd64",
        INSTANCE_TYPE_LABEL: group.machine["InstanceType"],
        "topology.kubernetes.io/zone": zone,
        "topology.kubernetes.io/region": zone[:-1],
        **group.provisioner_labels,
    } | ({"nvidia.com/gpu.present": "true"} if "GpuInfo" in group.machine else {})


def _resources(group: NodeGroup) -> tuple[dict[str, str], dict[str, str]]:
    """Capacity, and what is left of it after the reservations that EKS's nodeadm gives the kubelet."""
    cores, memory_mib = group.machine["VCpuInfo"]["DefaultVCpus"], group.machine["MemoryInfo"]["SizeInMiB"]
    network = group.machine["NetworkInfo"]
    addresses = network["NetworkCards"][0]["MaximumNetworkInterfaces"] * (network["Ipv4AddressesPerInterface"] - 1) + 2
    reserved_millicores = int(sum([60, 10, 5, 5][:cores]) + 2.5 * max(0, cores - 4))
    huge_pages_mib = group.huge_pages_mib
    unreserved = {"pods": str(min(addresses, 110 if cores < 30 else 250)), "hugepages-2Mi": f"{huge_pages_mib}Mi"}
    capacity = {"cpu": str(cores), "memory": f"{memory_mib}Mi", "ephemeral-storage": str(group.disk_bytes)}
    allocatable = {
        "cpu": f"{cores * 1000 - reserved_millicores}m",
        "memory": f"{memory_mib - (255 + 11 * addresses) - _EVICTION_MIB - huge_pages_mib}Mi",
        "ephemeral-storage": str(group.disk_bytes * 9 // 10 - 2**30),
    }
    return capacity | unreserved, allocatable | unreserved


class Fleet:
    """Keeps the cluster's Nodes in step with the simulated ones. Nodes that anyone else made are left alone."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._written: dict[str, Object] = {}
        self.draining_since: dict[str, float] = {}

    def reconcile(self, wanted: list[SimulatedNode], pods: list[Object]) -> None:
        found = [node for label in (GROUP_LABEL, STAND_IN_LABEL) for node in self._api.find("v1", "Node", labels=label)]
        live = {node["metadata"]["name"]: node for node in found}
        for node in wanted:
            if node.name not in live or self._written.get(node.name) != node.manifest:
                self._write(node, is_new=node.name not in live)
        for name in live.keys() - {node.name for node in wanted}:
            self._drain(live[name], [pod for pod in pods if dig(pod, "spec.nodeName") == name])

    def _write(self, node: SimulatedNode, *, is_new: bool) -> None:
        body = {key: value for key, value in node.manifest.items() if key != "status"}
        if is_new:
            self._api.apply(body)  # admission adds the not-ready taint, which the last write takes off
        self._api.apply(reference("v1", "Node", node.name) | {"status": node.manifest["status"]}, "status")
        self._api.apply(body)
        self._written[node.name] = node.manifest
        self.draining_since.pop(node.name, None)

    def _drain(self, node: Object, pods: list[Object]) -> None:
        name = node["metadata"]["name"]
        if name not in self.draining_since:
            self._api.apply(reference("v1", "Node", name) | _cordoned(node))
            self._written.pop(name, None)
        overdue = time.monotonic() - self.draining_since.setdefault(name, time.monotonic()) > _DRAIN_SECONDS
        tenants = [pod for pod in pods if not is_daemon(pod)]
        for pod in tenants:
            if "deletionTimestamp" not in pod["metadata"]:
                self._evict(pod)
        if overdue or not tenants:
            self._api.delete(node)
            for pod in pods:
                self._api.delete(pod, gracePeriodSeconds=0)
            del self.draining_since[name]

    def _evict(self, pod: Object) -> None:
        eviction = reference("policy/v1", "Eviction", pod["metadata"]["name"], pod["metadata"]["namespace"])
        with suppress(ApiError):  # a disruption budget says "not yet"
            self._api.request("POST", self._api.path_of(pod, "eviction"), eviction)


def _cordoned(node: Object) -> Object:
    metadata = {key: node["metadata"][key] for key in ("name", "labels")}
    return {"metadata": metadata, "spec": dig(node, "spec", {}) | {"unschedulable": True}}


def is_daemon(pod: Object) -> bool:
    return any(owner["kind"] == "DaemonSet" for owner in dig(pod, "metadata.ownerReferences", []))
