"""A managed node group, of system nodes or of a pool, and which edits replace it. Components and doctor read this."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from eks_gpu.core.names import digest
from eks_gpu.hardware.efa import NetworkInterface
from eks_gpu.plan.account import Zone
from eks_gpu.plan.pools.cpu_machine import CpuMachine
from eks_gpu.plan.pools.machine import Machine
from eks_gpu.spec.pool import GpuPoolSpec, Taint


@dataclass(frozen=True)
class TemplateData:
    """What a user can edit in a launch template. EKS rolls the nodes for it."""

    disk_gib: int = GpuPoolSpec.model_fields["disk_gib"].default
    user_data: str | None = None
    security_group_ids: frozenset[str] = frozenset()  # beside the cluster's and EFA's
    placement_group: str | None = None  # the user's own
    throughput: int | None = None  # of the root volume, in MiB/s
    image_id: str | None = None  # the user's own


@dataclass(frozen=True)
class Identity:
    """What cannot change under a node group: another identity is another group."""

    types: tuple[str, ...]  # as written, repeats included
    capacity_type: str = "ON_DEMAND"
    reservation: str | None = None
    partitioning: str | None = None
    efa: bool = False
    own_image: bool = False
    fast_disk: bool = False  # the root volume has more throughput than gp3 includes
    zones: tuple[str, ...] = ()  # as written. With none, a group keeps those that it started in
    # Only where the version or the image is pinned, since EKS would drop the pin as it rolled the nodes.
    template: TemplateData | None = None
    karpenter: str | None = None  # the whole generation of a pool that Karpenter runs

    @property
    def name(self) -> str:
        """Ends the resource's name. Under a new one the zones are chosen again, and the successor always comes first.

        So a pool that stays on its reservation keeps its name.
        """
        return f"{self.types[0]}{'.efa' if self.efa and not self.reservation else ''}"

    @property
    def instance_types(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.types))

    @property
    def has_repeated_types(self) -> bool:
        """Such a group may have been deployed with its repeats, so its generation alone says whether it changed."""
        return self.types != self.instance_types

    @property
    def generation(self) -> str:
        """Tells a group's nodes from its successor's. A new value rolls Triton, and replaces a group with repeats."""
        if self.karpenter:
            return self.karpenter
        purchase = self.capacity_type, self.reservation
        parts: list[object] = [self.types, purchase, self.partitioning, self.efa, sorted(self.zones)]
        if (data := self.template) and data != TemplateData() and not self.has_repeated_types:
            parts.append([data.disk_gib, data.user_data, sorted(data.security_group_ids), data.placement_group])
        parts += ["own image"] * self.own_image + ["fast disk"] * self.fast_disk
        return digest(parts)

    def changes_from(self, running: "Identity", *, zones: tuple[Zone, ...], generation: str | None) -> list[str]:
        """Why a running group, with those zones and that generation, would be replaced. Empty if it stays."""
        spellings, pinned = [{zone.name, zone.id} for zone in zones], set(self.zones)
        is_in_place = all(zone & pinned for zone in spellings) and pinned <= set().union(*spellings)
        changed = {
            "instance types": generation != self.generation if self.has_repeated_types else running.types != self.types,
            "capacity": (running.capacity_type, running.reservation) != (self.capacity_type, self.reservation),
            "sharing": running.partitioning != self.partitioning,
            "fabric": running.efa != self.efa,
            "image": running.own_image != self.own_image,
            "disk throughput": running.fast_disk != self.fast_disk,
            "zones": bool(pinned) and not is_in_place,
            "launch template": self.template is not None and running.template not in (None, self.template),
        }
        return [what for what, differs in changed.items() if differs]


@dataclass(frozen=True)
class NodeGroupPlan:
    pool: str | None  # None: the system nodes
    identity: Identity
    template: TemplateData
    ami_type: str
    min_nodes: int
    max_nodes: int
    zones: tuple[Zone, ...]
    labels: Mapping[str, str]
    machine: Machine | CpuMachine | None = None  # None: the system nodes
    key: str = "cluster.systemNodes"  # its place in the stack file
    slots: int = 0  # of one node
    version: str | None = None  # None: the cluster's
    ami_release: str | None = None
    taints: tuple[Taint, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    scaling_group_tags: Mapping[str, str] = field(default_factory=dict)
    interfaces: tuple[NetworkInterface, ...] = ()
    max_unavailable: int = 1
    node_repair: bool = True

    @property
    def title(self) -> str:
        return f"pool {self.pool}" if self.pool else "system nodes"

    @property
    def instance_type(self) -> str:
        return self.identity.types[0]

    @property
    def has_gpus(self) -> bool:
        return isinstance(self.machine, Machine)

    @property
    def is_capacity_block(self) -> bool:
        return self.identity.capacity_type == "CAPACITY_BLOCK"

    @property
    def is_autoscaled(self) -> bool:
        return self.min_nodes < self.max_nodes and not self.is_capacity_block

    @property
    def old_goes_first(self) -> bool:
        """A reservation has no room for a group and its successor at once."""
        return self.identity.reservation is not None

    @property
    def update_nodes(self) -> int:
        """The extra nodes that EKS starts before it replaces old ones. Reserved and EFA capacity has none to spare."""
        if self.old_goes_first or self.identity.efa or self.identity.karpenter:
            return 0
        return max(2 * len(self.zones), self.max_unavailable)

    @property
    def update_minutes(self) -> int:
        """EKS may drain each batch of nodes for 15 minutes, and then boot it."""
        return 40 + 25 * math.ceil(self.max_nodes / self.max_unavailable)

    def placed_in(self, zones: tuple[Zone, ...]) -> "NodeGroupPlan":
        return replace(self, zones=zones)
