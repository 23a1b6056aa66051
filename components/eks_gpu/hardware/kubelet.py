"""How much of a node is left for pods, by the rules of nodeadm, which sets up the kubelet on AL2023.

The pod limit does not take the CNI's prefix delegation into account.
"""

from eks_gpu.hardware.catalog import InstanceType
from eks_gpu.hardware.cpu_types import CpuType

NodeType = InstanceType | CpuType

# The kernel sees less memory than EC2 advertises. How much less varies; this is the allowance that Karpenter makes.
_HYPERVISOR_SHARE = 0.075
_EVICTION_THRESHOLD_MIB = 100
# Millicores from, millicores to, and the part reserved in ten-thousandths.
_CPU_RESERVATION = ((0, 1000, 600), (1000, 2000, 100), (2000, 4000, 50), (4000, 10**9, 25))


def max_pods(instance_type: NodeType) -> int:
    """The kubelet's limit, after the cap that EKS puts on managed node groups."""
    return min(_uncapped_max_pods(instance_type), pod_cap(instance_type))


def pod_cap(instance_type: NodeType) -> int:
    return 110 if instance_type.vcpus < 30 else 250


def efa_on_first_card(instance_type: NodeType, *, efa: bool) -> bool:
    return efa and isinstance(instance_type, InstanceType) and 0 in instance_type.efa_cards


def pod_addresses(instance_type: NodeType, *, efa: bool) -> int:
    """An EFA interface on card 0 takes the place of one that the CNI would have filled with addresses."""
    interfaces = instance_type.card0_max_interfaces - efa_on_first_card(instance_type, efa=efa)
    return interfaces * (instance_type.ipv4_per_interface - 1)


def allocatable_cpu_millis(instance_type: NodeType) -> int:
    total = instance_type.vcpus * 1000
    return total - sum(max(min(total, end) - start, 0) * part // 10_000 for start, end, part in _CPU_RESERVATION)


def allocatable_memory_mib(instance_type: NodeType) -> int:
    """Before huge pages are taken out."""
    return int(instance_type.memory_mib * (1 - _HYPERVISOR_SHARE)) - reserved_memory_mib(instance_type)


def reserved_memory_mib(instance_type: NodeType) -> int:
    """nodeadm works this out before the cap on pods is applied."""
    return kube_reserved_mib(_uncapped_max_pods(instance_type)) + _EVICTION_THRESHOLD_MIB


def kube_reserved_mib(pods: int) -> int:
    return 11 * pods + 255


def _uncapped_max_pods(instance_type: NodeType) -> int:
    return pod_addresses(instance_type, efa=False) + 2
