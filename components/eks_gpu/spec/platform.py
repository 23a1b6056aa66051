"""A whole stack file."""

from typing import Any

from pydantic import Field

from eks_gpu.spec.base import Choice, Spec
from eks_gpu.spec.cluster import ClusterSpec
from eks_gpu.spec.encryption import StackKeyArn
from eks_gpu.spec.field_types import Name, PolicyArn, Region
from eks_gpu.spec.install import InstallSpec
from eks_gpu.spec.monitoring import MonitoringSpec
from eks_gpu.spec.network import NetworkSpec
from eks_gpu.spec.pool import CpuPoolSpec, GpuPoolSpec
from eks_gpu.spec.registry import RegistrySpec
from eks_gpu.spec.storage import StorageSpec
from eks_gpu.spec.tags import TagKey, TagValue
from eks_gpu.spec.triton import TritonSpec

MAX_POOLS = 29  # EKS allows 30 node groups, and the system nodes are one


class Environment(Choice):
    DEV = "dev"
    STAGING = "staging"
    PROD = "prod"


class BudgetSpec(Spec):
    """A ceiling on what the stack can cost."""

    monthly_usd: float = Field(gt=0, description="Compared with the monthly cost at every pool's maximum.")


class PlatformSpec(Spec):
    """One environment's GPU platform."""

    region: Region = Field(description="The AWS region, such as us-east-1.")
    environment: Environment = Field(description="Sets defaults and strictness.")
    network: NetworkSpec = Field(default_factory=NetworkSpec, description="A new VPC, or an existing one.")
    cluster: ClusterSpec = Field(default_factory=ClusterSpec, description="The EKS cluster.")
    install: InstallSpec = Field(default_factory=InstallSpec, description="Turns off parts that the cluster has.")
    gpu_pools: dict[Name, GpuPoolSpec] = Field(min_length=1, max_length=MAX_POOLS, description="GPU pools, by name.")
    cpu_pools: dict[Name, CpuPoolSpec] = Field(default_factory=dict, description="Pools with no GPU, by name.")
    storage: dict[Name, StorageSpec] = Field(default_factory=dict, description="Shared storage, by name.")
    triton: dict[Name, TritonSpec] = Field(default_factory=dict, description="Triton services, by name.")
    monitoring: MonitoringSpec = Field(default_factory=MonitoringSpec, description="Prometheus, alerts and Grafana.")
    registry: RegistrySpec = Field(default_factory=RegistrySpec, description="Your mirror of the images and charts.")
    budget: BudgetSpec | None = Field(default=None, description="Refuses a stack that can cost more.")
    tags: dict[TagKey, TagValue] = Field(default_factory=dict, max_length=25, description="Put on every AWS resource.")
    permissions_boundary: PolicyArn | None = Field(default=None, description="Put on every IAM role.")
    kms_key: StackKeyArn | None = Field(
        default=None, description="Your KMS key for secrets, disks, volumes, logs and models. Set it before you deploy."
    )
    helm_values: dict[str, dict[str, Any]] = Field(
        default_factory=dict,
        description="By chart name: added to that chart's values. `$(secret:NAME)` in text stands for a secret.",
    )

    @property
    def all_pools(self) -> tuple[GpuPoolSpec | CpuPoolSpec, ...]:
        return (*self.gpu_pools.values(), *self.cpu_pools.values())
