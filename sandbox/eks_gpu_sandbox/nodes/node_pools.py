"""Karpenter's NodePools, read from the cluster, and the machines that their EC2NodeClasses would start."""

import base64
from collections.abc import Callable
from dataclasses import dataclass

from eks_gpu_sandbox.kube.api import Api, Object, dig, now
from eks_gpu_sandbox.kube.matching import thousandths
from eks_gpu_sandbox.nodes.node_groups import NodeGroup

NODE_POOL = ("karpenter.sh/v1", "NodePool")
NODE_CLAIM = ("karpenter.sh/v1", "NodeClaim")
NODE_OVERLAY = ("karpenter.sh/v1alpha1", "NodeOverlay")
NODE_CLASS = ("karpenter.k8s.aws/v1", "EC2NodeClass")
NODE_POOL_LABEL, CAPACITY_LABEL = "karpenter.sh/nodepool", "karpenter.sh/capacity-type"
INSTANCE_TYPE_LABEL, ZONE_LABEL = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"
STAND_IN_LABEL = "sandbox.eks-gpu/node-pool"  # on a node that Karpenter would have started

_PREFERRED = ("reserved", "spot", "on-demand")
_UNLIMITED = 1000

Describe = Callable[..., Object]  # one of EC2's Describe calls, by the rest of its name


@dataclass(frozen=True)
class NodePool(NodeGroup):
    """In the shape of a managed group, so that its nodes are made by the same rules."""

    @property
    def taints(self) -> list[Object]:
        return list(self.described["taints"])

    @property
    def provisioner_labels(self) -> dict[str, str]:
        return {NODE_POOL_LABEL: self.name}


def stood_in_for(api: Api, describe: Describe, sizes: dict[str, int], version: str | None) -> list[NodePool]:
    """Every pool as a group of its first type. `sizes` has those that have grown."""
    pools = []
    for pool in api.find(*NODE_POOL):
        name, template = pool["metadata"]["name"], pool["spec"]["template"]
        node_class = api.get(*NODE_CLASS, template["spec"]["nodeClassRef"]["name"])
        allowed = {one["key"]: one["values"] for one in template["spec"]["requirements"] if one["operator"] == "In"}
        if node_class is None or INSTANCE_TYPE_LABEL not in allowed or "deletionTimestamp" in pool["metadata"]:
            continue
        capacity = min(allowed.get(CAPACITY_LABEL, ["on-demand"]), key=_PREFERRED.index)
        labels = dig(template, "metadata.labels", {}) | {CAPACITY_LABEL: capacity}
        labels |= dict.fromkeys((STAND_IN_LABEL, "karpenter.sh/registered", "karpenter.sh/initialized"), "true")
        most = int(dig(pool, "spec.limits.nodes", _UNLIMITED))
        described = {
            "nodegroupName": name,
            "labels": labels,
            "taints": dig(template, "spec.taints", []),
            "scalingConfig": {"desiredSize": min(sizes.get(name, 0), most), "maxSize": most},
            "version": version,
        }
        machine = describe("instance_types", InstanceTypes=allowed[INSTANCE_TYPE_LABEL][:1])["InstanceTypes"][0]
        zones = allowed.get(ZONE_LABEL) or _zones(node_class, describe)
        pools.append(NodePool(described, _launch_template(node_class), machine, tuple(zones)))
    return pools


def of_claim(claim: Object, node_class: Object, describe: Describe, version: str | None) -> NodePool:
    """The one machine that the real Karpenter has chosen."""
    labels = claim["metadata"]["labels"]
    described = {
        "nodegroupName": labels.get(NODE_POOL_LABEL, ""),
        "labels": labels,
        "taints": dig(claim, "spec.taints", []),
        "scalingConfig": {"desiredSize": 1, "maxSize": 1},
        "version": version,
    }
    machine = describe("instance_types", InstanceTypes=[labels[INSTANCE_TYPE_LABEL]])["InstanceTypes"][0]
    return NodePool(described, _launch_template(node_class), machine, (labels[ZONE_LABEL],))


def accept(api: Api, *kinds: tuple[str, str]) -> None:
    """In the place of a controller that does not run. What a real one has written stays."""
    for item in (item for kind in kinds for item in api.find(*kind)):
        generation, conditions = item["metadata"]["generation"], dig(item, "status.conditions", [])
        if all(one["reason"] == "Simulated" and one["observedGeneration"] != generation for one in conditions):
            ready = {"status": "True", "reason": "Simulated", "observedGeneration": generation}
            ready |= {"lastTransitionTime": now(), "message": "The sandbox takes this on trust."}
            status = {"conditions": [ready | {"type": name} for name in ("ValidationSucceeded", "Ready")]}
            api.patch(item, {"status": status}, "status")


def _zones(node_class: Object, describe: Describe) -> list[str]:
    named = [term["id"] for term in node_class["spec"]["subnetSelectorTerms"] if "id" in term]
    return sorted({subnet["AvailabilityZone"] for subnet in describe("subnets", SubnetIds=named)["Subnets"]})


def _launch_template(node_class: Object) -> Object:
    """As much of it as a node's resources depend on."""
    spec = node_class["spec"]
    user_data = f"{spec.get('userData', '')}\n{spec.get('instanceStorePolicy', '')}"
    return {
        "UserData": base64.b64encode(user_data.encode()).decode(),
        "NetworkInterfaces": [{"InterfaceType": one["interfaceType"]} for one in spec.get("networkInterfaces", [])],
        "BlockDeviceMappings": [
            {"DeviceName": one["deviceName"], "Ebs": {"VolumeSize": thousandths(size) // 1000 // 2**30}}
            for one in spec.get("blockDeviceMappings", [])
            if (size := dig(one, "ebs.volumeSize"))
        ],
    }
