"""The EKS managed node group that runs a pool, and what cluster-autoscaler is told of it."""

from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.pools.base import BasePoolPlan

_TEMPLATE = "k8s.io/cluster-autoscaler/node-template"


def managed_group(pool: BasePoolPlan) -> NodeGroupPlan | None:
    """None if Karpenter runs the pool, and once a Capacity Block has ended."""
    return None if pool.spec.uses_karpenter else pool_nodes(pool)


def pool_nodes(pool: BasePoolPlan) -> NodeGroupPlan | None:
    """The nodes of any pool as a group, for counting them. None once a Capacity Block has ended."""
    if pool.block_phase == "ended":
        return None
    architecture = "ARM_64" if pool.machine.type.architecture == "arm64" else "x86_64"
    return NodeGroupPlan(
        pool=pool.name,
        key=pool.key,
        identity=pool.identity,
        template=pool.template,
        ami_type=f"AL2023_{architecture}_{'NVIDIA' if pool.slots_per_node else 'STANDARD'}",
        min_nodes=pool.min_nodes,
        max_nodes=pool.max_nodes,
        zones=pool.zones,
        labels=pool.labels,
        machine=pool.machine,
        slots=sum(pool.slots_per_node.values()),
        version=pool.spec.version,
        ami_release=pool.spec.ami_release,
        taints=pool.taints,
        tags={f"{_TEMPLATE}/resources/{name}": str(amount) for name, amount in pool.node_resources.items()},
        # The autoscaler reads label tags from the Auto Scaling group alone.
        scaling_group_tags={f"{_TEMPLATE}/label/{key}": value for key, value in pool.labels_after_boot.items()},
        interfaces=pool.interfaces,
        max_unavailable=pool.spec.max_unavailable,
        node_repair=pool.spec.node_repair,
    )
