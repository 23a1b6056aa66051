"""The plan's node groups, placed in the account's real zones, and the identity of those that run."""

import base64
import re
from collections.abc import Sequence
from dataclasses import replace

from eks_gpu.core import names
from eks_gpu.core.findings import Report
from eks_gpu.hardware.ebs import INCLUDED_THROUGHPUT
from eks_gpu.live.session import Answer, Aws
from eks_gpu.plan.account import Account, Zone, pool_zones
from eks_gpu.plan.cluster.control_plane import system_zones
from eks_gpu.plan.network import plan_network
from eks_gpu.plan.node_groups import Identity, NodeGroupPlan, TemplateData
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.pools.karpenter import KarpenterPool
from eks_gpu.plan.pools.managed_group import pool_nodes
from eks_gpu.plan.zones import plan_pool_zones

_PARTITIONING_LABEL = {"mig": names.MIG_CONFIG_LABEL, "mps": names.DEVICE_PLUGIN_CONFIG_LABEL}


def planned_zones(plan: PlatformPlan, account: Account) -> tuple[Zone, ...]:
    spec = plan.spec
    network = plan_network(
        spec.network, Report(), environment=spec.environment, account=account, pool_zones=pool_zones(spec)
    )
    return network.zones if network else account.zones


def planned_groups(plan: PlatformPlan, account: Account) -> list[NodeGroupPlan]:
    """Places each by itself, since the account may refuse one pool and the others still need checking."""
    system, unread, available = plan.cluster.system, Report(), planned_zones(plan, account)
    pools = [
        group.placed_in(tuple(plan_pool_zones(pool.spec, unread, available=available, account=account)))
        for pool in plan.all_pools.values()
        if (group := pool_nodes(pool))
    ]
    if system is None:
        return pools
    zones = system_zones(system.instance_type, system.min_nodes, unread, available=available, account=account)
    return [system.placed_in(zones), *pools]


def managed(groups: Sequence[NodeGroupPlan]) -> list[NodeGroupPlan]:
    """Those that EKS will have as node groups. The others only count Karpenter's nodes."""
    return [group for group in groups if not group.identity.karpenter]


def karpenter_pools(plan: PlatformPlan, groups: Sequence[NodeGroupPlan]) -> list[KarpenterPool]:
    """In the account's own zones, on which a NodePool's name can depend."""
    placed = (replace(plan.all_pools[group.pool], zones=group.zones) for group in groups if group.pool)
    return [KarpenterPool(pool) for pool in placed if pool.spec.uses_karpenter]


def replacing_changes(aws: Aws, group: NodeGroupPlan, running: Answer) -> list[str]:
    """What would make `pulumi up` replace a running group. Empty if it stays."""
    subnets = (
        aws.items("ec2", "describe_subnets", "Subnets", SubnetIds=running["subnets"]) if group.identity.zones else ()
    )
    zones = tuple(Zone(subnet["AvailabilityZone"], subnet["AvailabilityZoneId"]) for subnet in subnets)
    generation = (running.get("labels") or {}).get(names.GENERATION_LABEL)
    return group.identity.changes_from(running_identity(aws, group, running), zones=zones, generation=generation)


def running_identity(aws: Aws, group: NodeGroupPlan, running: Answer) -> Identity:
    labels, data = running.get("labels") or {}, launch_template_of(aws, running)
    reservation = data.get("CapacityReservationSpecification", {}).get("CapacityReservationTarget", {})
    return Identity(
        types=tuple(running.get("instanceTypes") or [data.get("InstanceType", "")]),  # a Capacity Block's is there
        capacity_type=running.get("capacityType", "ON_DEMAND"),
        reservation=reservation.get("CapacityReservationId"),
        partitioning=labels.get(_PARTITIONING_LABEL.get(labels.get(names.SHARING_KEY, ""), names.SHARING_KEY)),
        efa=names.FABRIC_LABEL in labels,
        own_image="ImageId" in data,
        fast_disk=any(_extra_throughput(one.get("Ebs", {})) for one in data.get("BlockDeviceMappings", ())),
        template=_editable(aws, group, running, data) if group.identity.template and data else None,
    )


def _extra_throughput(disk: Answer) -> int | None:
    return int(disk["Throughput"]) if disk.get("Throughput", 0) > INCLUDED_THROUGHPUT else None


def launch_template_of(aws: Aws, running: Answer) -> Answer:
    if not (template := running.get("launchTemplate")):
        return {}
    which = {"LaunchTemplateId": template["id"], "Versions": [template["version"]]}
    (version,) = aws.items("ec2", "describe_launch_template_versions", "LaunchTemplateVersions", **which)
    return dict(version["LaunchTemplateData"])


def _editable(aws: Aws, group: NodeGroupPlan, running: Answer, data: Answer) -> TemplateData:
    vpc = aws.call("eks", "describe_cluster", name=running["clusterName"])["cluster"]["resourcesVpcConfig"]
    attached = {*data.get("SecurityGroupIds", ()), *(data.get("NetworkInterfaces") or [{}])[0].get("Groups", ())}
    others = attached - {vpc.get("clusterSecurityGroupId")}
    # An EFA pool has one group more than its user named, and only an unreserved one has a placement group of ours.
    planned = group.template.security_group_ids
    is_as_planned = planned <= others and len(others) == len(planned) + group.identity.efa
    placement = data.get("Placement", {}).get("GroupName")
    # Ours has its zone in its name where `zones` is written, so writing or removing that makes another.
    stays_ours = not group.identity.reservation and bool(re.search(r"-az\d", placement or "")) == bool(
        group.identity.zones
    )
    disk = data["BlockDeviceMappings"][0]["Ebs"]
    return TemplateData(
        disk_gib=disk["VolumeSize"],
        throughput=_extra_throughput(disk),
        user_data=base64.b64decode(data.get("UserData", "")).decode() or None,
        security_group_ids=planned if is_as_planned else frozenset(attached),
        placement_group=None if stays_ours else placement,
    )
