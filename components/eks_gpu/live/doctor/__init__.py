"""Asks the stack's AWS account, with read-only calls, whether `pulumi up` can succeed."""

from collections.abc import Iterator
from functools import partial

from eks_gpu.live.doctor.access import check_admin, check_aws_cli
from eks_gpu.live.doctor.account import check_placement, survey_account
from eks_gpu.live.doctor.addons import check_addons
from eks_gpu.live.doctor.addresses import check_addresses
from eks_gpu.live.doctor.amis import check_amis
from eks_gpu.live.doctor.deployed import Deployed, find_deployed
from eks_gpu.live.doctor.edits import check_dropped_zones, check_edits
from eks_gpu.live.doctor.encryption import check_kms_key
from eks_gpu.live.doctor.endpoints import check_endpoints
from eks_gpu.live.doctor.existing.cluster import attachments, has_begun, plan_on_found
from eks_gpu.live.doctor.group_edits import check_group_edits
from eks_gpu.live.doctor.groups import karpenter_pools, managed, planned_groups, planned_zones
from eks_gpu.live.doctor.https import check_https
from eks_gpu.live.doctor.karpenter_account import check_karpenter_account
from eks_gpu.live.doctor.karpenter_edits import check_karpenter_pools
from eks_gpu.live.doctor.karpenter_instances import left_by_karpenter
from eks_gpu.live.doctor.karpenter_inventory import karpenter_listings
from eks_gpu.live.doctor.leftovers import check_leftovers
from eks_gpu.live.doctor.models import check_models
from eks_gpu.live.doctor.network_policy import check_network_policy
from eks_gpu.live.doctor.node_groups import check_node_groups
from eks_gpu.live.doctor.quotas import check_network_quotas, check_vcpu_quotas
from eks_gpu.live.doctor.registry import check_registry
from eks_gpu.live.doctor.reservations import check_reservations
from eks_gpu.live.doctor.state import State
from eks_gpu.live.doctor.storage import check_storage
from eks_gpu.live.doctor.stranding import check_stranding
from eks_gpu.live.doctor.training import check_doomed_jobs
from eks_gpu.live.doctor.unrecorded import check_unrecorded
from eks_gpu.live.doctor.vpc import check_vpc
from eks_gpu.live.doctor.workspace import check_workspace
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Aws, ProviderSettings
from eks_gpu.plan.cluster.control_plane import own_name
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.storage.replacement import records_path
from eks_gpu.stackfile.engine_config import StackConfig
from eks_gpu.stackfile.project import Stack


def diagnose(stack: Stack, plan: PlatformPlan, config: StackConfig, *, state: State | None = None) -> Iterator[Result]:
    """`plan` is the offline plan. With `state`, looks only for what that does not record."""
    credentials, region = Check("credentials", plan.spec.region), plan.spec.region
    try:
        aws = Aws(region, ProviderSettings.of(config))
        caller = aws.call("sts", "get_caller_identity")
    except UnansweredError as error:
        yield credentials.failed(
            f"{error} Nothing else was checked. Sign in (`aws login`, `aws sso login`, AWS_PROFILE or the stack's"
            " aws:profile), and make sure that this machine reaches AWS."
        )
        return
    yield credentials.ok(f"Signed in as {caller['Arn']}.")
    account = Check("account", caller["Account"])
    if refusal := aws.settings.refusal(caller["Account"]):
        yield account.failed(f"{refusal} Nothing else was checked. Sign in to the stack's own account.")
        return
    if aws.settings.allowed_accounts:
        yield account.ok("It is in aws:allowedAccountIds.")
    else:
        yield account.skipped("The stack names no account. Set aws:allowedAccountIds to keep it out of the wrong one.")

    cluster = own_name(plan.spec.cluster, project=stack.project.name, stack=stack.name)
    existing = plan.spec.cluster.existing
    if state is None:
        yield from _readiness(aws, stack, plan, config, cluster=cluster, caller=caller["Arn"])
    else:
        added = karpenter_listings(aws, existing or cluster, cluster) if plan.needs.karpenter_pools else {}
        if existing:
            added["node groups and access entries"] = partial(attachments, aws, existing, cluster)
        yield from check_unrecorded(aws, state, cluster=cluster, stack=stack.name, more=added, is_guest=bool(existing))
    if existing:
        yield from Check("leftover", "Karpenter's instances").attempt(left_by_karpenter(aws, existing, cluster))
        yield Check("leftover", existing).skipped("What its CNI and its drivers leave is for its owner to judge.")
    else:
        yield from check_leftovers(aws, cluster)


def _readiness(
    aws: Aws, stack: Stack, plan: PlatformPlan, config: StackConfig, *, cluster: str, caller: str
) -> Iterator[Result]:
    yield check_aws_cli()
    if existing := plan.spec.cluster.existing:
        if (found := (yield from plan_on_found(aws, plan, owner=cluster, root=stack.project.root))) is None:
            return
        plan = found
    survey = survey_account(aws, plan.spec, caller=caller, root=stack.project.root)
    groups = planned_groups(plan, survey.account)
    node_groups, node_pools = managed(groups), karpenter_pools(plan, groups)
    live: Deployed | None = None
    is_new = False
    try:
        live = find_deployed(aws, existing, owner=cluster) if existing else find_deployed(aws, cluster)
        is_new = not has_begun(aws, existing, cluster) if existing else live is None
    except UnansweredError as error:
        yield Check("cluster", cluster).unknown(f"{error} So edits and the running nodes' AMIs were not checked.")
    else:
        yield from check_edits(
            aws, plan, node_groups, live, cluster=existing or cluster, stack=stack.name, config=config
        )
    yield from (*check_stranding(plan, live), *check_group_edits(aws, plan, groups, live)) if live else ()
    if live and (node_pools or live.instances):
        yield from check_karpenter_pools(aws, plan, node_pools, live)
    if live and not (plan.spec.network.vpc_id or survey.network_gap):
        zones, kept = Check("edit", "network.zones"), planned_zones(plan, survey.account)
        yield from zones.attempt(check_dropped_zones(aws, zones, node_groups, live, kept=kept, node_pools=node_pools))
    if existing:
        from eks_gpu.live.doctor.existing.inside import check_inside  # Kubernetes's client is slow to import

        yield from check_inside(aws, plan, node_groups, owner=cluster, caller=caller)
    else:
        yield from Check("admin", caller).attempt(check_admin(aws, plan, survey, live, caller=caller))
    yield from check_amis(aws, plan, groups, live)
    yield from check_karpenter_account(aws, plan, node_pools, live)
    yield from check_placement(survey, groups)
    falling_back = [one.pool.name for one in node_pools if len(one.pool.spec.markets) > 1]
    yield from check_vcpu_quotas(aws, groups, cluster=cluster, falling_back=falling_back)
    yield from check_network_quotas(aws, plan, cluster=cluster)
    yield from check_reservations(aws, plan, live)
    yield from check_vpc(aws, plan.spec.network, survey)
    yield from check_endpoints(aws, plan, survey)
    yield from check_registry(aws, plan, stack=stack.name)
    yield from check_addresses(plan, survey, groups, live)
    yield from check_node_groups(aws, plan, groups, live)
    yield from check_addons(aws, plan)
    records = records_path(stack.project.name, stack.name, stack.name)
    yield from check_storage(aws, plan, survey, cluster=existing or cluster, records=records, root=stack.project.root)
    yield from check_network_policy(aws, plan, cluster=existing or cluster, is_ours=not existing) if live else ()
    yield from check_doomed_jobs(aws, plan, cluster=existing or cluster) if live else ()
    yield from check_https(aws, plan, is_new=is_new)
    has_bucket = any(service.needs_store for service in plan.spec.triton.values())
    yield from check_kms_key(
        aws,
        plan.spec.kms_key,
        cluster=None if existing else cluster,
        has_bucket=has_bucket,
        caller=caller,
        has_groups=bool(node_groups),
        has_karpenter=bool(node_pools),
    )
    yield from check_workspace(aws, plan.spec.monitoring.managed_prometheus, caller=caller)
    yield from check_models(aws, plan, root=stack.project.root)
