"""What node groups need of the account that Pulumi cannot give them."""

from collections.abc import Iterator, Sequence

from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.doctor.groups import managed
from eks_gpu.live.results import Check, Result
from eks_gpu.live.session import Answer, Aws, unless_absent
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan

_SERVICE_ROLE = "AWSServiceRoleForAmazonEKSNodegroup"
_REBALANCING = "AZRebalance"


def check_node_groups(
    aws: Aws, plan: PlatformPlan, groups: Sequence[NodeGroupPlan], live: Deployed | None
) -> Iterator[Result]:
    running = live.groups if live else {}
    if not running and managed(groups):
        check = Check("service-role", _SERVICE_ROLE)
        yield from check.attempt(_service_role(aws, check))
    vpc = plan.spec.network.vpc_id or (live.cluster["resourcesVpcConfig"].get("vpcId") if live else None)
    for group in groups:
        if ids := sorted(group.template.security_group_ids):
            check = Check("security-groups", group.title)
            yield from check.attempt(_security_groups(aws, check, ids, vpc))
    for group in managed(groups):
        # System nodes and CPU pools of one size do need evening out: each volume can attach in one zone only.
        if group.pool and group.max_nodes > 1 and (group.has_gpus or group.is_autoscaled):
            check = Check("rebalancing", group.title)
            yield from check.attempt(_rebalancing(aws, check, group, running.get(group.pool)))
        if live and group.pool in running:
            yield from _version(group, running[group.pool]["version"], live.cluster["version"], plan.cluster.version)


def _service_role(aws: Aws, check: Check) -> Iterator[Result]:
    """One role serves the whole account, so no stack can own it."""
    if unless_absent("NoSuchEntity", aws, "iam", "get_role", RoleName=_SERVICE_ROLE):
        yield check.ok("The account has it.")
    else:
        yield check.warning(
            "EKS makes this role with an account's first node group, which can fail while the role spreads through"
            " IAM. Create it first:",
            aws.command("iam", "create-service-linked-role", "--aws-service-name", "eks-nodegroup.amazonaws.com"),
        )


def _security_groups(aws: Aws, check: Check, ids: list[str], vpc: str | None) -> Iterator[Result]:
    if vpc is None:
        yield check.failed(
            "The stack's VPC does not exist yet, so no security group is in it. Remove `securityGroupIds` until it"
            " does, or name the groups' VPC in `network.vpcId`."
        )
        return
    in_vpc = [{"Name": "vpc-id", "Values": [vpc]}, {"Name": "group-id", "Values": ids}]
    found = {one["GroupId"] for one in aws.items("ec2", "describe_security_groups", "SecurityGroups", Filters=in_vpc)}
    if foreign := [id_ for id_ in ids if id_ not in found]:
        # EC2 also takes a group that has been associated with the VPC.
        links = aws.items(
            "ec2", "describe_security_group_vpc_associations", "SecurityGroupVpcAssociations", Filters=in_vpc
        )
        foreign = [id_ for id_ in foreign if id_ not in {link["GroupId"] for link in links}]
    if foreign:
        yield check.failed(f"{vpc} has no {' or '.join(foreign)}, so no node could start. Correct `securityGroupIds`.")
    else:
        yield check.ok(f"They are in {vpc}.")


def _rebalancing(aws: Aws, check: Check, group: NodeGroupPlan, running: Answer | None) -> Iterator[Result]:
    """EKS has no setting for it, and the Auto Scaling group is not Pulumi's.

    EKS relies on it to keep an update's new nodes in the old ones' zones. Without it they may start in the others.
    """
    if len(running["subnets"] if running else group.zones) < 2:
        return
    names = [one["name"] for one in (running or {}).get("resources", {}).get("autoScalingGroups", ())]
    if not names:
        yield check.skipped("It spans zones, and has no Auto Scaling group yet. Run doctor again after `pulumi up`.")
        return
    for one in aws.items(
        "autoscaling", "describe_auto_scaling_groups", "AutoScalingGroups", AutoScalingGroupNames=names
    ):
        if any(process["ProcessName"] == _REBALANCING for process in one.get("SuspendedProcesses", ())):
            yield check.ok("Its Auto Scaling group does not move nodes between zones.")
        else:
            name = ["--auto-scaling-group-name", one["AutoScalingGroupName"]]
            yield check.warning(
                "When its zones are uneven, its Auto Scaling group ends busy nodes, whatever their disruption budgets."
                " Give the pool one zone, or suspend that:",
                aws.command("autoscaling", "suspend-processes", *name, "--scaling-processes", _REBALANCING),
            )


def _version(group: NodeGroupPlan, running: str, cluster: str, wanted: str) -> Iterator[Result]:
    check = Check("version", group.title)
    if group.version and group.version < running:
        yield check.failed(f'It runs Kubernetes {running}, and EKS cannot take it back. Set `version: "{running}"`.')
    elif running < cluster < wanted:
        unpin = " remove the pool's `version` and `amiRelease`," if group.pool else ""
        unpin = f" give the pool an `amiId` for {cluster}," if group.identity.own_image else unpin
        # Only a warning: EKS's user guide allows three minor versions between them.
        yield check.warning(
            f"It runs Kubernetes {running}, and by its API reference EKS upgrades no cluster while a node group is"
            f' behind. Set `cluster.version: "{cluster}"`,{unpin} run `pulumi up`, and then go on to {wanted}.'
        )
