"""The plan of a whole stack. Every part is planned even when another is refused, so that all problems show at once."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from eks_gpu.core.findings import Report
from eks_gpu.hardware import catalog
from eks_gpu.plan.account import Account, stand_in_account
from eks_gpu.plan.addons.addon import AddonPlan, Needs
from eks_gpu.plan.addresses import check_new_subnets
from eks_gpu.plan.cluster.control_plane import ClusterPlan
from eks_gpu.plan.cluster.network_policy import check_network_policy
from eks_gpu.plan.cluster.system_nodes import check_system_room
from eks_gpu.plan.cost import CostPlan, plan_cost
from eks_gpu.plan.encryption import check_key
from eks_gpu.plan.endpoints import Parts, with_endpoints
from eks_gpu.plan.foundation import plan_foundation
from eks_gpu.plan.images import check_mirror, stack_images
from eks_gpu.plan.install import plan_installed
from eks_gpu.plan.kserve import RuntimePlan, plan_serving_runtimes
from eks_gpu.plan.network import NetworkPlan
from eks_gpu.plan.no_internet import check_no_internet
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.plan.pools.cpu_pool import CpuPoolPlan
from eks_gpu.plan.pools.managed_group import pool_nodes
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.pools.stack_pools import plan_stack_pools
from eks_gpu.plan.roles import check_partition
from eks_gpu.plan.serving.balancers import check_certificate_regions
from eks_gpu.plan.serving.callers import check_callers
from eks_gpu.plan.serving.service import ServicePlan, plan_services
from eks_gpu.plan.storage.cost import storage_cost
from eks_gpu.plan.storage.storage import StoragePlan, plan_storage
from eks_gpu.plan.tags import check_stack_tags
from eks_gpu.plan.teams.quotas import TeamPlan, plan_teams
from eks_gpu.plan.training.checks import check_training
from eks_gpu.plan.training.runtimes import Runtime, plan_runtimes
from eks_gpu.spec.platform import PlatformSpec


@dataclass(frozen=True)
class PlatformPlan:
    spec: PlatformSpec
    network: NetworkPlan
    cluster: ClusterPlan
    pools: dict[str, PoolPlan]
    teams: dict[str, TeamPlan]
    services: dict[str, ServicePlan]
    addons: dict[str, AddonPlan]  # by chart
    tags: dict[str, str]
    cost: CostPlan
    storage: StoragePlan
    cpu_pools: dict[str, CpuPoolPlan] = field(default_factory=dict, kw_only=True)
    runtimes: dict[str, RuntimePlan] = field(default_factory=dict, kw_only=True)  # KServe's

    @property
    def all_pools(self) -> dict[str, BasePoolPlan]:
        """`pools` has the GPU pools alone."""
        return {**self.pools, **self.cpu_pools}

    @property
    def training_runtimes(self) -> list[Runtime]:
        return plan_runtimes(self.pools.values()) if self.spec.install.training else []

    @property
    def needs(self) -> Needs:
        return _needs(self.spec, self.pools, self.tags)


def plan_platform(
    spec: PlatformSpec, report: Report, *, root: Path, account: Account | None = None, now: datetime | None = None
) -> PlatformPlan | None:
    _check_region(spec.region, report.at("region"))
    account = account or stand_in_account(spec)
    now = now or account.now
    written, foundation = spec, plan_foundation(spec, report, account=account, now=now)
    spec, account, tags, network, cluster = foundation
    check_network_policy(spec, report)
    pools, cpu_pools = plan_stack_pools(spec, report, zones=foundation.zones, account=account, now=now)
    planned = {name: pool for name, pool in pools.items() if pool}
    planned_cpu = {name: pool for name, pool in cpu_pools.items() if pool}
    all_pools: dict[str, BasePoolPlan] = {**planned, **planned_cpu}
    teams = plan_teams(
        spec.cluster.teams,
        pools,
        report.at("cluster", "teams"),
        cpu_pools=cpu_pools,
        region=spec.region,
        training=spec.install.training,
    )
    services = plan_services(
        spec.triton,
        pools,
        report.at("triton"),
        root=root,
        team_namespaces=spec.cluster.teams,
        mirror=spec.registry.mirror,
        has_internet=spec.network.has_internet,
    )
    check_training(spec, planned, teams, services, report)
    check_callers(spec.triton, report.at("triton"), teams=spec.cluster.teams, network=network)
    check_certificate_regions(spec.triton, report.at("triton"), region=spec.region)
    runtimes = plan_serving_runtimes(spec, planned, report.at("install"))
    addons = plan_installed(spec, _needs(spec, planned, tags), report)
    if spec.registry.images or not spec.network.has_internet:
        pulls = stack_images(spec, planned, services, addons)
        check_mirror(pulls, report.at("registry"))
        if not spec.network.has_internet:
            check_no_internet(spec, pulls, addons, report)
    homes = {name: group.zones for name, pool in all_pools.items() if (group := pool_nodes(pool))}
    listed = cluster.addons if cluster else ()
    storage = plan_storage(
        spec, report, account=account, network=network, addons=listed, pool_zones=homes, kms_key=spec.kms_key
    )
    check_stack_tags(spec.tags, report.at("tags"))
    _check_arns(spec, report)
    if cluster:
        check_system_room(spec.cluster, cluster, addons, report.at("cluster", "systemNodes"))
    if network is None or cluster is None:
        return None
    network = with_endpoints(network, Parts(spec, addons, cluster.addons))
    groups = list(filter(None, (cluster.system, *map(pool_nodes, all_pools.values()))))
    check_new_subnets(network, cluster, groups, list(spec.triton.values()), report.at("network", "cidr"))
    stored = storage_cost(storage, report.at("storage"), has_budget=spec.budget is not None)
    cost = plan_cost(spec, pools=all_pools, network=network, cluster=cluster, report=report, further=stored)
    if report.errors:
        return None
    spec = written if account.stand_in else spec  # the program takes its spec from an offline plan
    return PlatformPlan(
        spec,
        network,
        cluster,
        planned,
        teams,
        services,
        addons,
        tags,
        cost,
        storage,
        cpu_pools=planned_cpu,
        runtimes=runtimes,
    )


def _needs(spec: PlatformSpec, pools: dict[str, PoolPlan], tags: dict[str, str]) -> Needs:
    system = spec.cluster.system_nodes.nodes  # the defaults are ranges from two nodes up
    return Needs(
        cluster_name=spec.cluster.existing or spec.cluster.name or "",
        region=spec.region,
        version=spec.cluster.version,
        tags=tags,
        pools=tuple(pools.values()),
        cpu_pools=spec.cpu_pools,
        services=tuple(spec.triton.values()),
        monitoring=spec.monitoring,
        teams=spec.cluster.teams,
        mirror=spec.registry.mirror,
        install=spec.install,
        kms_key=spec.kms_key,
        has_internet=spec.network.has_internet,
        has_one_system_node=system is not None and system.min < 2,
        scales_system_nodes=not spec.cluster.existing and (system is None or system.min < system.max),
    )


def _check_arns(spec: PlatformSpec, report: Report) -> None:
    if spec.permissions_boundary:
        check_partition(spec.permissions_boundary, report.at("permissionsBoundary"), region=spec.region)
    check_key(spec.kms_key, report.at("kmsKey"), region=spec.region)
    if workspace := spec.monitoring.managed_prometheus:
        check_partition(workspace, report.at("monitoring", "managedPrometheus"), region=spec.region)


def _check_region(region: str, report: Report) -> None:
    if region in catalog.regions_covered():
        return
    hint = catalog.region_hint(region)
    if re.search(r"-(central|north|south|(north|south)?(east|west))-\d$", region):
        report.warn(
            "unknown-region", f"The catalog does not cover {region}, so every type is taken to be offered there.{hint}"
        )
    else:
        report.error("unknown-region", f"AWS has no region {region}.{hint or ' Write one such as us-east-1.'}")
