"""Every check of whether `pulumi up` can succeed, in the order of the report."""

from collections.abc import Iterator

from eks_gpu.live.doctor.account import check_placement, survey_account
from eks_gpu.live.doctor.addons import check_addons
from eks_gpu.live.doctor.addresses import check_addresses
from eks_gpu.live.doctor.amis import check_amis
from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.doctor.edits import check_dropped_zones, check_edits
from eks_gpu.live.doctor.encryption import KeyUsers, check_kms_key
from eks_gpu.live.doctor.endpoints import check_endpoints
from eks_gpu.live.doctor.group_edits import check_group_edits
from eks_gpu.live.doctor.groups import karpenter_pools, managed, planned_groups, planned_zones
from eks_gpu.live.doctor.https import check_https
from eks_gpu.live.doctor.karpenter_account import check_karpenter_account
from eks_gpu.live.doctor.karpenter_edits import check_karpenter_pools
from eks_gpu.live.doctor.models import check_models
from eks_gpu.live.doctor.network_policy import check_network_policy
from eks_gpu.live.doctor.node_groups import check_node_groups
from eks_gpu.live.doctor.quotas import check_network_quotas, check_vcpu_quotas
from eks_gpu.live.doctor.registry import check_registry
from eks_gpu.live.doctor.reservations import check_reservations
from eks_gpu.live.doctor.storage import check_storage
from eks_gpu.live.doctor.stranding import check_stranding
from eks_gpu.live.doctor.targets import Target
from eks_gpu.live.doctor.training import check_doomed_jobs
from eks_gpu.live.doctor.vpc import check_vpc
from eks_gpu.live.doctor.workspace import check_workspace
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.storage.replacement import records_path
from eks_gpu.stackfile.engine_config import StackConfig
from eks_gpu.stackfile.project import Stack


def check_readiness(
    target: Target, stack: Stack, plan: PlatformPlan, config: StackConfig, *, caller: str
) -> Iterator[Result]:
    aws, cluster, root = target.aws, target.cluster, stack.project.root
    survey = survey_account(aws, plan.spec, caller=caller, root=root)
    groups = planned_groups(plan, survey.account)
    node_groups, node_pools = managed(groups), karpenter_pools(plan, groups)
    live: Deployed | None = None
    is_new = False
    try:
        live = target.deployed()
        is_new = target.is_new(live)
    except UnansweredError as error:
        yield Check("cluster", target.owner).unknown(f"{error} So edits and the running nodes' AMIs were not checked.")
    else:
        yield from check_edits(aws, plan, node_groups, live, cluster=cluster, stack=stack.name, config=config)
    if live:
        yield from check_stranding(plan, live)
        yield from check_group_edits(aws, plan, groups, live)
        if node_pools or live.instances:
            yield from check_karpenter_pools(aws, plan, node_pools, live)
        if not (plan.spec.network.vpc_id or survey.network_gap):
            zones, kept = Check("edit", "network.zones"), planned_zones(plan, survey.account)
            yield from zones.attempt(
                check_dropped_zones(aws, zones, node_groups, live, kept=kept, node_pools=node_pools)
            )
    yield from target.check_access(plan, survey, node_groups, live, caller=caller)
    yield from check_amis(aws, plan, groups, live)
    yield from check_karpenter_account(aws, plan, node_pools, live)
    yield from check_placement(survey, groups)
    falling_back = [one.pool.name for one in node_pools if len(one.pool.spec.markets) > 1]
    yield from check_vcpu_quotas(aws, groups, cluster=target.owner, falling_back=falling_back)
    yield from check_network_quotas(aws, plan, cluster=target.owner)
    yield from check_reservations(aws, plan, live)
    yield from check_vpc(aws, plan.spec.network, survey)
    yield from check_endpoints(aws, plan, survey)
    yield from check_registry(aws, plan, stack=stack.name)
    yield from check_addresses(plan, survey, groups, live)
    yield from check_node_groups(aws, plan, groups, live)
    yield from check_addons(aws, plan)
    records = records_path(stack.project.name, stack.name, stack.name)
    yield from check_storage(aws, plan, survey, cluster=cluster, records=records)
    if live:
        yield from check_network_policy(aws, plan, cluster=cluster, is_ours=target.is_ours)
        yield from check_doomed_jobs(aws, plan, cluster=cluster)
    yield from check_https(aws, plan, is_new=is_new)
    users = KeyUsers(
        cluster if target.is_ours else None,
        has_bucket=any(service.needs_store for service in plan.spec.triton.values()),
        has_groups=bool(node_groups),
        has_karpenter=bool(node_pools),
    )
    yield from check_kms_key(aws, plan.spec.kms_key, users, caller=caller)
    yield from check_workspace(aws, plan.spec.monitoring.managed_prometheus, caller=caller)
    yield from check_models(aws, plan, root=root)
