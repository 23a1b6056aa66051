"""Everything that a GPU pool's nodes will be: slots, labels, taints, size and what the autoscaler is told."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from eks_gpu.core import names
from eks_gpu.core.findings import Report
from eks_gpu.hardware.efa import NetworkInterface, network_interfaces
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.plan.pools.disks import plan_disks
from eks_gpu.plan.pools.karpenter_keys import check_type_order
from eks_gpu.plan.pools.keys import check_pool_keys
from eks_gpu.plan.pools.machine import Machine, plan_machine
from eks_gpu.plan.pools.nvidia import check_plugin_configs, mig_layout_name, plugin_config_name
from eks_gpu.plan.pools.own_image import check_own_image
from eks_gpu.plan.pools.purchase import block_phase
from eks_gpu.plan.pools.sharing import SharingPlan, plan_sharing
from eks_gpu.plan.pools.user_data import plan_user_data
from eks_gpu.spec.pool import GpuPoolSpec, Taint


@dataclass(frozen=True, kw_only=True)
class PoolPlan(BasePoolPlan):
    section = "gpuPools"

    spec: GpuPoolSpec
    machine: Machine
    sharing: SharingPlan

    @property
    def slots_per_node(self) -> dict[str, int]:
        return {slot.resource: slot.per_node for slot in self.sharing.slots}

    @property
    def efa_per_node(self) -> int:
        return len(self.machine.type.efa_cards) if self.spec.fabric else 0

    @property
    def interfaces(self) -> tuple[NetworkInterface, ...]:
        return network_interfaces(self.machine.type) if self.spec.fabric else ()

    @property
    def partitioning(self) -> str:
        """What cannot change under running pods. A pool whose partitioning changes gets new nodes."""
        if self.sharing.mode == "mig":
            return mig_layout_name(self.sharing)
        # A new count restarts the MPS daemon, which ends its clients. Time slices can be recounted in place.
        return plugin_config_name(self.sharing) if self.sharing.mode == "mps" else self.sharing.mode

    @property
    def settled_labels(self) -> dict[str, str]:
        labels = {
            **super().settled_labels,
            names.SHARING_KEY: self.sharing.mode,
            names.DEVICE_PLUGIN_CONFIG_LABEL: plugin_config_name(self.sharing),
        }
        if self.sharing.mode == "mig":
            labels[names.MIG_CONFIG_LABEL] = mig_layout_name(self.sharing)
        else:
            # Makes the autoscaler wait for nvidia.com/gpu, which a MIG node never offers.
            labels[names.ACCELERATOR_LABEL] = "-".join(re.findall(r"[a-z0-9]+", self.machine.type.gpu.name.lower()))
        if self.sharing.has_mig_variants:
            labels[names.OPERATOR_PLUGIN_LABEL] = "false"
        if self.spec.fabric:
            labels[names.FABRIC_LABEL] = self.spec.fabric.value
        return labels

    @property
    def hourly_prices(self) -> dict[str, float | None]:
        return {type_.name: type_.hourly_usd for type_ in (self.machine.type, *self.machine.fallbacks)}

    @property
    def own_taints(self) -> list[Taint]:
        return _own_taints(self.spec)

    @property
    def node_resources(self) -> dict[str, int | str]:
        """Left to itself, an autoscaler would count physical GPUs and know of no other device."""
        resources = {names.GPU_RESOURCE: 0, **self.slots_per_node, **super().node_resources}
        if self.spec.fabric:
            resources[names.EFA_RESOURCE] = self.efa_per_node
            resources[names.HUGE_PAGES_RESOURCE] = f"{self.machine.huge_pages_mib}Mi"
        return resources

    @property
    def labels_after_boot(self) -> dict[str, str]:
        return {names.MIG_STATE_LABEL: "success"} if self.sharing.mode == "mig" else {}


def plan_pool(
    name: str,
    spec: GpuPoolSpec,
    report: Report,
    *,
    region: str | None = None,
    cluster_version: str | None = None,
    now: datetime | None = None,
) -> PoolPlan | None:
    check_pool_keys(name, spec, report, own_taints=_own_taints(spec), region=region, cluster_version=cluster_version)
    _check_fabric(spec, report)
    machine = plan_machine(spec, report, region=region)
    if machine is None:
        return None
    sharing = plan_sharing(spec.sharing, machine.type, report.at("sharing"), pods=machine.workload_pods)
    disks = plan_disks(spec, (machine.type, *machine.fallbacks), report, efa=bool(spec.fabric))
    huge_pages_mib = machine.huge_pages_mib if spec.fabric else 0
    user_data = plan_user_data(spec.user_data, report.at("userData"), disks=disks, huge_pages_mib=huge_pages_mib)
    if sharing is None or report.errors:
        return None
    phase = block_phase(spec.capacity, report.at("capacity"), now or datetime.now(UTC))
    if sharing.mode == "mig" and phase is None and not spec.uses_karpenter and spec.nodes.max - spec.nodes.min > 1:
        report.at("nodes").warn(
            "mig-surplus-nodes",
            "The autoscaler cannot tell that a new MIG node is still being partitioned, and may start spare nodes"
            " meanwhile, up to `max`. It removes them after ten idle minutes. Keep `max` close to what you need.",
        )
    plan = PoolPlan(
        name=name,
        spec=spec,
        machine=machine,
        sharing=sharing,
        disks=disks,
        user_data=user_data,
        block_phase=phase,
        region=region,
        cluster_version=cluster_version,
    )
    check_own_image(plan, report)
    check_type_order(plan, report)
    return None if report.errors else plan


def planned_pools(specs: Mapping[str, GpuPoolSpec]) -> dict[str, PoolPlan]:
    """For a component that is used alone, and has nothing to declare if a pool is refused."""
    report = Report()
    plans = {name: plan_pool(name, spec, report.at("gpuPools", name)) for name, spec in specs.items()}
    check_plugin_configs([plan.sharing for plan in plans.values() if plan], report.at("gpuPools"))
    report.raise_if_refused()
    return {name: plan for name, plan in plans.items() if plan}


def _check_fabric(spec: GpuPoolSpec, report: Report) -> None:
    if not spec.fabric:
        return
    if len(set(spec.zones)) > 1:
        report.at("zones").error(
            "efa-zones", f"EFA traffic cannot leave its zone. Keep one of {', '.join(spec.zones)}, or make a pool each."
        )
    if spec.sharing:
        report.at("fabric").warn(
            "efa-shared",
            "An EFA device goes to one pod, and NCCL expects whole GPUs. Remove `sharing` or `fabric`, unless you"
            " need both.",
        )


def _own_taints(spec: GpuPoolSpec) -> list[Taint]:
    shared = [Taint(key=names.SHARING_KEY, value=spec.sharing.mode.value)] if spec.sharing else []
    return [Taint(key=names.GPU_RESOURCE), *shared]
