"""A pool of nodes with no GPU."""

from dataclasses import dataclass

from eks_gpu.core import names
from eks_gpu.core.findings import Report
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.plan.pools.cpu_machine import CpuMachine, plan_cpu_machine
from eks_gpu.plan.pools.disks import Disks, plan_disks
from eks_gpu.plan.pools.karpenter_keys import check_type_order
from eks_gpu.plan.pools.keys import check_pool_keys
from eks_gpu.plan.pools.own_image import check_own_image
from eks_gpu.plan.pools.user_data import plan_user_data
from eks_gpu.spec.pool import CpuPoolSpec, Taint


@dataclass(frozen=True, kw_only=True)
class CpuPoolPlan(BasePoolPlan):
    section = "cpuPools"

    spec: CpuPoolSpec
    machine: CpuMachine

    @property
    def hourly_prices(self) -> dict[str, float | None]:
        return dict(self.machine.prices)

    @property
    def own_taints(self) -> list[Taint]:
        return [_own_taint(self.name)]


def plan_cpu_pool(
    name: str, spec: CpuPoolSpec, report: Report, *, region: str | None = None, cluster_version: str | None = None
) -> CpuPoolPlan | None:
    if spec.capacity.capacity_block:
        report.at("capacity").error(
            "capacity-not-sold",
            "EC2 sells Capacity Blocks for accelerated types only. Write on-demand, spot or {reservation: cr-...}.",
        )
        return None
    check_pool_keys(name, spec, report, own_taints=[_own_taint(name)], region=region, cluster_version=cluster_version)
    machine = plan_cpu_machine(spec, report)
    disks = plan_disks(spec, machine.types, report) if machine else Disks(spec.disk_gib)
    user_data = plan_user_data(spec.user_data, report.at("userData"), disks=disks, huge_pages_mib=0)
    if machine is None or report.errors:
        return None
    plan = CpuPoolPlan(
        name=name,
        spec=spec,
        machine=machine,
        disks=disks,
        user_data=user_data,
        region=region,
        cluster_version=cluster_version,
    )
    check_own_image(plan, report)
    check_type_order(plan, report)
    return None if report.errors else plan


def _own_taint(pool: str) -> Taint:
    """Otherwise DNS or Prometheus could land on a spot node, crowd out a database, or keep an idle pool running."""
    return Taint(key=names.POOL_LABEL, value=pool)
