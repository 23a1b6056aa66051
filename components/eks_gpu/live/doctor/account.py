"""Runs the stack's own planners on the real account, as `pulumi up` will."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from eks_gpu.core.findings import Finding, Report
from eks_gpu.live.doctor.subnets import default_route, is_public, subnets_with_tables
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Answer, Aws
from eks_gpu.plan.account import Account, Subnet, Zone, stand_in_account
from eks_gpu.plan.cluster.control_plane import system_type
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan, plan_platform
from eks_gpu.spec.network import NetworkSpec
from eks_gpu.spec.platform import PlatformSpec


@dataclass(frozen=True)
class ExistingSubnet:
    id: str
    vpc_id: str
    zone: Zone
    free_addresses: int
    default_route: Answer | None


@dataclass(frozen=True)
class Survey:
    account: Account
    plan: PlatformPlan | None  # on that account, unless the planners refuse it
    errors: list[Finding]  # the planners'
    subnets: list[ExistingSubnet]
    # Why the network (then `account` is a stand-in) or the offerings are not known.
    network_gap: UnansweredError | None
    offerings_gap: UnansweredError | None


def survey_account(aws: Aws, spec: PlatformSpec, *, caller: str, root: Path) -> Survey:
    account, network_gap, offerings_gap = stand_in_account(spec), None, None
    subnets: list[ExistingSubnet] = []
    try:
        zones, subnets, cidr = _zones(aws), _subnets(aws, spec.network), _vpc_cidr(aws, spec.network)
        usable = {
            one.id: Subnet(one.vpc_id, one.zone, is_public(one.default_route)) for one in subnets if one.zone in zones
        }
        account = Account(spec.region, zones, subnets=usable, vpc_cidr=cidr)
    except UnansweredError as error:
        network_gap = offerings_gap = error
    else:
        try:
            account = replace(account, offerings=_offerings(aws, spec, zones))
        except UnansweredError as error:
            offerings_gap = error
    account, report = replace(account, deployer=caller), Report()
    plan = plan_platform(spec, report, root=root, account=account)
    return Survey(account, plan, report.errors, subnets, network_gap, offerings_gap)


def check_placement(survey: Survey, groups: Sequence[NodeGroupPlan]) -> Iterator[Result]:
    errors = [error for error in survey.errors if error.code != "deployer-not-admin"]
    for error in errors:
        yield Check("network" if error.path.startswith("network") else "plan", error.path).failed(error.message)
    if survey.offerings_gap:
        yield Check("zones", "instance types").unknown(survey.offerings_gap)
        return
    for group in groups:
        path = f"{group.key}."
        if any(error.path.startswith((path, "network")) for error in errors):
            continue
        check, zones = Check("zones", group.title), ", ".join(sorted(zone.name for zone in group.zones))
        absent = [
            type_
            for type_ in group.identity.instance_types
            if not any(survey.account.offers(type_, z) for z in group.zones)
        ]
        if absent:
            yield check.warning(f"{zones} cannot start {', '.join(absent)}. Choose other `fallbackTypes` or `zones`.")
        else:
            yield check.ok(f"{group.instance_type} is offered in {zones}.")


def _zones(aws: Aws) -> tuple[Zone, ...]:
    regular = [{"Name": "opt-in-status", "Values": ["opt-in-not-required"]}]
    found = aws.items("ec2", "describe_availability_zones", "AvailabilityZones", Filters=regular)
    return tuple(Zone(zone["ZoneName"], zone["ZoneId"]) for zone in found)


def _offerings(aws: Aws, spec: PlatformSpec, zones: Sequence[Zone]) -> dict[str, frozenset[str]]:
    types = {system_type(spec.cluster, spec.environment)}
    types |= {type_ for pool in spec.all_pools for type_ in (pool.instance_type, *pool.fallback_types)}
    found = aws.items(
        "ec2",
        "describe_instance_type_offerings",
        "InstanceTypeOfferings",
        LocationType="availability-zone",
        Filters=[{"Name": "instance-type", "Values": sorted(types)}],
    )
    offered = {(offering["InstanceType"], offering["Location"]) for offering in found}
    return {type_: frozenset(zone.id for zone in zones if (type_, zone.name) in offered) for type_ in types}


def _vpc_cidr(aws: Aws, network: NetworkSpec) -> str | None:
    if not network.vpc_id:
        return None
    found = aws.items("ec2", "describe_vpcs", "Vpcs", Filters=[{"Name": "vpc-id", "Values": [network.vpc_id]}])
    return found[0]["CidrBlock"] if found else None


def _subnets(aws: Aws, network: NetworkSpec) -> list[ExistingSubnet]:
    if not network.vpc_id:
        return []
    # Asked for by their IDs, one that does not exist would hide the others.
    return [
        ExistingSubnet(
            subnet["SubnetId"],
            subnet["VpcId"],
            Zone(subnet["AvailabilityZone"], subnet["AvailabilityZoneId"]),
            subnet["AvailableIpAddressCount"],
            default_route(table),
        )
        for subnet, table in subnets_with_tables(aws, network.vpc_id)
        if subnet["SubnetId"] in network.private_subnet_ids
    ]
