"""The NodePool, EC2NodeClass and NodeOverlay that have Karpenter run a pool."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eks_gpu.core import names
from eks_gpu.hardware.ebs import ROOT_DEVICE
from eks_gpu.hardware.kubelet import kube_reserved_mib
from eks_gpu.plan.pools.base import BasePoolPlan

NODE_POOL_LABEL = "karpenter.sh/nodepool"
CAPACITY_TYPE_LABEL = "karpenter.sh/capacity-type"
NODE_CLASS_GROUP = "karpenter.k8s.aws"
# The API version of each kind, in the order in which a pool's objects are made.
API_VERSIONS = {
    "NodeOverlay": "karpenter.sh/v1alpha1",
    "EC2NodeClass": f"{NODE_CLASS_GROUP}/v1",
    "NodePool": "karpenter.sh/v1",
}
DRAIN_MINUTES = 15  # as long as EKS gives the pods of a managed group

_IDLE = "10m"  # as long as cluster-autoscaler keeps an empty node
_NODES = "nodes"

Spec = dict[str, Any]


@dataclass(frozen=True)
class KarpenterPool:
    """Karpenter never replaces a node of ours. An edit that needs new nodes gives these objects a new name."""

    pool: BasePoolPlan

    @property
    def name(self) -> str:
        """Of all three objects. Doctor and an alert read the pool's name back from it."""
        stem = re.sub(r"[^a-z0-9-]+", "-", self.pool.name.lower())[:50].strip("-")
        return f"{stem}-{self.pool.identity.generation}"

    @property
    def capacity_types(self) -> list[str]:
        """In the order in which Karpenter tries them."""
        return ["reserved" if one.reservation else one.market.value for one in self.pool.spec.capacities]

    @property
    def old_goes_first(self) -> bool:
        """A successor would find the reservation full, and buy other nodes or none."""
        return self.pool.spec.capacity.reservation is not None

    @property
    def overlay(self) -> Spec:
        offered = {key: str(amount) for key, amount in self.pool.node_resources.items()}
        for counted in ("ephemeral-storage", names.EFA_RESOURCE):  # Karpenter ignores an overlay that names these
            offered.pop(counted, None)
        return {
            "requirements": [_one_of(NODE_POOL_LABEL, [self.name])],
            # In a burst, Karpenter counts a limit down by each new node's capacity, which has no `nodes` of its own.
            "capacity": {**offered, _NODES: "1"},
        }

    @property
    def limits(self) -> dict[str, str]:
        """All but `nodes` are there for a Karpenter whose overlays are off."""
        pool, machine = self.pool, self.pool.machine
        each = pool.slots_per_node or {"cpu": max(type_.vcpus for type_ in (machine.type, *machine.fallbacks))}
        return {resource: str(count * pool.max_nodes) for resource, count in {_NODES: 1, **each}.items()}

    @property
    def node_pool(self) -> Spec:
        pool = self.pool
        node = {
            "nodeClassRef": {"group": NODE_CLASS_GROUP, "kind": "EC2NodeClass", "name": self.name},
            "requirements": [
                _one_of("node.kubernetes.io/instance-type", pool.identity.instance_types),
                _one_of(CAPACITY_TYPE_LABEL, self.capacity_types),
                _one_of("topology.kubernetes.io/zone", [zone.name for zone in pool.zones]),
            ],
            "taints": [{"key": one.key, "value": one.value, "effect": one.effect.value} for one in pool.taints],
            "expireAfter": "Never",
            # Otherwise one pod that refuses eviction would keep its instance running after a destroy.
            "terminationGracePeriod": f"{DRAIN_MINUTES}m",
        }
        return {
            "template": {"metadata": {"labels": pool.labels}, "spec": node},
            "limits": self.limits,
            "disruption": {
                "consolidationPolicy": "WhenEmpty",
                "consolidateAfter": _IDLE,
                "budgets": [
                    {"nodes": "0", "reasons": ["Drifted", "Underutilized"]},
                    {"nodes": "100%", "reasons": ["Empty"]},
                ],
            },
        }

    @property
    def image(self) -> dict[str, str]:
        """Not an alias, which takes the Kubernetes version that Karpenter last saw, and cannot hold a pool back."""
        pool, spec = self.pool, self.pool.spec
        if spec.ami_id:
            return {"id": spec.ami_id}
        architecture, variant = pool.machine.type.architecture, "nvidia" if pool.slots_per_node else "standard"
        release = "recommended"
        if spec.ami_release:
            date = spec.ami_release.rpartition("-")[2]
            release = f"amazon-eks-node-al2023-{architecture}-{variant}-{pool.version}-v{date}"
        family = f"/aws/service/eks/optimized-ami/{pool.version}/amazon-linux-2023"
        return {"ssmParameter": f"{family}/{architecture}/{variant}/{release}/image_id"}

    def node_class(
        self,
        *,
        instance_profile: object,
        subnets: Mapping[str, object],
        security_groups: Sequence[object],
        placement_group: object | None,
        tags: Mapping[str, str],
        kms_key: str | None,
    ) -> Spec:
        """The arguments may be outputs of other resources. `subnets` are by zone ID."""
        pool, reservation = self.pool, self.pool.spec.capacity.reservation
        max_pods = pool.machine.max_pods
        disk = {
            "volumeSize": f"{pool.spec.disk_gib}Gi",
            "volumeType": "gp3",
            "throughput": pool.disks.throughput,
            "encrypted": True,
            "kmsKeyID": kms_key,
            "deleteOnTermination": True,
        }
        interfaces = [
            {"networkCardIndex": one.card, "deviceIndex": one.device, "interfaceType": one.kind}
            for one in pool.interfaces
        ]
        spec = {
            "amiFamily": "AL2023",
            "amiSelectorTerms": [self.image],
            "instanceProfile": instance_profile,
            "subnetSelectorTerms": [{"id": subnets[zone.id]} for zone in pool.zones],
            "securityGroupSelectorTerms": [{"id": group} for group in security_groups],
            "capacityReservationSelectorTerms": [{"id": reservation}] if reservation else None,
            "placementGroupSelector": None if placement_group is None else {"name": placement_group},
            "networkInterfaces": interfaces or None,
            # One hop keeps pods away from the node's role.
            "metadataOptions": {"httpEndpoint": "enabled", "httpTokens": "required", "httpPutResponseHopLimit": 1},
            "blockDeviceMappings": [{"deviceName": ROOT_DEVICE, "rootVolume": True, "ebs": _given(disk)}],
            "instanceStorePolicy": "RAID0" if pool.disks.on_nvme else None,
            # Left to themselves, Karpenter and nodeadm would reserve memory for different numbers of pods.
            "kubelet": {"maxPods": max_pods, "kubeReserved": {"memory": f"{kube_reserved_mib(max_pods)}Mi"}},
            "userData": pool.user_data,
            "tags": dict(tags),
        }
        return _given(spec)


def karpenter_pool(pool: BasePoolPlan) -> KarpenterPool | None:
    """None for a pool that a managed group runs."""
    return KarpenterPool(pool) if pool.spec.uses_karpenter else None


def _one_of(key: str, values: Sequence[str]) -> Spec:
    return {"key": key, "operator": "In", "values": list(values)}


def _given(fields: Mapping[str, object]) -> Spec:
    return {key: value for key, value in fields.items() if value is not None}
