"""The rule groups that Prometheus loads."""

from collections.abc import Iterable, Mapping
from typing import Any

from eks_gpu.observability.alerts import ALERTS, CPU_POOL_BELOW_MINIMUM
from eks_gpu.observability.groups import across_nodes_rules
from eks_gpu.observability.karpenter_alerts import karpenter_alerts
from eks_gpu.observability.recording import cpu_pool_recordings, recordings
from eks_gpu.plan.addons.addon import Needs
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.spec.pool import CpuPoolSpec


def stack_rule_groups(needs: Needs) -> list[dict[str, Any]]:
    """The `groups` of a stack's PrometheusRule."""
    pools, cpu_pools, url = needs.pools, needs.cpu_pools, needs.monitoring.alerts.runbook_url
    return [
        *rule_groups(pools, runbook_url=url, beside_cpu_pools=bool(cpu_pools)),
        *cpu_pool_groups(cpu_pools, runbook_url=url),
        *karpenter_groups(pools, cpu_pools, runbook_url=url),
        *across_nodes_rules(has_groups=needs.has_groups, runbook_url=url),
    ]


def rule_groups(
    pools: Iterable[PoolPlan], *, runbook_url: str | None = None, beside_cpu_pools: bool = False
) -> list[dict[str, Any]]:
    """Those that every stack has."""
    recorded = recordings(pools, beside_cpu_pools=beside_cpu_pools)
    # The recordings are one group because only rules of one group run in order, on one instant's samples.
    return [
        {"name": "eks-gpu.recordings", "rules": [recording.as_rule() for recording in recorded]},
        {"name": "eks-gpu.alerts", "rules": [alert.as_rule(runbook_url) for alert in ALERTS]},
    ]


def cpu_pool_groups(pools: Mapping[str, CpuPoolSpec], *, runbook_url: str | None = None) -> list[dict[str, Any]]:
    """Further `groups`. There are none unless a CPU pool has a minimum."""
    if not (minimums := {name: pool.nodes.min for name, pool in pools.items() if pool.nodes.min}):
        return []
    recorded = [recording.as_rule() for recording in cpu_pool_recordings(minimums)]
    return [{"name": "eks-gpu.cpu-pools", "rules": [*recorded, CPU_POOL_BELOW_MINIMUM.as_rule(runbook_url)]}]


def karpenter_groups(
    pools: Iterable[PoolPlan], cpu_pools: Mapping[str, CpuPoolSpec], *, runbook_url: str | None = None
) -> list[dict[str, Any]]:
    """Further `groups`. There are none unless Karpenter runs a pool."""
    specs = {**{pool.name: pool.spec for pool in pools}, **cpu_pools}
    if not (names := [name for name, spec in specs.items() if spec.uses_karpenter]):
        return []
    return [{"name": "eks-gpu.karpenter", "rules": [alert.as_rule(runbook_url) for alert in karpenter_alerts(names)]}]
