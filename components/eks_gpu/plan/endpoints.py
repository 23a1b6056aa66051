"""The VPC endpoints through which a stack with no internet reaches AWS. A part that calls AWS gets a row here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from eks_gpu.core.versions import AUTOSCALER, KARPENTER, LOAD_BALANCER_CONTROLLER, Chart
from eks_gpu.plan.addons.addon import AddonPlan
from eks_gpu.plan.cluster.managed_addons import ManagedAddonPlan
from eks_gpu.plan.network import NetworkPlan
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.spec.storage import StorageType


@dataclass(frozen=True)
class Parts:
    """What a stack runs in its cluster."""

    spec: PlatformSpec
    charts: Mapping[str, AddonPlan]
    eks_addons: Sequence[ManagedAddonPlan]


@dataclass(frozen=True)
class Caller:
    name: str
    services: tuple[str, ...]  # as they end an endpoint's service name
    is_there: Callable[[Parts], bool]


def _chart(chart: Chart) -> Callable[[Parts], bool]:
    return lambda parts: chart.name in parts.charts


def _eks_addon(name: str) -> Callable[[Parts], bool]:
    return lambda parts: any(addon.name == name for addon in parts.eks_addons)


# S3 has a gateway endpoint in every VPC. EKS writes its logs, and S3 and EBS call KMS, from outside the VPC.
CALLERS = (
    Caller("nodes", ("ec2", "ecr.api", "ecr.dkr"), lambda parts: True),
    Caller("EKS add-ons' roles", ("eks-auth",), lambda parts: any(one.service_accounts for one in parts.eks_addons)),
    Caller("charts' roles", ("sts",), lambda parts: any(one.addon.role for one in parts.charts.values())),
    Caller("Triton's roles", ("sts",), lambda parts: bool(parts.spec.triton)),
    Caller("teams' roles", ("sts",), lambda parts: any(team.policies for team in parts.spec.cluster.teams.values())),
    # A file system needs none: it has addresses in the VPC, and FSx reaches S3 from AWS's own network.
    Caller(
        "Mountpoint", ("sts",), lambda parts: any(one.type is StorageType.S3 for one in parts.spec.storage.values())
    ),
    Caller("remote write", ("aps-workspaces", "sts"), lambda parts: bool(parts.spec.monitoring.managed_prometheus)),
    # It asks EKS for an empty group's labels and taints. It asks EC2 for the instance types, so it needs no static
    # list of them, which would lack the newest GPUs.
    Caller("the autoscaler", ("autoscaling", "eks"), _chart(AUTOSCALER)),
    # Its prices have no endpoint, so it uses those that it was built with.
    Caller("Karpenter", ("eks", "sqs", "ssm"), _chart(KARPENTER)),
    Caller("the load balancer controller", ("elasticloadbalancing",), _chart(LOAD_BALANCER_CONTROLLER)),
    Caller("the EFS driver", ("elasticfilesystem",), _eks_addon("aws-efs-csi-driver")),
    Caller("the FSx driver", ("fsx",), _eks_addon("aws-fsx-csi-driver")),
    Caller("the CloudWatch agent", ("logs", "monitoring"), _eks_addon("amazon-cloudwatch-observability")),
)

# For a `Network` that is used alone, and so cannot see its callers.
_OF_A_PLAIN_CLUSTER = ("ec2", "ecr.api", "ecr.dkr", "eks-auth", "sts", "autoscaling", "eks")


def with_endpoints(network: NetworkPlan, parts: Parts | None) -> NetworkPlan:
    """Adds what the parts need to those that the user listed."""
    if network.has_internet:
        return network
    needed = (
        [(service, caller.name) for caller in CALLERS if caller.is_there(parts) for service in caller.services]
        if parts
        else [(service, "the cluster") for service in _OF_A_PLAIN_CLUSTER]
    )
    endpoints = dict(network.endpoints)
    for service, caller in needed:
        endpoints[service] = (*endpoints.get(service, ()), caller)
    return replace(network, endpoints=dict(sorted(endpoints.items())))
