"""The `cluster` key."""

from typing import Annotated, Any

from pydantic import Field

from eks_gpu.core.versions import DEFAULT_KUBERNETES
from eks_gpu.spec.base import Choice, Spec
from eks_gpu.spec.encryption import LogRetentionDays
from eks_gpu.spec.field_types import Cidr, KubernetesVersion, Name, Namespace, PolicyArn, PrincipalArn, shaped
from eks_gpu.spec.pool import InstanceTypeName, NodeRange
from eks_gpu.spec.quantities import Cpu, Memory

ClusterName = Annotated[
    str, shaped(r"[0-9A-Za-z][A-Za-z0-9_-]{0,99}", "a cluster name: at most 100 letters, digits, - and _")
]


class ApiAccessSpec(Spec):
    """Who may reach the Kubernetes API. Nodes always reach it privately."""

    public: tuple[Cidr, ...] = Field(
        default=(), max_length=40, description="Ranges that may reach the public endpoint. With none, there is none."
    )
    private: tuple[Cidr, ...] = Field(
        default=(), max_length=50, description="Ranges that may reach the private endpoint, such as a VPN's."
    )


class SystemNodesSpec(Spec):
    """The untainted nodes that run add-ons, operators and monitoring."""

    instance_type: Annotated[InstanceTypeName, shaped(r"[a-z0-9-]+\.[a-z0-9-]+", "an instance type")] | None = Field(
        default=None, description="A type with no GPU. Default: m6i.large in dev, m6i.xlarge elsewhere."
    )
    nodes: NodeRange | None = Field(
        default=None, description="The group's size. Default: {min: 2, max: 4}; in prod {min: 3, max: 6}."
    )
    disk_gib: int = Field(default=50, ge=20, le=16384, description="Size of the encrypted root volume.")


class AddonSpec(Spec):
    """An EKS add-on: one of ours to pin or configure, or a further one."""

    version: Annotated[str, shaped(r"v\d+\.\d+\.\d+-[\w.]+", "an add-on version such as v1.20.4-eksbuild.1")] | None = (
        Field(default=None, description="The add-on's version. Default: the one that EKS recommends.")
    )
    configuration: dict[str, Any] = Field(default_factory=dict, description="The add-on's configuration values.")
    service_account: Namespace | None = Field(
        default=None, description="A service account that gets the role. The CNI's and the CSI drivers' own always do."
    )
    policies: tuple[PolicyArn, ...] = Field(default=(), description="IAM policies for the add-on's own role.")
    default_policy: bool = Field(
        default=True, description="The CNI and the EBS, EFS and FSx drivers keep AWS's policy beside `policies`."
    )


class Allowance(Choice):
    """What a team may do only if its admin says so."""

    PUBLISHING = "publishing"
    PAGING = "paging"
    ANY_METRICS = "any-metrics"
    SYSTEM_NODES = "system-nodes"


class TeamSpec(Spec):
    """A team's namespace, its quotas, and what it is allowed."""

    roles: tuple[PrincipalArn, ...] = Field(min_length=1, description="IAM roles that may work in the namespace.")
    pools: dict[Name, Annotated[int, Field(ge=0)] | dict[str, Annotated[int, Field(ge=0)]]] = Field(
        default_factory=dict,
        description="Slots that the team may hold on each GPU pool. For a MIG pool: a number, or slots by profile.",
    )
    borrow: bool = Field(
        default=False, description="Lets its queued jobs use the slots that other teams leave idle on its pools."
    )
    cpu_pools: tuple[Name, ...] = Field(default=(), description="The CPU pools that its pods may run on.")
    cpu: Cpu | None = Field(default=None, description="CPU that all its pods may request together. Default: no limit.")
    memory: Memory | None = Field(
        default=None, description="Memory that all its pods may request together. Default: no limit."
    )
    disk_gib: int = Field(default=1024, ge=0, le=2**30, description="Total size of the volumes that it may claim.")
    policies: tuple[PolicyArn, ...] = Field(default=(), description="IAM policies for a role that its pods may assume.")
    allow: tuple[Allowance, ...] = Field(default=(), description="The guards to lift for this team.")


class ClusterSpec(Spec):
    """The EKS cluster."""

    name: ClusterName | None = Field(default=None, description="The cluster's name. Default: `<project>-<stack>`.")
    existing: ClusterName | None = Field(
        default=None, description="A cluster of yours, which gets only the GPU half. `name` then only tags that half."
    )
    version: KubernetesVersion = Field(default=DEFAULT_KUBERNETES, description="Kubernetes version.")
    api_access: ApiAccessSpec | None = Field(default=None, description="Open by default in dev; required elsewhere.")
    admins: tuple[PrincipalArn, ...] = Field(
        default=(), description="IAM roles or users with full access. In dev, defaults to whoever deploys."
    )
    viewers: tuple[PrincipalArn, ...] = Field(default=(), description="IAM roles or users with read access.")
    teams: dict[Namespace, TeamSpec] = Field(default_factory=dict, description="Teams, by namespace.")
    system_nodes: SystemNodesSpec = Field(default_factory=SystemNodesSpec, description="The system node group.")
    addons: dict[Annotated[str, shaped(r"[a-z0-9][\w-]{0,99}", "an add-on name")], AddonSpec] = Field(
        default_factory=dict, description="EKS add-ons, by name."
    )
    service_cidr: Cidr | None = Field(
        default=None, description="Range of Service addresses, /12 to /24, outside the VPC. Default: EKS chooses."
    )
    network_policy: bool | None = Field(
        default=None,
        description="Enforces NetworkPolicies, and keeps teams from Alertmanager. Default: on with any `allowFrom`."
        " With `existing`, it only says that your cluster enforces them.",
    )
    log_retention_days: LogRetentionDays | None = Field(
        default=None, description="How long the control plane's logs are kept. Default: 90 in prod, else 14."
    )
    deletion_protection: bool | None = Field(
        default=None, description="Guards the cluster and the model bucket. Default: on in prod."
    )
