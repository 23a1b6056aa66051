"""The `gpuPools` and `cpuPools` keys: nodes of one instance type."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from eks_gpu.core.spelling import letters
from eks_gpu.spec.base import Choice, Spec
from eks_gpu.spec.cpu_hardware import CpuHardwareSpec
from eks_gpu.spec.field_types import KubernetesVersion, LabelKey, LabelValue, PolicyArn, Zone, shaped
from eks_gpu.spec.hardware import HardwareSpec
from eks_gpu.spec.tags import TagKey, TagValue

MAX_NODES = 450  # EKS's limit for one managed node group


class SharingMode(Choice):
    TIME_SLICING = "time-slicing"
    MPS = "mps"
    MIG = "mig"


class Fabric(Choice):
    EFA = "efa"


class Market(Choice):
    ON_DEMAND = "on-demand"
    SPOT = "spot"


class Provisioner(Choice):
    MANAGED = "managed"
    KARPENTER = "karpenter"


class TaintEffect(Choice):
    NO_SCHEDULE = "NoSchedule"
    NO_EXECUTE = "NoExecute"
    PREFER_NO_SCHEDULE = "PreferNoSchedule"


class NodeRange(Spec):
    """How many nodes a group may have. One number fixes the size."""

    min: int = Field(default=0, ge=0, le=MAX_NODES, description="Nodes that always run.")
    max: int = Field(ge=1, le=MAX_NODES, description="Most nodes that the autoscaler may start.")

    @model_validator(mode="before")
    @classmethod
    def _one_number(cls, value: object) -> object:
        if isinstance(value, int | float | str) and not isinstance(value, bool):
            if value in (0, "0"):
                raise ValueError("EKS needs a maximum of one node or more. Write {min: 0, max: 1} for an empty pool.")
            return {"min": value, "max": value}
        return value

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max}). Lower min or raise max.")
        return self


class SharingSpec(Spec):
    """How each GPU is divided among pods."""

    mode: SharingMode = Field(description="How the GPU is shared.")
    replicas: int | None = Field(
        default=None, description="Pods on each GPU. With `mig`: pods that take turns on each MIG instance."
    )
    profiles: dict[str, Annotated[int, Field(ge=1)]] = Field(
        default_factory=dict, description="With `mig`: how many instances of each profile every GPU holds."
    )


ReservationId = Annotated[str, shaped(r"cr-[0-9a-f]{17}", "a reservation ID such as cr-0123456789abcdef0")]
Moment = Annotated[datetime, AfterValidator(lambda at: at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC))]


class CapacitySpec(Spec):
    """How nodes are paid for. `on-demand` and `spot` may be written as one word."""

    market: Market = Field(default=Market.ON_DEMAND, description="How unreserved nodes are bought.")
    reservation: ReservationId | None = Field(default=None, description="An On-Demand Capacity Reservation.")
    placement_group: str | None = Field(
        default=None, description="The placement group that the reservation was made in, if any."
    )
    capacity_block: ReservationId | None = Field(default=None, description="A Capacity Block.")
    start: Moment | None = Field(default=None, description="When the block starts; UTC unless an offset is given.")
    end: Moment | None = Field(default=None, description="When the block ends; UTC unless an offset is given.")

    @model_validator(mode="before")
    @classmethod
    def _one_word(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        try:
            return {"market": Market(value)}
        except ValueError:
            if all(letters(market) in letters(value) for market in Market):
                raise ValueError(
                    "For both, write a list: `capacity: [spot, on-demand]`. That needs `provisioner: karpenter`."
                ) from None
            raise ValueError(
                f"{value!r} is not a kind of capacity. Write on-demand, spot, {{reservation: cr-...}}"
                " or {capacityBlock: cr-..., start: ..., end: ...}."
            ) from None

    @property
    def reservation_id(self) -> str | None:
        return self.reservation or self.capacity_block


class CapacityOrder(tuple[CapacitySpec, ...]):
    """Ways to pay, the preferred one first. It answers what a single one does, for the first that has the answer."""

    __slots__ = ()

    @property
    def market(self) -> Market:
        return next((one.market for one in self if not one.reservation_id), Market.ON_DEMAND)

    @property
    def _booked(self) -> CapacitySpec:
        return next((one for one in self if one.reservation_id), self[0])

    @property
    def reservation(self) -> str | None:
        return self._booked.reservation

    @property
    def placement_group(self) -> str | None:
        return self._booked.placement_group

    @property
    def capacity_block(self) -> str | None:
        return self._booked.capacity_block

    @property
    def start(self) -> datetime | None:
        return self._booked.start

    @property
    def end(self) -> datetime | None:
        return self._booked.end

    @property
    def reservation_id(self) -> str | None:
        return self._booked.reservation_id


if TYPE_CHECKING:
    CapacityList = CapacityOrder
else:
    CapacityList = Annotated[tuple[CapacitySpec, ...], Field(min_length=1), AfterValidator(CapacityOrder)]


class Taint(Spec):
    """Taints go on every node of the pool. Each may be written as `key=value:Effect`."""

    key: LabelKey = Field(description="The taint's key.")
    value: LabelValue = Field(default="true", description="Never empty: the autoscaler overlooks a taint with none.")
    effect: TaintEffect = Field(default=TaintEffect.NO_SCHEDULE, description="What happens to other pods.")

    @model_validator(mode="before")
    @classmethod
    def _as_kubectl_writes_it(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        pair, _, effect = value.partition(":")
        key, _, text = pair.partition("=")
        return {name: part for name, part in {"key": key, "value": text, "effect": effect}.items() if part}


InstanceTypeName = Annotated[str, BeforeValidator(lambda name: name.strip().lower() if isinstance(name, str) else name)]


class PoolSpec(Spec):
    """The keys of every pool. Each kind of pool says what it asks of the first three."""

    instance_type: InstanceTypeName
    fallback_types: tuple[InstanceTypeName, ...] = ()
    hardware: HardwareSpec | CpuHardwareSpec | None = None
    provisioner: Provisioner = Field(
        default=Provisioner.MANAGED, description="What starts the nodes: an EKS managed node group, or Karpenter."
    )
    nodes: NodeRange = Field(
        default_factory=lambda: NodeRange(min=0, max=1),
        description="The pool's size. Default: {min: 0, max: 1}.",
    )
    capacity: CapacitySpec | CapacityList = Field(
        default_factory=CapacitySpec,
        description="How nodes are paid for. With Karpenter, also a list to fall back through. Default: on-demand.",
    )
    zones: tuple[Zone, ...] = Field(
        default=(), description="Zone names or IDs. Default: the zones that offer the type when the pool is created."
    )
    disk_gib: int = Field(default=200, ge=20, le=16384, description="Size of the encrypted root volume.")
    labels: dict[LabelKey, LabelValue] = Field(default_factory=dict, description="Further node labels.")
    taints: tuple[Taint, ...] = Field(default=(), max_length=48, description="Further node taints.")
    version: KubernetesVersion | None = Field(
        default=None, description="Holds the pool at a Kubernetes version. Default: the cluster's."
    )
    ami_release: Annotated[str, shaped(r"1\.\d+\.\d+-\d{8}", "an AMI release such as 1.36.2-20261023")] | None = Field(
        default=None,
        description="EKS AMI release. Default: the newest when a group is made or upgraded, or Karpenter adds a node.",
    )
    ami_id: Annotated[str, shaped(r"ami-([0-9a-f]{8}|[0-9a-f]{17})", "an ID such as ami-0123456789abcdef0")] | None = (
        Field(default=None, description="Your own image, built on EKS's AL2023 one.")
    )
    fast_start: bool = Field(
        default=False, description="Local NVMe or a faster root volume, and parallel image pulls. Rolls the nodes."
    )
    max_unavailable: int = Field(default=1, ge=1, le=100, description="Nodes replaced at a time in a managed group.")
    node_repair: bool = Field(default=True, description="Let EKS replace a managed group's node that stays unready.")
    user_data: str | None = Field(default=None, description="A shell script that runs before the kubelet starts.")
    security_group_ids: tuple[
        Annotated[str, shaped(r"sg-[0-9a-f]{8,17}", "a security group ID such as sg-0123456789abcdef0")], ...
    ] = Field(default=(), max_length=3, description="Security groups beside the cluster's own.")
    node_policies: tuple[PolicyArn, ...] = Field(default=(), description="Further IAM policies for the nodes' role.")
    # AWS takes 50 on a resource, and the stack's, the autoscaler's and EKS's own count too.
    tags: dict[TagKey, TagValue] = Field(
        default_factory=dict, max_length=10, description="Put on the pool's AWS resources, over the stack's `tags`."
    )

    @property
    def uses_karpenter(self) -> bool:
        return self.provisioner is Provisioner.KARPENTER

    @property
    def capacities(self) -> tuple[CapacitySpec, ...]:
        return (self.capacity,) if isinstance(self.capacity, CapacitySpec) else tuple(self.capacity)

    @property
    def markets(self) -> tuple[Market, ...]:
        """Those in which unreserved nodes are bought. Empty if the pool has only a reservation or a block."""
        return tuple(one.market for one in self.capacities if not one.reservation_id)


class GpuPoolSpec(PoolSpec):
    """Nodes of one instance type that share their GPUs in one way."""

    instance_type: InstanceTypeName = Field(description="EC2 GPU instance type; `eks-gpu gpus` lists them.")
    fallback_types: tuple[InstanceTypeName, ...] = Field(
        default=(), max_length=19, description="Other types with the same GPU model and count."
    )
    hardware: HardwareSpec | None = Field(default=None, description="Describes a type newer than the catalog.")
    sharing: SharingSpec | None = Field(default=None, description="Left out, each pod gets whole GPUs.")
    fabric: Fabric | None = Field(default=None, description="`efa` for RDMA between nodes.")

    @field_validator("fabric", mode="before")
    @classmethod
    def _no_infiniband(cls, value: Any) -> Any:
        if isinstance(value, str) and "".join(filter(str.isalpha, value)).lower() in {"infiniband", "ib", "roce"}:
            raise ValueError("EC2 has no InfiniBand or RoCE. EFA is its RDMA counterpart: write `fabric: efa`.")
        return value


class CpuPoolSpec(PoolSpec):
    """Nodes of one instance type with no GPU, kept for the pods that ask for them."""

    instance_type: InstanceTypeName = Field(description="EC2 instance type with no GPU, x86 or Arm.")
    fallback_types: tuple[InstanceTypeName, ...] = Field(
        default=(), max_length=19, description="Other types of the same architecture and size."
    )
    hardware: CpuHardwareSpec | None = Field(default=None, description="A price, or a type newer than the catalog.")
    disk_gib: int = Field(default=100, ge=20, le=16384, description="Size of the encrypted root volume.")
