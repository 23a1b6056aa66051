"""Whether an existing VPC has the endpoints that the stack needs, or AWS offers those that the stack would make."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, collapse_addresses

from eks_gpu.core.findings import Report
from eks_gpu.live.doctor.account import Survey
from eks_gpu.live.doctor.subnets import subnets_with_tables
from eks_gpu.live.results import Check, Result
from eks_gpu.live.session import Answer, Aws
from eks_gpu.plan.account import pool_zones
from eks_gpu.plan.network import NetworkPlan, endpoint_service, plan_network
from eks_gpu.plan.platform import PlatformPlan

_CHECK = "endpoints"
_HTTPS = 443
_TO_OTHER_VPCS = ("TransitGatewayId", "VpcPeeringConnectionId", "CoreNetworkArn")


@dataclass(frozen=True)
class _Vpc:
    id: str
    ranges: Mapping[str, IPv4Network]  # of the stack's subnets, by subnet
    tables: Mapping[str, Answer]  # the route tables of those, by their own ID
    endpoints: Sequence[Answer]

    @property
    def reaches_other_vpcs(self) -> bool:
        routes = (route for table in self.tables.values() for route in table["Routes"])
        return any(route.get(key) for route in routes for key in _TO_OTHER_VPCS if route.get("State") != "blackhole")

    def serving(self, service: str, kind: str) -> list[Answer]:
        return [one for one in self.endpoints if (one["ServiceName"], one["VpcEndpointType"]) == (service, kind)]


def check_endpoints(aws: Aws, plan: PlatformPlan, survey: Survey) -> Iterator[Result]:
    if not plan.network.endpoints:
        return
    check = Check(_CHECK, aws.region)
    if survey.network_gap:
        yield check.unknown(survey.network_gap)
    elif survey.subnets:
        yield from check.attempt(_of_an_existing_vpc(aws, plan.network, survey))
    elif plan.network.new_subnets:
        spec, account = plan.spec, survey.account
        real = plan_network(
            spec.network, Report(), environment=spec.environment, account=account, pool_zones=pool_zones(spec)
        )
        yield from check.attempt(_offered(aws, check, list(plan.network.endpoints), real)) if real else ()


def _offered(aws: Aws, check: Check, services: Sequence[str], network: NetworkPlan) -> Iterator[Result]:
    """`network` has the account's own zones."""
    found = aws.items("ec2", "describe_vpc_endpoint_services", "ServiceDetails")
    offered = {one["ServiceName"]: one["AvailabilityZones"] for one in found}
    problems = []
    for service in services:
        name, at_service = endpoint_service(aws.region, service), Check(_CHECK, service)
        if name not in offered:
            fix = "Correct `network.endpoints`, or do without the part that calls it."
            problems.append(at_service.failed(f"{aws.region} has no endpoint service {name}. {fix}"))
        elif absent := [zone.name for zone in network.endpoint_zones if zone.name not in offered[name]]:
            fix = f"List zones among {', '.join(sorted(offered[name]))} in `network.zones`."
            problems.append(at_service.failed(f"AWS does not offer this endpoint in {', '.join(absent)}. {fix}"))
    yield from problems or [check.ok(f"AWS offers all {len(services)} endpoints in the stack's zones.")]


def _of_an_existing_vpc(aws: Aws, network: NetworkPlan, survey: Survey) -> Iterator[Result]:
    vpc = _look_up(aws, survey.subnets[0].vpc_id, [subnet.id for subnet in survey.subnets])
    if not network.has_internet:
        yield _s3(aws, vpc)
    for service, callers in network.endpoints.items():
        yield _interface(aws, vpc, service, callers)


def _look_up(aws: Aws, vpc: str, subnets: Sequence[str]) -> _Vpc:
    in_vpc = [{"Name": "vpc-id", "Values": [vpc]}]
    found = [(one, table) for one, table in subnets_with_tables(aws, vpc) if one["SubnetId"] in subnets]
    endpoints = aws.items("ec2", "describe_vpc_endpoints", "VpcEndpoints", Filters=in_vpc)
    return _Vpc(
        vpc,
        {one["SubnetId"]: IPv4Network(one["CidrBlock"]) for one, _ in found},
        {table["RouteTableId"]: table for _, table in found if table},
        [one for one in endpoints if one["State"].lower() == "available"],
    )


def _s3(aws: Aws, vpc: _Vpc) -> Result:
    check, service = Check(_CHECK, "s3"), endpoint_service(aws.region, "s3")
    gateways = vpc.serving(service, "Gateway")
    bare = sorted(vpc.tables.keys() - {table for one in gateways for table in one["RouteTableIds"]})
    if not bare:
        return check.ok("Every subnet routes to the S3 gateway endpoint.")
    for endpoint in vpc.serving(service, "Interface"):
        only_from_outside = endpoint.get("DnsOptions", {}).get("PrivateDnsOnlyForInboundResolverEndpoint")
        if endpoint.get("PrivateDnsEnabled") and not only_from_outside:
            return _admits(aws, check, vpc, endpoint)
    if gateways:
        words = ["modify-vpc-endpoint", "--vpc-endpoint-id", gateways[0]["VpcEndpointId"], "--add-route-table-ids"]
    else:
        words = ["create-vpc-endpoint", "--vpc-id", vpc.id, "--service-name", service, "--route-table-ids"]
    cause = f"S3 holds the models and ECR's image layers, and {', '.join(bare)} has no route to it."
    return _missing(check, vpc, cause, aws.command("ec2", *words, *bare))


def _interface(aws: Aws, vpc: _Vpc, service: str, callers: Sequence[str]) -> Result:
    check, name = Check(_CHECK, service), endpoint_service(aws.region, service)
    endpoints, needed = vpc.serving(name, "Interface"), f"It is needed by {' and '.join(callers)}."
    if named := next((one for one in endpoints if one.get("PrivateDnsEnabled")), None):
        return _admits(aws, check, vpc, named)
    if endpoints:
        id_ = endpoints[0]["VpcEndpointId"]
        return check.warning(
            f"{id_} has no private DNS name, so it serves only if a hosted zone of yours points to it. {needed}"
            " Otherwise turn the name on:",
            aws.command("ec2", "modify-vpc-endpoint", "--vpc-endpoint-id", id_, "--private-dns-enabled"),
        )
    command = aws.command(
        *("ec2", "create-vpc-endpoint", "--vpc-id", vpc.id, "--vpc-endpoint-type", "Interface", "--service-name", name),
        *("--private-dns-enabled", "--subnet-ids", *vpc.ranges, "--security-group-ids", "GROUP-THAT-ADMITS-443"),
    )
    return _missing(check, vpc, f"{vpc.id} has no endpoint for {name}. {needed}", command)


def _missing(check: Check, vpc: _Vpc, cause: str, command: str) -> Result:
    if vpc.reaches_other_vpcs:
        return check.warning(f"{cause} The subnets route to other networks. Unless one of those serves it:", command)
    return check.failed(f"{cause} Add it:", command)


def _admits(aws: Aws, check: Check, vpc: _Vpc, endpoint: Answer) -> Result:
    id_, groups = endpoint["VpcEndpointId"], [group["GroupId"] for group in endpoint.get("Groups", [])]
    found = aws.items("ec2", "describe_security_groups", "SecurityGroups", GroupIds=groups) if groups else []
    rules = [rule for group in found for rule in group["IpPermissions"] if _is_for_https(rule)]
    admitted = list(collapse_addresses(IPv4Network(one["CidrIp"]) for rule in rules for one in rule["IpRanges"]))
    shut_out = [str(own) for own in vpc.ranges.values() if not any(own.subnet_of(one) for one in admitted)]
    if not shut_out:
        return check.ok(f"{id_} has a private DNS name, and admits the subnets.")
    opening = ["authorize-security-group-ingress", "--protocol", "tcp", "--port", _HTTPS]
    commands = [
        aws.command("ec2", *opening, "--group-id", group, "--cidr", cidr) for group in groups[:1] for cidr in shut_out
    ]
    cause = f"No security group of {id_} admits port {_HTTPS} from {', '.join(shut_out)}"
    if any(rule.get("UserIdGroupPairs") or rule.get("PrefixListIds") for rule in rules):
        return check.warning(f"{cause} by range. Unless a group or a list that it admits holds the nodes:", *commands)
    return check.failed(f"{cause}. Open it:", *commands)


def _is_for_https(rule: Answer) -> bool:
    protocol = rule["IpProtocol"]
    return bool(protocol == "-1" or (protocol in ("tcp", "6") and rule["FromPort"] <= _HTTPS <= rule["ToPort"]))
