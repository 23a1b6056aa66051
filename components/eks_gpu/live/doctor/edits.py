"""Edits to a deployed stack that need a step first."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from eks_gpu.core import names
from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.doctor.groups import replacing_changes, running_identity
from eks_gpu.live.doctor.key_edits import check_cluster_key, check_disk_keys, check_retention
from eks_gpu.live.results import Check, Result
from eks_gpu.live.session import Answer, Aws, tags_of
from eks_gpu.plan.account import Zone
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.pools.karpenter import KarpenterPool
from eks_gpu.stackfile.engine_config import StackConfig


def check_edits(
    aws: Aws,
    plan: PlatformPlan,
    groups: Sequence[NodeGroupPlan],
    live: Deployed | None,
    *,
    cluster: str,
    stack: str,
    config: StackConfig,
) -> Iterator[Result]:
    check = Check("cluster", cluster)
    if live is None:
        yield check.ok("It does not exist yet, so `pulumi up` will create it.")
        return
    if not plan.spec.cluster.existing and tags_of(live.cluster).get(names.CLUSTER_TAG) != cluster:
        yield check.failed("A cluster that eks-gpu did not create has this name. Set another `cluster.name`.")
        return
    yield _version(check, live.cluster, plan.cluster.version)
    if plan.spec.cluster.existing:
        yield from Check("edit", "kmsKey").attempt(check_disk_keys(aws, groups, live, plan.spec.kms_key))
    else:
        yield from Check("edit", "network").attempt(_fixed_settings(aws, plan, live.cluster))
        yield from check_cluster_key(aws, live, plan.spec.kms_key)
        yield from Check("edit", "logs").attempt(check_retention(aws, cluster, plan.cluster.log_retention_days))
    for group in groups:
        check = Check("edit", group.title)
        if running := live.groups.get(group.pool):
            yield from check.attempt(
                _group(aws, check, group, running, version=plan.cluster.version, stack=stack, config=config)
            )
        elif _is_held_back(group, plan.cluster.version):
            yield check.failed("EKS creates node groups at the cluster's version only. Remove the pool's `version`.")
    for name in live.groups:
        if name and name not in plan.all_pools and (size := live.group_size(name)):
            yield Check("edit", f"pool {name}").warning(
                f"It is not in the stack file, so its {counted_nodes(size)} will go."
            )


def check_dropped_zones(
    aws: Aws,
    check: Check,
    groups: Sequence[NodeGroupPlan],
    live: Deployed,
    *,
    kept: Sequence[Zone],
    node_pools: Sequence[KarpenterPool] = (),
) -> Iterator[Result]:
    """The cluster and its groups keep their subnets, so Pulumi would delete the routes and then fail on the subnet."""
    users = {"the control plane": live.cluster["resourcesVpcConfig"].get("subnetIds", [])}
    for group in groups:
        if (running := live.groups.get(group.pool)) and not replacing_changes(aws, group, running):
            users[group.title] = running["subnets"]
    for nodes in node_pools:
        users[f"pool {nodes.pool.name}"] = [one["SubnetId"] for one in live.instances_of(nodes.name)]
    ids = sorted({id_ for subnets in users.values() for id_ in subnets})
    for subnet in aws.items("ec2", "describe_subnets", "Subnets", SubnetIds=ids) if ids else ():
        if subnet["AvailabilityZoneId"] not in {zone.id for zone in kept}:
            who = " and ".join(title for title, subnets in users.items() if subnet["SubnetId"] in subnets)
            yield check.failed(
                f"The network no longer has {subnet['AvailabilityZone']}, which is in use by {who}. `pulumi up` would"
                " delete its routes under running nodes. List it in `network.zones`."
            )


def _fixed_settings(aws: Aws, plan: PlatformPlan, cluster: Answer) -> Iterator[Result]:
    """Those that a cluster keeps for life."""
    vpc, services = cluster["resourcesVpcConfig"].get("vpcId"), cluster.get("kubernetesNetworkConfig") or {}
    settings = {
        "cluster.serviceCidr": (services.get("serviceIpv4Cidr"), plan.cluster.service_cidr),
        "network.vpcId": (vpc, plan.spec.network.vpc_id),
    }
    if vpc and not plan.spec.network.vpc_id:
        for found in aws.items("ec2", "describe_vpcs", "Vpcs", VpcIds=[vpc]):
            settings["network.cidr"] = (found["CidrBlock"], plan.network.cidr)
    for key, (running, wanted) in settings.items():
        if running and wanted and running != wanted:
            yield Check("edit", key).failed(
                f"The cluster has {running} for good, so {wanted} would replace it, with its nodes, its volumes and all"
                " that runs on it. Undo the edit, and deploy it as another stack."
            )


def _version(check: Check, cluster: Answer, wanted: str) -> Result:
    running = cluster["version"]
    minor = int(running.split(".")[1])
    step = int(wanted.split(".")[1]) - minor
    if step < 0:
        return check.failed(
            f'It runs Kubernetes {running}, which is newer than {wanted}. Set `cluster.version: "{running}"`.'
        )
    if step > 1:
        return check.failed(
            f"It runs Kubernetes {running}, and EKS upgrades one minor version at a time. Set"
            f' `cluster.version: "1.{minor + 1}"`, run `pulumi up`, and repeat up to {wanted}.'
        )
    if cluster["status"] != "ACTIVE":
        return check.warning(f"It is {cluster['status']}. EKS takes no other change until it is ACTIVE.")
    return check.ok(f"It runs Kubernetes {running}" + (f", and will be upgraded to {wanted}." if step else "."))


def _group(
    aws: Aws, check: Check, group: NodeGroupPlan, running: Answer, *, version: str, stack: str, config: StackConfig
) -> Iterator[Result]:
    for issue in running.get("health", {}).get("issues", []):
        yield check.warning(f"EKS reports {issue['code']}: {issue['message']}")
    if running["status"] == "CREATE_FAILED":
        name = f"{stack}-{group.pool}.*" if group.pool else f"{stack}-system"
        yield check.failed(
            "EKS could not create its node group, and a refresh makes Pulumi take that for done. Remove the cause,"
            " then replace the group:",
            shlex.join(["pulumi", "up", "--stack", stack, "--replace", f"**:NodeGroup::{name}"]),
        )
        return
    changes = replacing_changes(aws, group, running)
    resize = _resize(aws, check, group, running)
    if not changes:
        yield replace(resize, details={"replaced": False})
        return
    # Only a successor of the same name inherits anything, or waits for the old group to go.
    keeps_name = not group.pool or running_identity(aws, group, running).name == group.identity.name
    if resize.commands and keeps_name:
        yield check.warning(
            "An old Pulumi CLI, such as 3.125, would start the successor at the present size, which is outside the"
            " new range. Use a current one, which starts it at the minimum."
        )
    size = running["scalingConfig"]["desiredSize"]
    result = _replacement(
        check, group, changes, size=size, keeps_name=keeps_name, version=version, stack=stack, config=config
    )
    yield replace(result, details={"replaced": True})


def _replacement(
    check: Check,
    group: NodeGroupPlan,
    changes: list[str],
    *,
    size: int,
    keeps_name: bool,
    version: str,
    stack: str,
    config: StackConfig,
) -> Result:
    cause = f"The new {' and '.join(changes)} will replace its node group"
    needed = min(size, group.max_nodes)
    if _is_held_back(group, version):
        return check.failed(
            f"{cause}, and EKS creates groups at the cluster's version only. Remove the pool's `version`."
        )
    if group.old_goes_first and keeps_name and size:
        return check.warning(f"{cause}. On a reservation the old group goes first, so the pool's pods will stop.")
    if group.min_nodes < needed:
        key = f"{group.key}.nodes"
        top, _, rest = key.partition(".")
        written = f"{config.full(top) or top}.{rest}"  # under another prefix, it would be a second key
        bounds = {"min": needed, "max": group.max_nodes}  # both, since the file may have neither
        return (check.warning if group.min_nodes else check.failed)(
            f"{cause}. It has {counted_nodes(size)} and its successor may start with {group.min_nodes}, so pods would"
            f" wait for the autoscaler. Set `{key}.min` to {needed} for this `pulumi up`, and lower it afterwards:",
            *(
                shlex.join(["pulumi", "config", "set", "--stack", stack, "--path", f"{written}.{bound}", str(count)])
                for bound, count in bounds.items()
            ),
        )
    return check.ok(f"{cause}, and the successor starts with at least {counted_nodes(group.min_nodes)}.")


def _resize(aws: Aws, check: Check, group: NodeGroupPlan, running: Answer) -> Result:
    size, low, high = running["scalingConfig"]["desiredSize"], group.min_nodes, group.max_nodes
    # Pulumi sends a size of its own only where the autoscaler has no say.
    if low <= size <= high or not group.is_autoscaled:
        return check.ok(f"Its node group stays. It is set to {counted_nodes(size)}, and may have {low} to {high}.")
    place = ["--cluster-name", running["clusterName"], "--nodegroup-name", running["nodegroupName"]]
    scaling = f"minSize={low},maxSize={high},desiredSize={low if size < low else high}"
    command = aws.command("eks", "update-nodegroup-config", *place, "--scaling-config", scaling)
    if size < low:
        return check.failed(
            f"EKS refuses a minimum of {low} while the group has {counted_nodes(size)}. Grow it first:", command
        )
    return check.failed(
        f"EKS refuses a maximum of {high} while the group has {counted_nodes(size)}. Shrink it first, which ignores"
        " disruption budgets:",
        command,
    )


def _is_held_back(group: NodeGroupPlan, version: str) -> bool:
    return group.version not in (None, version)


def counted_nodes(count: int) -> str:
    return f"{count} node{'' if count == 1 else 's'}"
