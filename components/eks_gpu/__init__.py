"""GPU inference on AWS EKS. Names load on first use, so that `eks-gpu check` never imports Pulumi.

A nested model may be given as a dictionary. A component's results are attributes, which Pulumi's state holds under the
same names in camelCase. Inside `with plain_refusals():` Pulumi shows a `RefusedError` without a traceback.

For each `$(secret:NAME)` in a component's `helm_values`, pass `secrets={"NAME": config.require_secret("NAME")}`. A
secret output may also stand in the values as it is. An output in place of a whole list or map replaces ours.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from eks_gpu.core.findings import RefusedError
    from eks_gpu.program.config import load_platform_config, plain_refusals
    from eks_gpu.program.platform import GpuPlatform
    from eks_gpu.program.reference import PlatformReference
    from eks_gpu.resources.addons.autoscaler import Autoscaler
    from eks_gpu.resources.addons.efa_plugin import EfaPlugin
    from eks_gpu.resources.addons.gpu_operator import GpuOperator
    from eks_gpu.resources.cluster.cluster import Cluster
    from eks_gpu.resources.cluster.handle import ClusterHandle
    from eks_gpu.resources.monitoring.monitoring import Monitoring
    from eks_gpu.resources.network import Network
    from eks_gpu.resources.pools.gpu_pool import GpuNodePool
    from eks_gpu.resources.serving.model_store import ModelStore
    from eks_gpu.resources.serving.triton import Triton, TritonDependencies
    from eks_gpu.spec.cluster import AddonSpec, ApiAccessSpec, ClusterSpec, SystemNodesSpec, TeamSpec
    from eks_gpu.spec.cpu_hardware import CpuHardwareSpec
    from eks_gpu.spec.grafana import GrafanaSpec, OidcSpec
    from eks_gpu.spec.hardware import HardwareSpec
    from eks_gpu.spec.https import ClaimSpec, HttpsSpec, JwtSpec
    from eks_gpu.spec.install import InstallSpec
    from eks_gpu.spec.monitoring import AlertsSpec, MonitoringSpec, ReceiverSpec
    from eks_gpu.spec.network import NetworkSpec
    from eks_gpu.spec.platform import BudgetSpec, PlatformSpec
    from eks_gpu.spec.pool import CapacitySpec, CpuPoolSpec, GpuPoolSpec, NodeRange, SharingSpec, Taint
    from eks_gpu.spec.registry import RegistrySpec
    from eks_gpu.spec.storage import StorageSpec
    from eks_gpu.spec.triton import AutoscalingSpec, ReplicaRange, TritonSpec

__all__ = [
    "AddonSpec",
    "AlertsSpec",
    "ApiAccessSpec",
    "Autoscaler",
    "AutoscalingSpec",
    "BudgetSpec",
    "CapacitySpec",
    "ClaimSpec",
    "Cluster",
    "ClusterHandle",
    "ClusterSpec",
    "CpuHardwareSpec",
    "CpuPoolSpec",
    "EfaPlugin",
    "GpuNodePool",
    "GpuOperator",
    "GpuPlatform",
    "GpuPoolSpec",
    "GrafanaSpec",
    "HardwareSpec",
    "HttpsSpec",
    "InstallSpec",
    "JwtSpec",
    "ModelStore",
    "Monitoring",
    "MonitoringSpec",
    "Network",
    "NetworkSpec",
    "NodeRange",
    "OidcSpec",
    "PlatformReference",
    "PlatformSpec",
    "ReceiverSpec",
    "RefusedError",
    "RegistrySpec",
    "ReplicaRange",
    "SharingSpec",
    "StorageSpec",
    "SystemNodesSpec",
    "Taint",
    "TeamSpec",
    "Triton",
    "TritonDependencies",
    "TritonSpec",
    "load_platform_config",
    "plain_refusals",
]

_MODULES = {
    "AddonSpec": "spec.cluster",
    "AlertsSpec": "spec.monitoring",
    "ApiAccessSpec": "spec.cluster",
    "Autoscaler": "resources.addons.autoscaler",
    "AutoscalingSpec": "spec.triton",
    "BudgetSpec": "spec.platform",
    "CapacitySpec": "spec.pool",
    "ClaimSpec": "spec.https",
    "Cluster": "resources.cluster.cluster",
    "ClusterHandle": "resources.cluster.handle",
    "ClusterSpec": "spec.cluster",
    "CpuHardwareSpec": "spec.cpu_hardware",
    "CpuPoolSpec": "spec.pool",
    "EfaPlugin": "resources.addons.efa_plugin",
    "GpuNodePool": "resources.pools.gpu_pool",
    "GpuOperator": "resources.addons.gpu_operator",
    "GpuPlatform": "program.platform",
    "GpuPoolSpec": "spec.pool",
    "GrafanaSpec": "spec.grafana",
    "HardwareSpec": "spec.hardware",
    "HttpsSpec": "spec.https",
    "InstallSpec": "spec.install",
    "JwtSpec": "spec.https",
    "ModelStore": "resources.serving.model_store",
    "Monitoring": "resources.monitoring.monitoring",
    "MonitoringSpec": "spec.monitoring",
    "Network": "resources.network",
    "NetworkSpec": "spec.network",
    "NodeRange": "spec.pool",
    "OidcSpec": "spec.grafana",
    "PlatformReference": "program.reference",
    "PlatformSpec": "spec.platform",
    "ReceiverSpec": "spec.monitoring",
    "RefusedError": "core.findings",
    "RegistrySpec": "spec.registry",
    "ReplicaRange": "spec.triton",
    "SharingSpec": "spec.pool",
    "StorageSpec": "spec.storage",
    "SystemNodesSpec": "spec.cluster",
    "Taint": "spec.pool",
    "TeamSpec": "spec.cluster",
    "Triton": "resources.serving.triton",
    "TritonDependencies": "resources.serving.triton",
    "TritonSpec": "spec.triton",
    "load_platform_config": "program.config",
    "plain_refusals": "program.config",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
