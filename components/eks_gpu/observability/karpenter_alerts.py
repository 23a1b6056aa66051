"""Alerts that are loaded only where Karpenter runs a pool. Each has an entry in docs/runbook.md under its name."""

from collections.abc import Collection

from eks_gpu.core.karpenter_labels import INITIALIZED_LABEL, REGISTERED_LABEL
from eks_gpu.core.names import POOL_LABEL
from eks_gpu.observability.alerts import Alert
from eks_gpu.observability.promql import relabelled, sanitized
from eks_gpu.spec.monitoring import Severity

START_MINUTES = 25  # a large node boots slowly, and an A100 reboots once to enter MIG mode


def karpenter_alerts(pools: Collection[str]) -> tuple[Alert, ...]:
    """`pools` are names, which hold nothing that a regular expression reads."""
    ours, pool = "|".join(sorted(pools)), f"label_{sanitized(POOL_LABEL)}"
    # From kube-state-metrics, which also reports while Karpenter is down. If it lacks both labels, nothing fires.
    waiting = (
        f'kube_node_labels{{{pool}=~"{ours}", label_{sanitized(REGISTERED_LABEL)}="true",'
        f' label_{sanitized(INITIALIZED_LABEL)}!="true"}}'
    )
    # From Karpenter itself, so whoever runs their own must also scrape it.
    failing = (
        f'operator_nodepool_status_condition_count{{name=~"({ours})-[0-9a-f]+",'
        ' type=~"Ready|NodeRegistrationHealthy", status="False"}'
    )
    return (
        Alert(
            "KarpenterNodeNotInitialized",
            Severity.CRITICAL,
            f"max by (node, pool) ({relabelled(waiting, pool=pool)})",
            START_MINUTES,
            "A node never became ready or never got its GPUs, and Karpenter will not end it.",
            "{{ $labels.node }} (pool {{ $labels.pool }}) is paid for until you delete it.",
        ),
        Alert(
            "KarpenterPoolFailing",
            Severity.WARNING,
            f'max by (pool, type) (label_replace({failing}, "pool", "$1", "name", "(.+)-.+")) > 0',
            15,
            "Karpenter cannot start a pool's nodes, or they do not join.",
            "The NodePool of {{ $labels.pool }} fails its condition {{ $labels.type }}.",
        ),
    )
