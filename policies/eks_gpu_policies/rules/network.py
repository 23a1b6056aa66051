"""What the internet can reach inside the VPC, and what nodes can reach without it."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from eks_gpu_policies.addresses import open_ranges
from eks_gpu_policies.node_pools import selected
from eks_gpu_policies.resources import NODE_CLASS, Resource, Stack
from eks_gpu_policies.rule import Context, rule
from eks_gpu_policies.settings import Settings
from eks_gpu_policies.values import Value

_SUBNET_KEYS = {"eks.NodeGroup": "subnetIds", "autoscaling.Group": "vpcZoneIdentifiers", "ec2.Instance": "subnetId"}
_ROUTE_TABLES = ("ec2.RouteTable", "ec2.DefaultRouteTable")


@rule(
    "nodes-in-private-subnets",
    *_SUBNET_KEYS,
    "ec2.LaunchTemplate",
    NODE_CLASS,
    reads_stack=True,
    description="Nodes run in private subnets and have no public address.",
)
def nodes_in_private_subnets(nodes: Resource, context: Context[Settings]) -> Iterator[str]:
    interfaces = [interface["associatePublicIpAddress"] for interface in nodes["networkInterfaces"]]
    for address in (nodes["associatePublicIpAddress"], nodes["spec"]["associatePublicIPAddress"], *interfaces):
        if address.is_true:
            yield f"{address.path} puts the instance on the internet. Remove it, and go out through a NAT gateway."
    for subnet in _subnets(nodes, context.stack):
        if subnet["mapPublicIpOnLaunch"].is_true or _routes_to_internet_gateway(subnet, context.stack):
            yield f"Subnet {subnet.name} is public. Use subnets whose default route is a NAT gateway."


def _subnets(nodes: Resource, stack: Stack) -> list[Resource]:
    if nodes.kind == NODE_CLASS:
        return selected(nodes, "subnetSelectorTerms", "ec2.Subnet", stack)
    return stack.sources(nodes, _SUBNET_KEYS.get(nodes.kind, ""), "ec2.Subnet")


def _routes_to_internet_gateway(subnet: Resource, stack: Stack) -> bool:
    links = stack.users(subnet, "subnetId", "ec2.RouteTableAssociation")
    tables = [table for link in links for table in stack.sources(link, "routeTableId", *_ROUTE_TABLES)]
    if not links:
        for vpc in stack.sources(subnet, "vpcId", "ec2.Vpc"):
            main = stack.users(vpc, "vpcId", "ec2.MainRouteTableAssociation")
            tables += [table for link in main for table in stack.sources(link, "routeTableId", *_ROUTE_TABLES)]
            tables += [] if main else stack.users(vpc, "defaultRouteTableId", "ec2.DefaultRouteTable")
    routes = [(table, "routes") for table in tables]
    routes += [(route, "gatewayId") for table in tables for route in stack.users(table, "routeTableId", "ec2.Route")]
    return any(
        stack.sources(holder, key, "ec2.InternetGateway")
        or any(str(item["gatewayId"].raw).startswith("igw-") for item in holder.maps)
        for holder, key in routes
    )


_NEEDED_TO_JOIN = ("ec2", "ecr.api", "ecr.dkr", "s3")


@rule(
    "isolated-nodes-have-endpoints",
    "eks.NodeGroup",
    NODE_CLASS,
    reads_stack=True,
    description="Nodes with no route out have the VPC endpoints that they need to join.",
)
def isolated_nodes_have_endpoints(nodes: Resource, context: Context[Settings]) -> Iterator[str]:
    stack = context.stack
    isolated = [subnet for subnet in _subnets(nodes, stack) if _has_no_route(subnet, stack)]
    for vpc in dict.fromkeys(vpc for subnet in isolated for vpc in stack.sources(subnet, "vpcId", "ec2.Vpc")):
        endpoints = stack.users(vpc, "vpcId", "ec2.VpcEndpoint")
        if absent := [name for name in _NEEDED_TO_JOIN if not any(_serves(one, name) for one in endpoints)]:
            yield (
                f"These nodes have no route out of {vpc.name}, and it has no endpoint for {', '.join(absent)}, so they"
                " cannot join. Add each, with privateDnsEnabled on those of the interface type, or add a NAT gateway."
            )


def _has_no_route(subnet: Resource, stack: Stack) -> bool:
    links = stack.users(subnet, "subnetId", "ec2.RouteTableAssociation")
    tables = [table for link in links for table in stack.sources(link, "routeTableId", "ec2.RouteTable")]
    return bool(tables) and not any(
        table["routes"].given or table["propagatingVgws"].given or stack.users(table, "routeTableId", "ec2.Route")
        for table in tables
    )


def _serves(endpoint: Resource, service: str) -> bool:
    is_named = endpoint["serviceName"].text.endswith(f".{service}")
    return is_named and (service == "s3" or endpoint["privateDnsEnabled"].is_true)


class IngressSettings(Settings):
    allowed_ports: tuple[Annotated[int, Field(ge=1, le=65535)], ...] = ()


@rule(
    "no-open-ingress",
    "vpc.SecurityGroupIngressRule",
    "ec2.SecurityGroupRule",
    "ec2.SecurityGroup",
    "ec2.DefaultSecurityGroup",
    settings=IngressSettings,
    description="No security group admits the whole internet.",
)
def no_open_ingress(resource: Resource, context: Context[IngressSettings]) -> Iterator[str]:
    if resource["type"].text == "egress":
        return
    for entry in [Value(resource.raw_inputs)] if resource.kind.endswith("Rule") else resource["ingress"]:
        keys = ("cidrIpv4", "cidrIpv6", "cidrBlocks", "ipv6CidrBlocks")
        if not (ranges := open_ranges(cidr for key in keys for cidr in entry[key].texts)):
            continue
        protocol = (entry["ipProtocol"].text or entry["protocol"].text).lower()
        first, last = entry["fromPort"].count, entry["toPort"].count
        if protocol not in ("tcp", "udp", "6", "17"):
            what = "Every port" if protocol in ("-1", "all", "") else f"Protocol {protocol}"
        elif first == last and first in context.settings.allowed_ports:
            continue
        else:
            what = f"Port {first}" if first == last else f"Every port from {first} to {last}"
        yield f"{what} is open to {', '.join(ranges)}. Admit your own ranges or another security group instead."


RULES = (nodes_in_private_subnets, isolated_nodes_have_endpoints, no_open_ingress)
