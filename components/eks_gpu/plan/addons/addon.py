"""What the rest of eks-gpu needs to know of a Helm chart."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from eks_gpu.core.findings import Report
from eks_gpu.core.registries import NO_MIRROR, Mirror
from eks_gpu.core.versions import DEFAULT_KUBERNETES, Chart
from eks_gpu.plan.addons.chart_images import ChartImage, pulled, renamed
from eks_gpu.plan.addons.reliance import Reliance, check_reliances, check_slips
from eks_gpu.plan.merging import ListMerge, merge_values
from eks_gpu.plan.plain_secrets import check_plain_secrets
from eks_gpu.spec.cluster import TeamSpec
from eks_gpu.spec.install import InstallSpec
from eks_gpu.spec.monitoring import MonitoringSpec
from eks_gpu.spec.pool import CpuPoolSpec, PoolSpec
from eks_gpu.spec.triton import TritonSpec

if TYPE_CHECKING:  # a pool's plan counts the add-ons' daemons
    from eks_gpu.plan.pools.pool import PoolPlan

Values = dict[str, Any]
Statement = Mapping[str, Any]


class Later(Enum):
    """Stands in a chart's values for what is known only as resources are made."""

    ROLE_ANNOTATIONS = auto()  # for the service account of the add-on's role
    CLUSTER_NAME = auto()
    VPC_ID = auto()
    STORAGE_CLASS = auto()
    SIGN_ON_SECRET = auto()


@dataclass(frozen=True)
class Needs:
    """What a stack asks of its add-ons."""

    cluster_name: str = ""
    region: str = ""
    version: str = DEFAULT_KUBERNETES
    tags: Mapping[str, str] = field(default_factory=dict)
    pools: "Sequence[PoolPlan]" = ()
    cpu_pools: Mapping[str, CpuPoolSpec] = field(default_factory=dict)
    services: Sequence[TritonSpec] = ()
    monitoring: MonitoringSpec = field(default_factory=MonitoringSpec)
    teams: Mapping[str, TeamSpec] = field(default_factory=dict)
    mirror: Mirror = NO_MIRROR
    install: InstallSpec = field(default_factory=InstallSpec)
    kms_key: str | None = None
    has_internet: bool = True
    has_one_system_node: bool = False  # at its minimum
    scales_system_nodes: bool = True

    @property
    def pool_specs(self) -> list[PoolSpec]:
        return [*(pool.spec for pool in self.pools), *self.cpu_pools.values()]

    @property
    def karpenter_pools(self) -> list[PoolSpec]:
        return [pool for pool in self.pool_specs if pool.uses_karpenter]

    @property
    def runs_karpenter(self) -> bool:
        return bool(self.karpenter_pools) and self.install.karpenter

    @property
    def has_efa(self) -> bool:
        return any(pool.efa_per_node for pool in self.pools)

    @property
    def has_groups(self) -> bool:
        return any(service.spans_nodes for service in self.services)


@dataclass(frozen=True)
class PodRole:
    service_account: str
    statements: Callable[[Needs], Sequence[Statement]]


@dataclass(frozen=True)
class Daemon:
    """A pod on GPU nodes. Each takes a place under a node's pod limit."""

    # For verify: the `app` or `name` label of the pod that a pool's nodes must run, if any, given the user's values.
    app_on: "Callable[[PoolPlan, Mapping[str, Any]], str | None]" = lambda pool, overrides: None
    host_network: bool = False
    efa_only: bool = False


@dataclass(frozen=True)
class Addon:
    chart: Chart
    key: str  # ends its resources' names, so it must never change
    values: Callable[[Needs], Values]  # ours; the user's `helmValues` go on top
    is_wanted: Callable[[Needs], bool] = lambda needs: True
    wanted_by: str = "a stack that needs it"  # `is_wanted` in words
    # Reports what is wrong in the user's `helmValues`.
    check: Callable[[Mapping[str, Any], Report], None] = lambda overrides, report: None
    # What the platform relies on, given the user's `helmValues`.
    reliances: Callable[[Needs, Mapping[str, Any]], Iterable[Reliance]] = lambda needs, overrides: ()
    lists: Mapping[str, ListMerge] = field(default_factory=dict)  # those that do not merge by name, by their key
    role: PodRole | None = None  # an IAM role for one of its service accounts
    after: tuple[Chart, ...] = ()  # those that are wanted, and come earlier in the list, are installed first
    team_resources: Mapping[str, Sequence[str]] = field(default_factory=dict)  # its CRDs that teams may use, by group
    daemons: tuple[Daemon, ...] = ()  # its pods on GPU nodes
    # All that it pulls, with its hooks and what its operator makes. Without this, a stack with `registry` is refused.
    images: Callable[[Needs], Sequence[ChartImage]] | None = None
    timeout_minutes: int = 10
    upgrades_crds_in_a_hook: bool = False  # Helm would validate against the old ones
    refuses_unknown_values: bool = False  # by its schema, which leaves only `global` open


@dataclass(frozen=True)
class AddonPlan:
    addon: Addon
    needs: Needs
    overrides: Mapping[str, Any]

    def values(self) -> Values:
        """Ours, without the user's. They are made on demand, since `check` seldom has a use for them."""
        return self.addon.values(self.needs)

    def merged(self, ours: Mapping[str, Any]) -> Values:
        merged = merge_values(ours, self.overrides, self.addon.lists)
        return renamed(self._images(), merged, self.needs.mirror) if self.needs.mirror.images else merged

    def images(self) -> list[str]:
        """By their names before any mirror."""
        return list(pulled(self._images(), merge_values(self.values(), self.overrides, self.addon.lists)))

    @property
    def source(self) -> Chart:
        """The chart, with the repository that it is installed from."""
        return self.needs.mirror.chart(self.addon.chart)

    def _images(self) -> Sequence[ChartImage]:
        return self.addon.images(self.needs) if self.addon.images else ()


def plan_addon(addon: Addon, needs: Needs, overrides: Mapping[str, Any] | None, report: Report) -> AddonPlan:
    """`report` is at `helmValues`."""
    if needs.mirror.images and addon.images is None:
        report.at(addon.chart.name).error(
            "unknown-images",
            f"The add-on {addon.chart.name} does not say which images it pulls, so `registry` cannot rename them. Give"
            " its `Addon` the field `images`.",
        )
    if overrides:
        report = report.at(addon.chart.name)
        ours = addon.values(needs)
        check_slips(ours, overrides, report)
        addon.check(overrides, report)
        check_reliances(addon.reliances(needs, overrides), ours, overrides, report)
        check_plain_secrets(overrides, report)
    return AddonPlan(addon, needs, overrides or {})


def setting(values: object, *path: str) -> object:
    for key in path:
        values = values.get(key) if isinstance(values, Mapping) else None
    return values


def daemon_tolerations() -> list[dict[str, str]]:
    """Every taint, present or future: a list that grew with the pools would restart the daemons on all of them."""
    return [{"operator": "Exists"}]
