"""A pool of nodes with no GPU."""

import pulumi

from eks_gpu.plan.pools.cpu_pool import CpuPoolPlan
from eks_gpu.resources.addons.karpenter import Karpenter
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.pools.node_pool import NodePool


class CpuNodePool(NodePool):
    """One of a platform's `cpuPools`."""

    def __init__(
        self,
        name: str,
        plan: CpuPoolPlan,
        *,
        cluster: ClusterHandle,
        opts: pulumi.ResourceOptions | None = None,
        _karpenter: Karpenter | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        self._declare(plan, _karpenter)
