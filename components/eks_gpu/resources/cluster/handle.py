"""What the other components need of a cluster, ours or the user's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pulumi

from eks_gpu.core.findings import Report


@dataclass(frozen=True)
class RoleSettings:
    tags: Mapping[str, str] = field(default_factory=dict)
    permissions_boundary: str | None = None


@dataclass(frozen=True, kw_only=True)
class ClusterHandle:
    """`Cluster.handle` is one. For a cluster that you already have, fill in what your components ask for.

    `GpuNodePool` needs `name`, `version`, `region`, `subnets`, `security_group_id`, and with EFA `vpc_id`. `Triton`
    needs `region` and the two OIDC fields, and `Autoscaler` those with `name` and `version`. A component's own
    arguments win over the handle. The policy pack asks for the tags `eks-gpu:cluster` and `eks-gpu:environment`.
    """

    name: str = ""
    version: str = ""
    region: str = ""
    vpc_id: pulumi.Input[str] = ""
    subnets: Mapping[str, pulumi.Input[str]] = field(default_factory=dict)
    """Private subnets, by their zone's name or ID."""
    security_group_id: pulumi.Input[str] = ""
    oidc_provider_arn: pulumi.Input[str] = ""
    oidc_issuer: pulumi.Input[str] = ""
    endpoint: pulumi.Input[str] = ""
    certificate_authority: pulumi.Input[str] = ""
    service_cidr: pulumi.Input[str] = ""
    """These three are for the nodes of a pool with `ami_id`. The certificate is in base64, as EKS gives it."""
    provider: pulumi.ProviderResource | None = None
    """Of Kubernetes. Without one, a component takes that of its options."""
    tags: Mapping[str, str] = field(default_factory=dict)
    permissions_boundary: str | None = None
    kms_key: str | None = None
    """The ARN of your own key, for nodes' disks and for models."""
    ready_for_nodes: Sequence[pulumi.Resource] = ()
    """What a node group must wait for, and be deleted before."""
    ready_for_pods: Sequence[pulumi.Resource] = ()
    """What anything in the cluster must wait for, and be deleted before."""
    monitor_labels: Mapping[str, str] = field(default_factory=dict)
    """Those by which the cluster's Prometheus selects monitors."""
    live_name: pulumi.Input[str] | None = None
    live_version: pulumi.Input[str] | None = None
    """The name and the version as the cluster's outputs, so that nodes follow its creation and its upgrades."""

    def __post_init__(self) -> None:
        report = Report("ClusterHandle")
        if not (isinstance(self.version, str) and re.fullmatch(r"(1\.\d+)?", self.version)):
            report.at("version").error("version", 'Write the minor version as text, such as "1.36".')
        if not isinstance(self.subnets, Mapping):
            report.at("subnets").error("subnets", 'Give each subnet with its zone: {"us-east-1a": "subnet-..."}.')
        if isinstance(self.oidc_provider_arn, str) and self.oidc_provider_arn.startswith("https://"):
            report.at("oidc_provider_arn").error("oidc", "That is the issuer's address. Pass it as `oidc_issuer`.")
        report.raise_if_refused()

    @property
    def roles(self) -> RoleSettings:
        return RoleSettings(self.tags, self.permissions_boundary)

    @property
    def subnet_ids(self) -> list[pulumi.Input[str]]:
        return [id_ for _, id_ in sorted(self.subnets.items())]

    def given(self, **arguments: Any) -> Self:
        """A component's own arguments win over the handle's."""
        return replace(self, **{name: value for name, value in arguments.items() if value is not None})

    def require(self, component: str, *names: str) -> None:
        if missing := [name for name in names if getattr(self, name) in ("", {})]:
            report = Report("ClusterHandle")
            report.error(
                "missing", f"{component} needs {', '.join(missing)}. Set that in `cluster=ClusterHandle(...)`."
            )
            report.raise_if_refused()

    def for_pods(self, opts: pulumi.ResourceOptions | None, *, wait: bool = True) -> pulumi.ResourceOptions:
        own = pulumi.ResourceOptions(
            providers=[self.provider] if self.provider else None, depends_on=list(self.ready_for_pods) if wait else None
        )
        return pulumi.ResourceOptions.merge(own, opts)


def live_name_of(cluster: ClusterHandle) -> pulumi.Input[str]:
    return cluster.name if cluster.live_name is None else cluster.live_name
