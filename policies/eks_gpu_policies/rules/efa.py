"""What EFA traffic needs. Without it nodes start as usual, and NCCL hangs or falls back to TCP."""

from collections.abc import Iterator

from eks_gpu_policies.node_groups import GROUP_KINDS, NodeGroup
from eks_gpu_policies.node_pools import NodePool, selected
from eks_gpu_policies.resources import NODE_CLASS, NODE_POOL, Resource, Stack
from eks_gpu_policies.rule import Context, rule
from eks_gpu_policies.settings import Settings

_ALL_PROTOCOLS = ("-1", "all")
_ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.k8s.aws/zone-id")


def _has_efa(template: Resource) -> bool:
    return any(item["interfaceType"].text in ("efa", "efa-only") for item in template.settings["networkInterfaces"])


@rule("efa-single-zone", *GROUP_KINDS, reads_stack=True, description="An EFA node group stays in one zone.")
def efa_single_zone(resource: Resource, context: Context[Settings]) -> Iterator[str]:
    if resource.kind == NODE_POOL:
        yield from _pool_in_one_zone(NodePool(resource, context.stack))
        return
    if not any(map(_has_efa, NodeGroup(resource, context.stack).templates)):
        return
    subnets = context.stack.sources(resource, "subnetIds", "ec2.Subnet")
    listed = len(list(resource["subnetIds"])) or len(subnets)  # the whole list can be unknown
    if _may_span_zones(subnets, listed):
        yield f"EFA traffic cannot leave its zone, and {listed} subnets may span several. Give the group one subnet."


def _pool_in_one_zone(pool: NodePool) -> Iterator[str]:
    if any(len(pool.only(label)) == 1 for label in _ZONE_LABELS):
        return
    for node_class in filter(_has_efa, pool.node_classes):
        subnets = selected(node_class, "subnetSelectorTerms", "ec2.Subnet", pool.stack)
        terms = list(node_class["spec"]["subnetSelectorTerms"])
        takes_any_number = not subnets and any(term["tags"].given and term["tags"].known for term in terms)
        if takes_any_number or _may_span_zones(subnets, max(len(terms), len(subnets))):
            yield (
                "EFA traffic cannot leave its zone, and its EC2NodeClass's subnets may span several. Require one"
                f" {_ZONE_LABELS[0]}, or give the class one subnet."
            )


def _may_span_zones(subnets: list[Resource], listed: int) -> bool:
    zones = {subnet["availabilityZoneId"].text or subnet["availabilityZone"].text or subnet.urn for subnet in subnets}
    # A subnet from outside the stack is in a zone that nothing here can tell.
    return listed > 1 and (len(zones) > 1 or len(subnets) < listed)


@rule(
    "efa-self-rules",
    "ec2.LaunchTemplate",
    NODE_CLASS,
    reads_stack=True,
    description="EFA interfaces have a security group that allows all traffic from and to itself.",
)
def efa_self_rules(template: Resource, context: Context[Settings]) -> Iterator[str]:
    if not _has_efa(template):
        return
    stack = context.stack
    groups = [
        g
        for key in ("networkInterfaces", "vpcSecurityGroupIds")
        for g in stack.sources(template, key, "ec2.SecurityGroup")
    ]
    if template.kind == NODE_CLASS:
        groups = selected(template, "securityGroupSelectorTerms", "ec2.SecurityGroup", stack)
    gaps = {
        group.name: [way for way in ("ingress", "egress") if not _has_self_rule(group, way, stack)] for group in groups
    }
    # With none of the stack's own, the groups are EKS's, which has both rules, or someone else's.
    if gaps and all(gaps.values()):
        name, missing = min(gaps.items(), key=lambda gap: len(gap[1]))
        yield (
            f"Security group {name} has no {' or '.join(missing)} rule for itself, and a rule for 0.0.0.0/0 does not"
            " match EFA traffic. Allow all protocols (-1) with the group itself as the peer, in both directions."
        )


def _has_self_rule(group: Resource, way: str, stack: Stack) -> bool:
    def names_group(resource: Resource, key: str) -> bool:
        return group in stack.sources(resource, key, "ec2.SecurityGroup")

    current = stack.users(group, "securityGroupId", f"vpc.SecurityGroup{way.title()}Rule")
    older = [
        item for item in stack.users(group, "securityGroupId", "ec2.SecurityGroupRule") if item["type"].text == way
    ]
    protocols = [
        *(item["ipProtocol"] for item in current if names_group(item, "referencedSecurityGroupId")),
        *(item["protocol"] for item in older if item["self"].is_true or names_group(item, "sourceSecurityGroupId")),
        *(item["protocol"] for item in group[way] if item["self"].is_true),
    ]
    return any(protocol.text.lower() in _ALL_PROTOCOLS for protocol in protocols)


RULES = (efa_single_zone, efa_self_rules)
