"""How many addresses the stack takes from a subnet. `check` asks of a new VPC, and `doctor` of an existing one.

The count follows the CNI's targets, MAX_ENI, prefix delegation and custom networking. It leaves out pods on GPU nodes
that take no slot, a pool's successor, ENABLE_MULTI_NIC, and the gaps that keep a free range from being a whole prefix.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network
from math import ceil
from typing import NamedTuple

from eks_gpu.core.findings import Report
from eks_gpu.hardware import kubelet
from eks_gpu.hardware.cpu_types import CpuType, cpu_type
from eks_gpu.plan.account import Zone
from eks_gpu.plan.cluster.cni import Cni
from eks_gpu.plan.cluster.control_plane import ClusterPlan
from eks_gpu.plan.network import LARGEST_VPC, NetworkPlan
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.pools.cpu_machine import CpuMachine
from eks_gpu.plan.pools.machine import addressed_daemons
from eks_gpu.spec.triton import TritonSpec

_KEPT_BY_AWS = 5
_CONTROL_PLANE = 6  # must be free for an upgrade, too
_FREE_FOR_A_BALANCER = 8
_SYSTEM_PODS = 30  # an allowance for each node: all of the platform's own would fit on one
_PODS_PER_VCPU = 2  # an allowance, since a CPU pool has no slots to count
_CPU_NODE_DAEMONS = 2  # the EBS driver and node feature discovery
_UNKNOWN_TYPE = CpuType("", vcpus=4, memory_mib=0, card0_max_interfaces=4, ipv4_per_interface=15)


class Share(NamedTuple):
    """One node group's part of a subnet."""

    title: str
    fewest_nodes: int
    most_nodes: int  # with an update's extra ones
    each: int


@dataclass(frozen=True)
class AddressNeed:
    shares: tuple[Share, ...]
    fixed: int

    @property
    def least(self) -> int:
        return self.fixed + sum(share.fewest_nodes * share.each for share in self.shares)

    @property
    def most(self) -> int:
        return self.fixed + sum(share.most_nodes * share.each for share in self.shares)

    @property
    def largest_part(self) -> str:
        share = max(self.shares, key=lambda share: share.most_nodes * share.each, default=None)
        return f" Most go to {share.title}: {share.most_nodes} nodes at {share.each} each." if share else ""


def address_need(
    zone: Zone,
    groups: Iterable[NodeGroupPlan],
    cni: Cni,
    services: Iterable[TritonSpec],
    *,
    running: Mapping[str | None, int] | None = None,
) -> AddressNeed:
    """The nodes that are `running`, by pool, have their addresses already."""
    shares = []
    for group in groups:
        if zone in group.zones:
            present = (running or {}).get(group.pool, 0)
            counts = (group.min_nodes - present, group.max_nodes - present, group.update_nodes)
            # A group spreads its nodes evenly. Karpenter may put them all in the cheapest zone.
            zones = 1 if group.identity.karpenter else len(group.zones)
            fewest, most, extra = (ceil(max(count, 0) / zones) for count in counts)
            title = group.title if group.pool else f"the {group.title}"
            shares.append(Share(title, fewest, most + extra, _node_addresses(group, cni)))
    balancers = sum(service.has_load_balancer for service in services)
    fixed = _CONTROL_PLANE * zone.holds_control_plane + (balancers and balancers + _FREE_FOR_A_BALANCER)
    return AddressNeed(tuple(shares), fixed)


def check_new_subnets(
    network: NetworkPlan,
    cluster: ClusterPlan,
    groups: Sequence[NodeGroupPlan],
    services: Sequence[TritonSpec],
    report: Report,
) -> None:
    """`report` is at `network.cidr`. The subnets are of one size, so the fullest speaks for all."""
    if not (network.cidr and network.new_subnets):
        return
    needs = {one.zone: address_need(one.zone, groups, cluster.cni, services) for one in network.new_subnets}
    size = IPv4Network(network.new_subnets[0].private_cidr).num_addresses
    zone, need = max(needs.items(), key=lambda item: item[1].most)
    if need.most <= (usable := size - _KEPT_BY_AWS):
        return
    fixes = ["Lower `nodes.max`, or spread the nodes over more zones."]
    if cluster.cni.keeps_whole_blocks:
        fixes.append("The CNI would keep fewer addresses spare without your `WARM_` settings.")
    vpc, doublings = IPv4Network(network.cidr), (ceil((need.most + _KEPT_BY_AWS) / size) - 1).bit_length()
    if vpc.prefixlen - doublings >= LARGEST_VPC:
        larger = vpc.supernet(doublings)
        if not (cluster.service_cidr and larger.overlaps(IPv4Network(cluster.service_cidr))):
            fixes.append(f"Or write `cidr: {larger}`, which replaces a deployed cluster.")
    # Pods can take addresses from subnets that someone has added to the VPC since. Nodes cannot.
    is_hopeless = any(sum(share.fewest_nodes for share in one.shares) > usable for one in needs.values())
    (report.error if is_hopeless else report.warn)(
        "few-addresses",
        f"The subnet in {zone.name} has {usable:,} addresses, and the stack needs about {need.least:,} there at its"
        f" minimum and {need.most:,} at its maximum, so nodes or pods would fail to start.{need.largest_part}"
        f" {' '.join(fixes)}",
    )


def _node_addresses(group: NodeGroupPlan, cni: Cni) -> int:
    """With a pod in every slot, on whichever of the group's types takes the most."""
    efa = group.identity.efa
    types: Sequence[kubelet.NodeType]
    if isinstance(group.machine, CpuMachine):
        types = group.machine.types
        pods = _CPU_NODE_DAEMONS + _PODS_PER_VCPU * max(type_.vcpus for type_ in types)
    elif group.machine:
        types, pods = (group.machine.type, *group.machine.fallbacks), addressed_daemons(efa=efa) + group.slots
    else:
        types, pods = [cpu_type(group.instance_type) or _UNKNOWN_TYPE], _SYSTEM_PODS
    return max(cni.node_addresses(type_, pods, efa=efa) for type_ in types)
