"""A VPC's subnets, and where each one's traffic goes."""

from eks_gpu.live.session import Answer, Aws


def subnets_with_tables(aws: Aws, vpc: str) -> list[tuple[Answer, Answer]]:
    """Each subnet with its own route table, or else the VPC's main one."""
    in_vpc = [{"Name": "vpc-id", "Values": [vpc]}]
    subnets = aws.items("ec2", "describe_subnets", "Subnets", Filters=in_vpc)
    tables = {
        "main" if link.get("Main") else link.get("SubnetId"): table
        for table in aws.items("ec2", "describe_route_tables", "RouteTables", Filters=in_vpc)
        for link in table["Associations"]
    }
    return [(subnet, tables.get(subnet["SubnetId"], tables.get("main", {}))) for subnet in subnets]


def default_route(table: Answer) -> Answer | None:
    return next((route for route in table.get("Routes", ()) if route.get("DestinationCidrBlock") == "0.0.0.0/0"), None)


def is_public(route: Answer | None) -> bool:
    """Of a subnet with this default route."""
    return str((route or {}).get("GatewayId", "")).startswith("igw-")
