"""cluster-autoscaler, which starts nodes for pending pods and removes idle ones."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from eks_gpu.core.versions import AUTOSCALER, KUBERNETES
from eks_gpu.plan.account import partition_of
from eks_gpu.plan.addons.addon import Addon, Later, Needs, PodRole, Statement, Values
from eks_gpu.plan.addons.chart_images import REPOSITORY_ALONE, ChartImage
from eks_gpu.plan.addons.reliance import Reliance, listed, on, one_of, own_role

_SERVICE_ACCOUNT = "cluster-autoscaler"
_IMAGE = ChartImage("image", REPOSITORY_ALONE, "registry.k8s.io/autoscaling/cluster-autoscaler", "", "v1.35.0")
_READS = [
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeAutoScalingInstances",
    "autoscaling:DescribeLaunchConfigurations",
    "autoscaling:DescribeScalingActivities",
    "autoscaling:DescribeTags",
    "ec2:DescribeImages",
    "ec2:DescribeInstanceTypes",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:GetInstanceTypesFromInstanceRequirements",
]


def _values(needs: Needs) -> Values:
    release = KUBERNETES.get(needs.version)  # `check` goes on after it has refused a version
    return {
        "autoDiscovery": {"clusterName": needs.cluster_name},
        "awsRegion": needs.region,
        "image": {"tag": release and release.autoscaler_tag},
        "rbac": {"serviceAccount": {"name": _SERVICE_ACCOUNT, "annotations": Later.ROLE_ANNOTATIONS}},
        "resources": {"requests": {"cpu": "100m", "memory": "300Mi"}, "limits": {"memory": "1Gi"}},
        "extraArgs": {
            "expander": "least-waste",
            # Otherwise any pod with a scratch volume, such as Triton, keeps its GPU node for ever.
            "skip-nodes-with-local-storage": False,
            # Large GPU nodes boot slowly, and an A100 reboots once to enter MIG mode.
            "max-node-provision-time": "25m",
            "v": 2,
        },
    }


def _statements(needs: Needs) -> list[Statement]:
    """It can size no groups but this cluster's."""
    cluster, region = needs.cluster_name, needs.region
    return [
        {"Effect": "Allow", "Action": _READS, "Resource": "*"},
        {
            "Effect": "Allow",
            "Action": "eks:DescribeNodegroup",
            "Resource": f"arn:{partition_of(region)}:eks:{region}:*:nodegroup/{cluster}/*",
        },
        {
            "Effect": "Allow",
            "Action": ["autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"],
            "Resource": "*",
            "Condition": {"StringEquals": {f"aws:ResourceTag/k8s.io/cluster-autoscaler/{cluster}": "owned"}},
        },
    ]


def _reliances(needs: Needs, values: Mapping[str, Any]) -> Iterator[Reliance]:
    def fits_the_cluster(tag: object) -> bool:
        minor = re.match(r"v?(1\.\d+)", str(tag))
        return minor[1] == needs.version if minor else bool(tag)

    def names_the_cluster(tags: object) -> bool:
        return any(needs.cluster_name in str(tag) or "clusterName" in str(tag) for tag in listed(tags))

    yield Reliance(
        f"The autoscaler simulates the scheduler of its own minor version, and the cluster runs {needs.version}, so it"
        " may start the wrong nodes or none.",
        {"image.tag": fits_the_cluster},
        fix="Remove this, and the tag follows `cluster.version`.",
    )
    yield Reliance(
        "The autoscaler would not size this cluster's node groups, so no pool would grow or shrink.",
        {
            "replicaCount": on,
            "cloudProvider": one_of("aws"),
            "awsRegion": None,
            "autoDiscovery.clusterName": None,
            "autoDiscovery.tags": names_the_cluster,
            "rbac.create": on,
            "rbac.clusterScoped": on,
        },
    )
    yield own_role("rbac.serviceAccount", without="Without it no pool would grow or shrink.")
    yield Reliance(
        "Any pod with a scratch volume, such as Triton, would keep its GPU node for ever.",
        {"extraArgs.skip-nodes-with-local-storage": one_of("false")},
    )


def _is_wanted(needs: Needs) -> bool:
    """A stack without Karpenter always has it, so that giving a pool a range installs nothing."""
    ranges = (pool.nodes.min < pool.nodes.max for pool in needs.pool_specs if not pool.uses_karpenter)
    return not needs.karpenter_pools or needs.scales_system_nodes or any(ranges)


ADDON = Addon(
    AUTOSCALER,
    "autoscaler",
    _values,
    is_wanted=_is_wanted,
    wanted_by="a managed node group whose `nodes` is a range",
    reliances=_reliances,
    role=PodRole(_SERVICE_ACCOUNT, _statements),
    images=lambda needs: [_IMAGE],
)
