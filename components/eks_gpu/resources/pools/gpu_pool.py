"""A pool of GPU nodes."""

from collections.abc import Mapping
from dataclasses import replace

import pulumi

from eks_gpu.core.findings import Report
from eks_gpu.plan.account import Account
from eks_gpu.plan.pools.base import place_pool
from eks_gpu.plan.pools.pool import PoolPlan, plan_pool
from eks_gpu.plan.tags import check_pool_tags, check_tag_case
from eks_gpu.resources import node_group
from eks_gpu.resources.account import look_up_account
from eks_gpu.resources.addons.karpenter import Karpenter
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import heeded
from eks_gpu.resources.pools.node_pool import NodePool
from eks_gpu.spec.pool import GpuPoolSpec


class GpuNodePool(NodePool):
    """GPU nodes for any EKS cluster, which is given as a handle or by the arguments that follow `cluster`.

    With `provisioner: karpenter` it uses the cluster's own Karpenter, whose role must be allowed to pass `role_arn` to
    EC2. If your program installs that, name it in `depends_on`, so that a destroy ends the nodes first.
    """

    spec: GpuPoolSpec

    def __init__(
        self,
        name: str,
        spec: GpuPoolSpec,
        *,
        pool_name: str | None = None,
        cluster: ClusterHandle | None = None,
        region: str | None = None,
        cluster_name: pulumi.Input[str] | None = None,
        cluster_version: pulumi.Input[str] | None = None,
        cluster_security_group_id: pulumi.Input[str] | None = None,
        vpc_id: pulumi.Input[str] | None = None,
        subnets: Mapping[str, pulumi.Input[str]] | None = None,
        tags: Mapping[str, str] | None = None,
        permissions_boundary: str | None = None,
        account: Account | None = None,
        opts: pulumi.ResourceOptions | None = None,
        _plan: PoolPlan | None = None,
        _karpenter: Karpenter | None = None,
    ) -> None:
        cluster = (cluster or ClusterHandle()).given(
            region=region,
            live_name=cluster_name,
            live_version=cluster_version,
            version=cluster_version if isinstance(cluster_version, str) else None,
            security_group_id=cluster_security_group_id,
            vpc_id=vpc_id,
            subnets=subnets,
            tags=tags,
            permissions_boundary=permissions_boundary,
        )
        unknown = [field for field in ("name", "version") if getattr(cluster, f"live_{field}") is None]
        cluster.require(
            "GpuNodePool", *unknown, "region", "security_group_id", "subnets", *["vpc_id"] * bool(spec.fabric)
        )
        if spec.uses_karpenter:  # it chooses the image and names the NodePool, so an output will not do
            cluster.require("A pool with `provisioner: karpenter`", "version")
        super().__init__(name, cluster, opts)
        self.spec = spec
        self._planned = _plan or self._plan_alone(pool_name or name, spec, account)
        self._declare(self._planned, _karpenter)

    def _plan_alone(self, name: str, spec: GpuPoolSpec, account: Account | None) -> PoolPlan:
        cluster, report = self._cluster, Report().at("gpuPools", name)
        account = account or look_up_account(cluster.region, parent=self, instance_types=[spec.instance_type])
        subnet_in = node_group.subnets_by_zone(cluster.subnets, account, report)
        self._cluster = replace(cluster, subnets={zone.id: subnet for zone, subnet in subnet_in.items()})
        check_tag_case(cluster.tags, report.at("tags"))
        check_pool_tags(spec.tags, report.at("tags"), inherited=cluster.tags)
        plan = plan_pool(
            name, spec, report, region=cluster.region, cluster_version=cluster.version or None, now=account.now
        )
        return heeded(place_pool(plan, spec, report, available=list(subnet_in), account=account), report)
