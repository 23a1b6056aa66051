"""The instance types that Karpenter's kwok provider chooses from: physical GPUs, as EC2 would report them."""

from collections.abc import Iterator

from eks_gpu.hardware import kubelet, prices
from eks_gpu.hardware.catalog import InstanceType, usable_types
from eks_gpu.hardware.cpu_types import cpu_type, cpu_type_names
from eks_gpu_sandbox.kube.api import Object
from eks_gpu_sandbox.nodes.device_plugins import EFA, GPU
from eks_gpu_sandbox.nodes.node_pools import CAPACITY_LABEL, ZONE_LABEL

_SPOT_SHARE = 0.4  # made up: kwok takes the cheapest offering
_UNLISTED_USD_PER_VCPU = 0.1
_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_ANY_DISK = "64Ti"  # on AWS the node class decides, which kwok does not read


def instance_types(zones: list[str]) -> list[Object]:
    machines: list[kubelet.NodeType] = [*usable_types(), *filter(None, map(cpu_type, cpu_type_names()))]
    return [
        {
            "name": machine.name,
            "architecture": _ARCHITECTURES[machine.architecture],
            "operatingSystems": ["linux"],
            "resources": _resources(machine),
            "offerings": list(_offerings(machine, zones)),
        }
        for machine in machines
        if machine.architecture in _ARCHITECTURES
    ]


def _resources(machine: kubelet.NodeType) -> dict[str, str]:
    devices = {GPU: machine.gpu_count, EFA: len(machine.efa_cards)} if isinstance(machine, InstanceType) else {}
    return {
        "cpu": str(machine.vcpus),
        "memory": f"{max(0, kubelet.allocatable_memory_mib(machine))}Mi",  # kwok reserves next to none
        "pods": str(kubelet.max_pods(machine)),
        "ephemeral-storage": _ANY_DISK,
    } | {name: str(count) for name, count in devices.items() if count}


def _offerings(machine: kubelet.NodeType, zones: list[str]) -> Iterator[Object]:
    price = prices.hourly_usd(machine.name) or machine.vcpus * _UNLISTED_USD_PER_VCPU
    has_spot = "spot" in machine.usage_classes if isinstance(machine, InstanceType) else machine.sold_as_spot
    for capacity, share in ({"on-demand": 1.0} | ({"spot": _SPOT_SHARE} if has_spot else {})).items():
        for zone in zones:
            place = {CAPACITY_LABEL: capacity, ZONE_LABEL: zone}
            requirements = [{"key": key, "operator": "In", "values": [value]} for key, value in place.items()]
            yield {"Price": price * share, "Requirements": requirements}
