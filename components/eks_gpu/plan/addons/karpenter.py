"""Karpenter, which starts and ends the nodes of pools with `provisioner: karpenter`."""

from collections.abc import Iterator, Mapping
from typing import Any

from eks_gpu.core.versions import KARPENTER, KARPENTER_CRDS
from eks_gpu.plan.addons.addon import Addon, Later, Needs, PodRole, Values
from eks_gpu.plan.addons.chart_images import REPOSITORY_ALONE, ChartImage
from eks_gpu.plan.addons.karpenter_role import controller_statements, queue_name
from eks_gpu.plan.addons.reliance import Reliance, on, own_role, unset

_SERVICE_ACCOUNT = "karpenter"
_IMAGE = ChartImage("controller.image", REPOSITORY_ALONE, "public.ecr.aws/karpenter/controller", "", KARPENTER.version)
_WANTED_BY = "a pool with `provisioner: karpenter`"
# What the interruption queue hears of: each event's source and detail type, by a word that ends its rule's name.
INTERRUPTIONS = {
    "health": ("aws.health", "AWS Health Event"),
    "spot": ("aws.ec2", "EC2 Spot Instance Interruption Warning"),
    "rebalance": ("aws.ec2", "EC2 Instance Rebalance Recommendation"),
    "state": ("aws.ec2", "EC2 Instance State-change Notification"),
    "reservation": ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"),
}


def _values(needs: Needs) -> Values:
    controller: Values = {"resources": {"requests": {"cpu": "200m", "memory": "512Mi"}, "limits": {"memory": "1Gi"}}}
    if needs.mirror.images:
        controller["image"] = {"digest": ""}  # a copy of one architecture has another digest than the chart's
    return {
        "replicas": 1 if needs.has_one_system_node else 2,  # no two share a node
        "serviceAccount": {"name": _SERVICE_ACCOUNT, "annotations": Later.ROLE_ANNOTATIONS},
        "controller": {**controller, "env": [{"name": "AWS_REGION", "value": needs.region}]},
        "settings": {
            "clusterName": needs.cluster_name,
            "interruptionQueue": queue_name(needs.cluster_name),
            "isolatedVPC": not needs.has_internet,
            # Otherwise a mere wish to spread, such as Triton's, buys a node for each pod.
            "preferencePolicy": "Ignore",
            "featureGates": {"nodeOverlay": True},
        },
    }


def _reliances(needs: Needs, values: Mapping[str, Any]) -> Iterator[Reliance]:
    yield Reliance(
        "Karpenter would start no node for this cluster's pools.", {"replicas": on, "settings.clusterName": None}
    )
    yield Reliance(
        "Karpenter would count physical GPUs, so it would buy too many shared nodes and no MIG node, and a burst could"
        " pass a pool's maximum.",
        {"settings.featureGates.nodeOverlay": on},
    )
    yield Reliance(
        "Karpenter would buy a node for each pod that prefers to spread, as Triton's do.",
        {"settings.preferencePolicy": None},
    )
    yield Reliance(
        "Karpenter would not hear that AWS is about to take a node, so its pods would not be moved in time.",
        {"settings.interruptionQueue": None},
    )
    if any(pool.capacity.reservation for pool in needs.karpenter_pools):
        yield Reliance("Karpenter would leave reservations unused.", {"settings.featureGates.reservedCapacity": on})
    if not needs.has_internet:
        yield Reliance(
            "Karpenter would call IAM, which no endpoint reaches, and a destroy would wait for that for ever.",
            {"settings.isolatedVPC": on},
        )
    yield Reliance("Karpenter's role may not ask about zonal shifts.", {"settings.enableZonalShift": unset})
    yield own_role("serviceAccount", without="Without it Karpenter would start and end no node.")


def _is_wanted(needs: Needs) -> bool:
    return bool(needs.karpenter_pools)


# The controller's own chart has the CRDs too, but Helm never upgrades those.
CRDS = Addon(
    KARPENTER_CRDS,
    "karpenter-crd",
    lambda needs: {},
    is_wanted=_is_wanted,
    wanted_by=_WANTED_BY,
    images=lambda needs: [],
)
ADDON = Addon(
    KARPENTER,
    "karpenter",
    _values,
    is_wanted=_is_wanted,
    wanted_by=_WANTED_BY,
    reliances=_reliances,
    role=PodRole(_SERVICE_ACCOUNT, controller_statements),
    after=(KARPENTER_CRDS,),
    images=lambda needs: [_IMAGE],
)
