"""Whether the pools' security groups suit the cluster's own nodes and its load balancer controller."""

from collections.abc import Iterator

from eks_gpu.core.names import CLUSTER_TAG
from eks_gpu.core.versions import LOAD_BALANCER_CONTROLLER
from eks_gpu.live.results import Check, Result
from eks_gpu.live.session import Aws, tags_of
from eks_gpu.plan.account import FoundCluster
from eks_gpu.plan.platform import PlatformPlan


def check_security_groups(aws: Aws, found: FoundCluster, plan: PlatformPlan, owner: str) -> Iterator[Result]:
    balanced = {service.pool for service in plan.spec.triton.values() if service.has_load_balancer}
    yield from _their_nodes(aws, found, plan, owner, balanced)
    for name in sorted(balanced):
        yield from _tagged_twice(aws, found, plan, name)


def _tagged_twice(aws: Aws, found: FoundCluster, plan: PlatformPlan, pool: str) -> Iterator[Result]:
    """The controller opens the one group of a node that has the cluster's tag, and gives up if it finds two."""
    tag = f"kubernetes.io/cluster/{plan.cluster.name}"
    if not (ids := sorted({*plan.pools[pool].spec.security_group_ids} - {found.security_group_id})):
        return
    wanted = [{"Name": "group-id", "Values": ids}]
    groups = aws.items("ec2", "describe_security_groups", "SecurityGroups", Filters=wanted)
    if tagged := [group["GroupId"] for group in groups if tag in tags_of(group)]:
        check, ours = Check("security-groups", f"pool {pool}"), plan.addons.get(LOAD_BALANCER_CONTROLLER.name)
        is_certain = ours and not ours.overrides.get("serviceTargetENISGTags")
        yield (check.failed if is_certain else check.warning)(
            f"{', '.join(tagged)} has the tag {tag}, as the cluster's own group does. With two, the load balancer"
            " controller opens neither to a balancer, unless its `serviceTargetENISGTags` picks one. Remove it from"
            f" `securityGroupIds`, and have its owner admit {found.security_group_id} to it."
        )


def _their_nodes(aws: Aws, found: FoundCluster, plan: PlatformPlan, owner: str, balanced: set[str]) -> Iterator[Result]:
    """Ours get the cluster's security group. Many installers give their nodes another, which admits only itself."""
    filters = {"tag-key": f"kubernetes.io/cluster/{plan.cluster.name}", "instance-state-name": "running"}
    wanted = [{"Name": name, "Values": [value]} for name, value in filters.items()]
    theirs = [
        {group["GroupId"] for group in instance["SecurityGroups"]}
        for launch in aws.items("ec2", "describe_instances", "Reservations", Filters=wanted)
        for instance in launch["Instances"]
        if tags_of(instance).get(CLUSTER_TAG) != owner
    ]
    for name, pool in plan.all_pools.items():
        ours = {found.security_group_id, *pool.spec.security_group_ids}
        if apart := sorted({id_ for groups in theirs if not groups & ours for id_ in groups}):
            fix = (
                f"Have the owner admit {found.security_group_id} to their groups, and those to it"
                if name in balanced  # a second group with the cluster's tag would stop its load balancer
                else "Add the nodes' group to the pool's `securityGroupIds`"
            )
            yield Check("security-groups", f"pool {name}").warning(
                "Its nodes would share no security group with some of the cluster's, so DNS, Prometheus and callers"
                f" there may not connect. {fix}: {', '.join(apart)}."
            )
