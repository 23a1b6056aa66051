"""All of a stack's pools, and the rules that span them."""

from collections.abc import Sequence
from datetime import datetime

from eks_gpu.core.findings import Report
from eks_gpu.plan.account import Account, Zone
from eks_gpu.plan.pools.base import place_pool
from eks_gpu.plan.pools.cpu_pool import CpuPoolPlan, plan_cpu_pool
from eks_gpu.plan.pools.karpenter_keys import check_karpenter_stack
from eks_gpu.plan.pools.nvidia import check_plugin_configs
from eks_gpu.plan.pools.pool import PoolPlan, plan_pool
from eks_gpu.plan.tags import check_pool_tags
from eks_gpu.spec.platform import MAX_POOLS, PlatformSpec
from eks_gpu.spec.pool import PoolSpec


def plan_stack_pools(
    spec: PlatformSpec, report: Report, *, zones: Sequence[Zone], account: Account, now: datetime
) -> tuple[dict[str, PoolPlan | None], dict[str, CpuPoolPlan | None]]:
    """The GPU pools and the CPU pools, with None for one that is refused. `report` is at the top of the file."""
    region, version = spec.region, spec.cluster.version
    gpu_pools, cpu_pools = {}, {}
    for name, gpu in spec.gpu_pools.items():
        here = report.at("gpuPools", name)
        gpu_plan = plan_pool(name, gpu, here, region=region, cluster_version=version, now=now)
        gpu_pools[name] = place_pool(gpu_plan, gpu, here, available=zones, account=account)
        _check_against_the_stack(gpu, spec, here)
    for name, cpu in spec.cpu_pools.items():
        here = report.at("cpuPools", name)
        if name in spec.gpu_pools:
            here.error("duplicate-pool", f"A GPU pool is named {name} too, and pods select by name. Rename one.")
        cpu_plan = plan_cpu_pool(name, cpu, here, region=region, cluster_version=version)
        cpu_pools[name] = place_pool(cpu_plan, cpu, here, available=zones, account=account)
        _check_against_the_stack(cpu, spec, here)
    check_plugin_configs([pool.sharing for pool in gpu_pools.values() if pool], report.at("gpuPools"))
    if any(pool.uses_karpenter for pool in spec.all_pools):
        check_karpenter_stack(spec, report, found=account.cluster)
    if spec.cpu_pools and len(spec.all_pools) > MAX_POOLS:
        report.at("cpuPools").error(
            "out-of-range",
            f"EKS allows 30 node groups in a cluster, and the system nodes are one. Keep at most {MAX_POOLS} GPU and"
            f" CPU pools together, not {len(spec.all_pools)}.",
        )
    return gpu_pools, cpu_pools


def _check_against_the_stack(pool: PoolSpec, stack: PlatformSpec, report: Report) -> None:
    check_pool_tags(pool.tags, report.at("tags"), inherited=stack.tags)
    # Only a warning: once the stack is up, a group can be made in its VPC.
    if pool.security_group_ids and not stack.network.vpc_id:
        report.at("securityGroupIds").warn(
            "security-group-vpc",
            "A security group belongs to a VPC, and this stack makes its own, so a first `pulumi up` would fail."
            " Add these groups once they are in that VPC, or name theirs in `network.vpcId`. `eks-gpu doctor`"
            " looks them up.",
        )
