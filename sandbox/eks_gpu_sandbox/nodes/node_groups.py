"""The managed node groups in the sandbox's AWS API, and the machines that they would start."""

import base64
import re
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from eks_gpu.core.names import POOL_LABEL, ROLE_LABEL, digest
from eks_gpu_sandbox.kube.api import Object, dig
from eks_gpu_sandbox.state import Sandbox

GROUP_LABEL = "eks.amazonaws.com/nodegroup"

_EFFECTS = {"NO_SCHEDULE": "NoSchedule", "NO_EXECUTE": "NoExecute", "PREFER_NO_SCHEDULE": "PreferNoSchedule"}


@dataclass(frozen=True)
class NodeGroup:
    described: Object  # by DescribeNodegroup
    template: Object  # the data of its launch template's version
    machine: Object  # by DescribeInstanceTypes
    zones: tuple[str, ...]
    instances: tuple[str, ...] | None = None  # their ids, where the real autoscaler looks for them

    @property
    def name(self) -> str:
        return str(self.described["nodegroupName"])

    @property
    def labels(self) -> dict[str, str]:
        return dict(dig(self.described, "labels", {}))

    @property
    def taints(self) -> list[Object]:
        return [taint | {"effect": _EFFECTS[taint["effect"]]} for taint in dig(self.described, "taints", [])]

    @property
    def provisioner_labels(self) -> dict[str, str]:
        capacity = dig(self.described, "capacityType", "ON_DEMAND")
        return {GROUP_LABEL: self.name, "eks.amazonaws.com/capacityType": capacity}

    @property
    def maximum(self) -> int:
        return int(self.described["scalingConfig"]["maxSize"])

    @property
    def size(self) -> int:
        """An empty group shows one node all the same, so that there is something to look at."""
        return max(1, int(self.described["scalingConfig"]["desiredSize"]))

    @property
    def is_only_shown(self) -> bool:
        return self.instances is None and not self.described["scalingConfig"]["desiredSize"]

    @property
    def numbered_instances(self) -> dict[int, str | None]:
        if self.instances is None:
            return dict.fromkeys(range(self.size))
        return {int(instance[-9:], 16): instance for instance in self.instances}

    @property
    def efa_interfaces(self) -> int:
        interfaces = dig(self.template, "NetworkInterfaces", [])
        return sum(interface.get("InterfaceType") in ("efa", "efa-only") for interface in interfaces)

    @property
    def disk_bytes(self) -> int:
        """Of the disk that holds images and emptyDir volumes."""
        local_gb = dig(self.machine, "InstanceStorageInfo.TotalSizeInGB", 0)
        if local_gb and "RAID0" in self._user_data:
            return int(local_gb) * 10**9
        volumes = dig(self.template, "BlockDeviceMappings", [])
        sizes = [dig(volume, "Ebs.VolumeSize") for volume in volumes if volume["DeviceName"] == "/dev/xvda"]
        return int(next(filter(None, sizes), dig(self.described, "diskSize", 20))) * 2**30

    @property
    def huge_pages_mib(self) -> int:
        """The EFA driver sets 5128 pages aside, unless the user data says otherwise."""
        asked = re.findall(r"vm\.nr_hugepages ?= ?(\d+)", self._user_data)
        return 2 * (int(asked[-1]) if asked else 5128 if self.efa_interfaces else 0)

    @property
    def _user_data(self) -> str:
        return base64.b64decode(dig(self.template, "UserData", "")).decode(errors="replace")

    def node_name(self, index: int) -> str:
        """Changes with whatever makes EKS roll the group's nodes."""
        rolling = [self.described.get(key) for key in ("nodegroupName", "launchTemplate", "version", "releaseVersion")]
        prefix = re.sub(r"[^a-z0-9]+", "-", self.labels.get(POOL_LABEL, self.labels.get(ROLE_LABEL, "node")).lower())
        return f"{prefix[:48]}-{digest(rolling)[:4]}-{index}"


class NodeGroups:
    def __init__(self, sandbox: Sandbox, *, with_instances: bool) -> None:
        self._sandbox, self._with_instances = sandbox, with_instances
        self._clients: dict[tuple[str, str], Any] = {}
        self._unchanging: dict[str, Object] = {}

    def read(self) -> list[NodeGroup]:
        eks, groups = self._client("eks"), []
        for cluster in eks.list_clusters()["clusters"]:
            for name in eks.list_nodegroups(clusterName=cluster)["nodegroups"]:
                try:
                    groups.append(self._group(eks.describe_nodegroup(clusterName=cluster, nodegroupName=name)))
                except ClientError as error:
                    if error.response["Error"]["Code"] != "ResourceNotFoundException":  # deleted since the listing
                        self._sandbox.note("simulated", f"Node group {name}", f"has no nodes: {error}")
        return groups

    def resize(self, group: NodeGroup, size: int) -> None:
        self._client("eks").update_nodegroup_config(
            clusterName=group.described["clusterName"],
            nodegroupName=group.name,
            scalingConfig=group.described["scalingConfig"] | {"desiredSize": size},
        )

    def _group(self, answer: Object) -> NodeGroup:
        group, template = answer["nodegroup"], {}
        if named := group.get("launchTemplate"):
            key = {"LaunchTemplateId": named["id"]} if named.get("id") else {"LaunchTemplateName": named["name"]}
            versions = self.describe("launch_template_versions", **key, Versions=[named.get("version", "$Default")])
            template = versions["LaunchTemplateVersions"][0]["LaunchTemplateData"]
        instance_type = template.get("InstanceType") or (group.get("instanceTypes") or ["t3.medium"])[0]
        machine = self.describe("instance_types", InstanceTypes=[instance_type])["InstanceTypes"][0]
        subnets = self.describe("subnets", SubnetIds=group["subnets"])["Subnets"]
        zones = tuple(sorted({subnet["AvailabilityZone"] for subnet in subnets}))
        return NodeGroup(group, template, machine, zones, self._instances(group) if self._with_instances else None)

    def _instances(self, group: Object) -> tuple[str, ...]:
        names = [one["name"] for one in group["resources"]["autoScalingGroups"]]
        found = self._client("autoscaling").describe_auto_scaling_groups(AutoScalingGroupNames=names)
        return tuple(instance["InstanceId"] for one in found["AutoScalingGroups"] for instance in one["Instances"])

    def describe(self, what: str, **arguments: object) -> Object:
        key = repr((self._sandbox.region, what, arguments))
        if key not in self._unchanging or "'$" in key:  # $Latest and $Default move
            self._unchanging[key] = getattr(self._client("ec2"), f"describe_{what}")(**arguments)
        return self._unchanging[key]

    def _client(self, service: str) -> Any:
        key = (service, self._sandbox.region)
        if key not in self._clients:
            self._clients[key] = self._sandbox.aws(service)
        return self._clients[key]
