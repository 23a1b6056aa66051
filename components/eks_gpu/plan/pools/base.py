"""What the nodes of any pool will be, whatever starts them: their size, labels, taints and zones."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeVar

from eks_gpu.core import names
from eks_gpu.core.findings import Report
from eks_gpu.hardware.efa import NetworkInterface
from eks_gpu.plan.account import Account, Zone
from eks_gpu.plan.node_groups import Identity, TemplateData
from eks_gpu.plan.pools.cpu_machine import CpuMachine
from eks_gpu.plan.pools.disks import Disks
from eks_gpu.plan.pools.machine import Machine
from eks_gpu.plan.pools.purchase import BlockPhase
from eks_gpu.plan.pools.scheduling import Scheduling, tolerate
from eks_gpu.plan.zones import plan_pool_zones
from eks_gpu.spec.pool import PoolSpec, Taint

# The kubelet keeps a tenth of the disk free, and the file system and the image take their part.
_ALLOCATABLE_DISK = 0.85


@dataclass(frozen=True, kw_only=True)
class BasePoolPlan(ABC):
    section: ClassVar[str]  # the stack file's key for such pools

    name: str
    spec: PoolSpec
    machine: Machine | CpuMachine
    disks: Disks
    user_data: str | None
    block_phase: BlockPhase | None = None
    region: str | None = None
    cluster_version: str | None = None
    zones: tuple[Zone, ...] = ()  # empty until it is placed in a network

    @property
    @abstractmethod
    def own_taints(self) -> list[Taint]:
        """Those that keep out the pods that did not ask for such a node."""

    @property
    @abstractmethod
    def hourly_prices(self) -> dict[str, float | None]:
        """Of one node, by type: the pool's own first, then its fallbacks."""

    @property
    def key(self) -> str:
        return f"{self.section}.{self.name}"

    @property
    def version(self) -> str | None:
        """Of Kubernetes on the nodes. None where the cluster's is not known."""
        return self.spec.version or self.cluster_version

    @property
    def max_nodes(self) -> int:
        return self.spec.nodes.max

    @property
    def min_nodes(self) -> int:
        if self.block_phase is None:
            return self.spec.nodes.min
        # A block is prepaid, so nothing is saved by leaving part of it idle.
        return self.max_nodes if self.block_phase == "running" else 0

    @property
    def slots_per_node(self) -> dict[str, int]:
        return {}

    @property
    def interfaces(self) -> tuple[NetworkInterface, ...]:
        """Empty unless the nodes have EFA."""
        return ()

    @property
    def needs_placement_group(self) -> bool:
        return bool(self.interfaces) and not self.spec.capacity.reservation_id

    @property
    def scratch_gib(self) -> int:
        """The disk that holds images and emptyDir volumes."""
        return self.disks.scratch_gib

    @property
    def node_resources(self) -> dict[str, int | str]:
        """What a node will offer beyond what its instance type tells an autoscaler."""
        return {"ephemeral-storage": f"{int(self.scratch_gib * _ALLOCATABLE_DISK)}Gi"}

    @property
    def partitioning(self) -> str | None:
        return None

    @property
    def template(self) -> TemplateData:
        spec = self.spec
        return TemplateData(
            spec.disk_gib,
            self.user_data,
            frozenset(spec.security_group_ids),
            spec.capacity.placement_group,
            self.disks.throughput,
            spec.ami_id,
        )

    @property
    def identity(self) -> Identity:
        spec, capacity = self.spec, self.spec.capacity
        return Identity(
            types=(spec.instance_type, *spec.fallback_types),
            capacity_type="CAPACITY_BLOCK" if capacity.capacity_block else capacity.market.name,
            reservation=capacity.reservation_id,
            partitioning=self.partitioning,
            efa=bool(self.interfaces),
            own_image=bool(spec.ami_id),
            fast_disk=bool(self.disks.throughput),
            zones=spec.zones,
            template=self.template if spec.version or spec.ami_release else None,
            karpenter=self._karpenter_generation if spec.uses_karpenter else None,
        )

    @property
    def _karpenter_generation(self) -> str:
        """Karpenter changes nothing on a running node, not even a label. Other edits are for new nodes alone."""
        spec = self.spec
        return names.digest(
            {
                "type": spec.instance_type,
                "reservation": [spec.capacity.reservation, spec.capacity.placement_group],
                # A placement group is tied to one zone.
                "zones": sorted(zone.id for zone in self.zones) if self.interfaces else sorted(spec.zones),
                "image": spec.ami_id or [self.version, spec.ami_release],
                "disk": [spec.disk_gib, self.disks.throughput],
                "userData": self.user_data,
                "securityGroups": sorted(spec.security_group_ids),
                "labels": self.settled_labels,
                "taints": sorted([one.key, one.value, one.effect.value] for one in self.taints),
            }
        )

    @property
    def settled_labels(self) -> dict[str, str]:
        """All but the generation."""
        return {**self.spec.labels, names.POOL_LABEL: self.name}

    @property
    def labels(self) -> dict[str, str]:
        return {**self.settled_labels, names.GENERATION_LABEL: self.identity.generation}

    @property
    def labels_after_boot(self) -> dict[str, str]:
        return {}

    @property
    def taints(self) -> tuple[Taint, ...]:
        ours = self.own_taints
        places = {(taint.key, taint.effect) for taint in ours}
        return (*ours, *(taint for taint in self.spec.taints if (taint.key, taint.effect) not in places))

    @property
    def scheduling(self) -> Scheduling:
        # Karpenter cannot be told of a label that comes later. It would start no node for the pod, or too many.
        later = {} if self.spec.uses_karpenter else self.labels_after_boot
        return Scheduling({names.POOL_LABEL: self.name, **later}, tolerate(self.taints))


_Plan = TypeVar("_Plan", bound=BasePoolPlan)


def place_pool(
    plan: _Plan | None, spec: PoolSpec, report: Report, *, available: Sequence[Zone], account: Account
) -> _Plan | None:
    """The zones of a refused pool are checked too, unless its type is the trouble."""
    if report.at("instanceType").errors:
        return None
    zones = tuple(plan_pool_zones(spec, report, available=available, account=account))
    return plan and replace(plan, zones=zones)
