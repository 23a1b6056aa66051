"""The alert of a stack that has a service across nodes, which has no Deployment to count.

A set's leaders are a StatefulSet of the set's name, and a leader is ready only while its whole group is.
"""

from typing import Any

from eks_gpu.observability.alerts import Alert
from eks_gpu.plan.serving.groups import SET_SUFFIX
from eks_gpu.spec.monitoring import Severity

WANTED_GROUPS, READY_GROUPS = "kube_statefulset_replicas", "kube_statefulset_status_replicas_ready"

NO_READY_GROUP = Alert(
    "TritonNoReadyGroup",
    Severity.CRITICAL,
    # A new service must first get its nodes, an image and its weights.
    f"""
    max by (namespace, statefulset) ({READY_GROUPS}{{statefulset=~".+{SET_SUFFIX}"}}) == 0
    and on (namespace, statefulset) {WANTED_GROUPS} > 0
    and on (namespace, statefulset) time() - kube_statefulset_created > 60 * 60
    """,
    5,
    "A Triton service across nodes cannot answer.",
    "{{ $labels.namespace }}/{{ $labels.statefulset }} has no ready group.",
)


def across_nodes_rules(*, has_groups: bool, runbook_url: str | None = None) -> list[dict[str, Any]]:
    """Further `groups` of a PrometheusRule."""
    return [{"name": "eks-gpu.across-nodes", "rules": [NO_READY_GROUP.as_rule(runbook_url)]}] if has_groups else []
