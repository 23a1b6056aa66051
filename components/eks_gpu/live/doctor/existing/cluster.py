"""What AWS says of the existing cluster."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from ipaddress import IPv4Network
from pathlib import Path

from eks_gpu.core.findings import Report
from eks_gpu.core.names import CLUSTER_TAG, POOL_LABEL
from eks_gpu.live.doctor.deployed import describe_cluster, describe_groups
from eks_gpu.live.doctor.existing.security_groups import check_security_groups
from eks_gpu.live.doctor.found import Found
from eks_gpu.live.doctor.karpenter_instances import has_karpenter_pools
from eks_gpu.live.doctor.subnets import default_route, is_public, subnets_with_tables
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Answer, Aws, tags_of, unless_absent
from eks_gpu.plan.account import Account, FoundCluster, Subnet, Zone, oidc_provider_arn
from eks_gpu.plan.cluster.existing import on_found_cluster, plan_existing, switch_refusal
from eks_gpu.plan.platform import PlatformPlan, plan_platform
from eks_gpu.spec.platform import PlatformSpec


def plan_on_found(
    aws: Aws, plan: PlatformPlan, *, owner: str, root: Path
) -> Generator[Result, None, PlatformPlan | None]:
    """Returns the plan with the cluster's own version and network, if there is enough to go on with."""
    spec, name = plan.spec, plan.cluster.name
    check, report = Check("cluster", name), Report()
    try:
        if (own := describe_cluster(aws, owner)) and tags_of(own).get(CLUSTER_TAG) == owner:
            yield Check("edit", "cluster.existing").failed(switch_refusal(owner))
            return None
        if (described := describe_cluster(aws, name)) is None:
            yield check.failed(
                f"This account has no such cluster in {aws.region}. Nothing else was checked. Correct"
                " `cluster.existing` to one of these:",
                aws.command("eks", "list-clusters"),
            )
            return None
        found = _found(aws, described, spec, owner)
        account = Account(spec.region, (), subnets=_subnets(aws, found.vpc_id), cluster=found)
    except UnansweredError as error:
        yield check.unknown(f"{error} Nothing else was checked.")
        return None
    plan_existing(spec, report, account=account)
    for finding in report.findings:
        verdict = Check("existing", finding.path)
        yield (verdict.failed if finding.severity == "error" else verdict.warning)(finding.message)
    if not report.errors:
        yield Check("existing", name).ok(
            "It has an OIDC provider, private subnets and the access that the stack needs."
        )
    yield from check_endpoint(described, has_internet=spec.network.has_internet)
    yield from check.attempt(_other_stacks(aws, plan, owner))
    yield from check.attempt(check_security_groups(aws, found, plan, owner))
    if report.at("network").errors or report.at("cluster", "version").errors:
        return None
    report = Report()
    placed = plan_platform(on_found_cluster(spec, account), report, root=root)
    yield from (Check("plan", error.path).failed(error.message) for error in report.errors)
    return placed


def has_begun(aws: Aws, cluster: str, owner: str) -> bool:
    """Whether an `up` of this stack has made anything. Its pools' templates or access entries are among the first."""
    ours = [{"Name": f"tag:{CLUSTER_TAG}", "Values": [owner]}]
    templates = aws.items("ec2", "describe_launch_templates", "LaunchTemplates", Filters=ours)
    return bool(templates) or has_karpenter_pools(aws, cluster, owner)


def attachments(aws: Aws, cluster: str, owner: str) -> Iterator[Found]:
    """The node groups and access entries that the stack has added. Never the cluster, whatever its tags."""
    if (described := describe_cluster(aws, cluster)) is None:
        return
    on = ["--cluster-name", cluster]
    for group in describe_groups(aws, cluster):
        if tags_of(group).get(CLUSTER_TAG) == owner and group["status"] != "DELETING":
            name = group["nodegroupName"]
            deletion = ["eks", "delete-nodegroup", *on, "--nodegroup-name", name]
            yield Found("aws:eks/nodeGroup:NodeGroup", f"{cluster}:{name}", [deletion], {"nodeGroupNamePrefix": name})
    has_entries = _mode(described) != "CONFIG_MAP"
    for arn in aws.items("eks", "list_access_entries", "accessEntries", clusterName=cluster) if has_entries else ():
        if tags_of(_entry(aws, cluster, arn)).get(CLUSTER_TAG) == owner:
            deletion = ["eks", "delete-access-entry", *on, "--principal-arn", arn]
            yield Found("aws:eks/accessEntry:AccessEntry", f"{cluster}:{arn}", [deletion], {"principalArn": arn})


def _mode(described: Answer) -> str:
    return str(described.get("accessConfig", {}).get("authenticationMode", "CONFIG_MAP"))


def _entry(aws: Aws, cluster: str, arn: str) -> Answer:
    answer = unless_absent(
        "ResourceNotFoundException", aws, "eks", "describe_access_entry", clusterName=cluster, principalArn=arn
    )
    return dict(answer.get("accessEntry", {}))


def _found(aws: Aws, described: Answer, spec: PlatformSpec, owner: str) -> FoundCluster:
    vpc, issuer = described["resourcesVpcConfig"], described.get("identity", {}).get("oidc", {}).get("issuer", "")
    arn = oidc_provider_arn(described["arn"], issuer)
    provider = (
        unless_absent("NoSuchEntity", aws, "iam", "get_open_id_connect_provider", OpenIDConnectProviderArn=arn)
        if issuer
        else {}
    )
    found = FoundCluster(
        arn=described["arn"],
        version=described["version"],
        status=described["status"],
        endpoint=described.get("endpoint", ""),
        authority=described.get("certificateAuthority", {}).get("data", ""),
        vpc_id=vpc["vpcId"],
        subnet_ids=tuple(vpc["subnetIds"]),
        security_group_id=vpc.get("clusterSecurityGroupId", ""),
        oidc_issuer=issuer,
        oidc_provider_arn=arn if provider else None,
        oidc_audiences=tuple(provider.get("ClientIDList", ())),
        authentication_mode=_mode(described),
        is_ipv6=described.get("kubernetesNetworkConfig", {}).get("ipFamily") == "ipv6",
        service_cidr=described.get("kubernetesNetworkConfig", {}).get("serviceIpv4Cidr", ""),
    )
    if found.authentication_mode == "CONFIG_MAP":
        return found
    roles = sorted({role for team in spec.cluster.teams.values() for role in team.roles})
    entries = {role: _entry(aws, described["name"], role) for role in roles}
    others = {
        role: tuple(entry.get("kubernetesGroups", ()))
        for role, entry in entries.items()
        if entry and tags_of(entry).get(CLUSTER_TAG) != owner
    }
    return replace(found, others_entries=others)


def _subnets(aws: Aws, vpc: str) -> dict[str, Subnet]:
    return {
        one["SubnetId"]: Subnet(
            vpc,
            Zone(one["AvailabilityZone"], one["AvailabilityZoneId"]),
            public=is_public(default_route(table)),
            prefix_length=IPv4Network(one["CidrBlock"]).prefixlen,
        )
        for one, table in subnets_with_tables(aws, vpc)
        if one.get("CidrBlock")
    }


def check_endpoint(described: Answer, *, has_internet: bool) -> Iterator[Result]:
    vpc = described["resourcesVpcConfig"]
    if not (vpc.get("endpointPrivateAccess") or has_internet):
        yield Check("existing", "endpoint").failed(
            "The cluster has no private endpoint, and with `network.egress: none` no node could reach its public one."
            " Have its owner turn on private access."
        )
    elif not vpc.get("endpointPrivateAccess") and "0.0.0.0/0" not in vpc.get("publicAccessCidrs", ()):
        yield Check("existing", "endpoint").warning(
            "The cluster has no private endpoint, and limits its public one. Nodes can join only if their NAT"
            f" gateways' addresses are among {', '.join(vpc.get('publicAccessCidrs', ()))}."
        )
    if _mode(described) == "CONFIG_MAP":
        yield Check("existing", "access mode").warning(
            "The cluster reads only its aws-auth ConfigMap, to which EKS will add each pool's role. Whatever manages"
            " that ConfigMap must keep those entries, or the nodes drop out."
        )


def _other_stacks(aws: Aws, plan: PlatformPlan, owner: str) -> Iterator[Result]:
    for group in describe_groups(aws, plan.cluster.name):
        pool = (group.get("labels") or {}).get(POOL_LABEL)
        if pool in plan.all_pools and tags_of(group).get(CLUSTER_TAG) != owner:
            yield Check("clash", f"pool {pool}").failed(
                f"The node group {group['nodegroupName']} is not this stack's and has the same pool's name, so pods"
                " would land on either. Rename the pool."
            )
