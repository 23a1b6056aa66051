"""A managed node group's resources, for system and GPU nodes alike."""

import base64
from collections.abc import Mapping, Sequence

import pulumi
import pulumi_aws as aws

from eks_gpu.core.findings import Report
from eks_gpu.core.names import GENERATION_LABEL, digest, user_tags
from eks_gpu.hardware.ebs import ROOT_DEVICE
from eks_gpu.plan.account import Account, Zone
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.pools.own_image import ClusterAddress, joining_user_data
from eks_gpu.plan.roles import ec2_principal, node_policies
from eks_gpu.resources.cluster.handle import ClusterHandle, RoleSettings, live_name_of
from eks_gpu.resources.iam import Role, service_role

_MAX_TEMPLATE_PREFIX = 99
_MAX_GROUP_PREFIX = 37
_RESERVATION = "capacityReservationSpecification"
_TEMPLATE_DATA = [
    *("blockDeviceMappings", "userData", "metadataOptions", "networkInterfaces", "vpcSecurityGroupIds"),
    *(_RESERVATION, "instanceMarketOptions", "instanceType", "placement"),
]


def node_role(
    name: str, *, region: str, policies: Sequence[str] = (), settings: RoleSettings, opts: pulumi.ResourceOptions
) -> Role:
    return service_role(
        name,
        service=ec2_principal(region),
        policy_arns=[*node_policies(region), *policies],
        settings=settings,
        opts=opts,
    )


def launch_template(
    name: str,
    plan: NodeGroupPlan,
    *,
    node_name: str,
    security_groups: Sequence[pulumi.Input[str]],
    tags: Mapping[str, str],
    opts: pulumi.ResourceOptions,
    placement_group: pulumi.Input[str] | None = None,
    cluster: ClusterHandle | None = None,
    kms_key: str | None = None,
) -> aws.ec2.LaunchTemplate:
    data, reservation = plan.template, plan.identity.reservation
    # Another template replaces the group. EKS cannot move one between its own images and the user's, and the provider
    # would keep a throughput, and its price, after it is no longer asked for.
    name += ".ami" * plan.identity.own_image + ".fast" * plan.identity.fast_disk
    interfaces: list[aws.ec2.LaunchTemplateNetworkInterfaceArgsDict] = [
        {
            "network_card_index": interface.card,
            "device_index": interface.device,
            "interface_type": interface.kind,
            "security_groups": security_groups,
            "delete_on_termination": "true",
        }
        for interface in plan.interfaces
    ]
    disk_key: aws.ec2.LaunchTemplateBlockDeviceMappingEbsArgsDict = {"kms_key_id": kms_key} if kms_key else {}
    own = pulumi.ResourceOptions(
        # A new template version rolls every node. Edited tags reach new instances through the Auto Scaling group.
        ignore_changes=["tagSpecifications"],
        # Another template replaces the group, which is how these parts of its identity take effect.
        replace_on_changes=_TEMPLATE_DATA if plan.identity.template else [_RESERVATION] if plan.pool else None,
    )
    return aws.ec2.LaunchTemplate(
        name,
        name_prefix=f"{name[: _MAX_TEMPLATE_PREFIX - 1]}-",
        # One hop keeps pods away from the node's role.
        metadata_options={"http_endpoint": "enabled", "http_tokens": "required", "http_put_response_hop_limit": 1},
        block_device_mappings=[
            {
                "device_name": ROOT_DEVICE,
                "ebs": {
                    "volume_size": data.disk_gib,
                    "volume_type": "gp3",
                    "throughput": data.throughput,
                    "encrypted": "true",
                    **disk_key,
                    "delete_on_termination": "true",
                },
            }
        ],
        image_id=data.image_id,
        user_data=_user_data(plan, cluster or ClusterHandle()),
        network_interfaces=interfaces or None,
        vpc_security_group_ids=None if interfaces else security_groups,
        capacity_reservation_specification=(
            {"capacity_reservation_target": {"capacity_reservation_id": reservation}} if reservation else None
        ),
        instance_market_options={"market_type": "capacity-block"} if plan.is_capacity_block else None,
        instance_type=plan.instance_type if plan.is_capacity_block else None,
        placement=None if placement_group is None else {"group_name": placement_group},
        tag_specifications=[
            {"resource_type": kind, "tags": {"Name": node_name, **tags}}
            for kind in ("instance", "volume", "network-interface")
        ],
        tags=dict(tags),
        opts=pulumi.ResourceOptions.merge(opts, own),
    )


def _user_data(plan: NodeGroupPlan, cluster: ClusterHandle) -> pulumi.Input[str] | None:
    if not plan.template.image_id:
        return plan.template.user_data and _encoded(plan.template.user_data)
    cluster.require("A pool with `ami_id`", "endpoint", "certificate_authority", "service_cidr")
    address = pulumi.Output.all(
        live_name_of(cluster), cluster.endpoint, cluster.certificate_authority, cluster.service_cidr
    )
    return address.apply(lambda parts: _encoded(joining_user_data(plan, ClusterAddress(*parts))))


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def node_group(
    name: str,
    plan: NodeGroupPlan,
    cluster: ClusterHandle,
    *,
    template: aws.ec2.LaunchTemplate,
    role: Role,
    subnet_ids: Sequence[pulumi.Input[str]],
    opts: pulumi.ResourceOptions,
) -> aws.eks.NodeGroup:
    identity = plan.identity
    left_alone = {
        "scalingConfig.desiredSize": plan.is_autoscaled,
        "subnetIds": not identity.zones,  # a new zone, or a new offering, would replace the group
        "instanceTypes": identity.has_repeated_types,
    }
    own = pulumi.ResourceOptions(
        depends_on=role.ready,
        ignore_changes=[path for path, is_left in left_alone.items() if is_left],
        replace_on_changes=[f'labels["{GENERATION_LABEL}"]'] if identity.has_repeated_types else None,
        custom_timeouts=pulumi.CustomTimeouts(update=f"{plan.update_minutes}m"),  # the provider allows an hour
        delete_before_replace=plan.old_goes_first if plan.pool else None,
    )
    updates: aws.eks.NodeGroupUpdateConfigArgsDict = {"max_unavailable": plan.max_unavailable}
    if plan.pool:
        updates["update_strategy"] = "DEFAULT" if plan.update_nodes else "MINIMAL"
    version = plan.version or (cluster.version if cluster.live_version is None else cluster.live_version)
    return aws.eks.NodeGroup(
        name,
        cluster_name=live_name_of(cluster),
        version=None if identity.own_image else version,
        node_group_name_prefix=f"{(plan.pool or 'system')[: _MAX_GROUP_PREFIX - 1]}-",
        node_role_arn=role.arn,
        subnet_ids=subnet_ids,
        ami_type=None if identity.own_image else plan.ami_type,
        release_version=plan.ami_release,
        capacity_type=identity.capacity_type if plan.pool else None,
        instance_types=None if plan.is_capacity_block else list(identity.instance_types),
        launch_template={"id": template.id, "version": template.latest_version.apply(lambda number: str(int(number)))},
        scaling_config={"min_size": plan.min_nodes, "max_size": plan.max_nodes, "desired_size": plan.min_nodes},
        update_config=updates,
        node_repair_config={"enabled": plan.node_repair},
        labels=dict(plan.labels),
        taints=[{"key": one.key, "value": one.value, "effect": one.effect.name} for one in plan.taints] or None,
        tags={**cluster.tags, **plan.tags},
        opts=pulumi.ResourceOptions.merge(opts, own),
    )


def auto_scaling_group(group: aws.eks.NodeGroup) -> pulumi.Output[str]:
    return group.resources.apply(lambda made: (made[0].autoscaling_groups or [])[0].name or "" if made else "")


def tag_auto_scaling_group(
    name: str, group: aws.eks.NodeGroup, plan: NodeGroupPlan, tags: Mapping[str, str], opts: pulumi.ResourceOptions
) -> None:
    """EKS passes none of a node group's tags on to its Auto Scaling group."""
    first_keys: dict[str, str] = {}
    for key, value in sorted({**user_tags(tags), **plan.scaling_group_tags}.items()):
        spelling = key.replace(":", "=")  # two colons would split the URN
        suffix = "" if first_keys.setdefault(spelling, key) == key else f"#{digest(key)}"
        aws.autoscaling.Tag(
            f"{name}.tag-{spelling}{suffix}",
            autoscaling_group_name=auto_scaling_group(group),
            tag={"key": key, "value": value, "propagate_at_launch": key not in plan.scaling_group_tags},
            opts=opts,
        )


def subnets_by_zone(
    subnets: Mapping[str, pulumi.Input[str]], account: Account, report: Report
) -> dict[Zone, pulumi.Input[str]]:
    """Callers may key their subnets by zone name or by zone ID."""
    return {zone: id_ for key, id_ in subnets.items() for zone in account.resolve([key], report.at("subnets"))}
