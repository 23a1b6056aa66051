"""Kueue's view of the stack: a flavor for each pool, and a queue for each team, with the team's own quota."""

from typing import Any

from eks_gpu.core.names import NAMESPACE_LABEL
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.teams.quotas import TeamPlan

KUEUE_API = "kueue.x-k8s.io/v1beta2"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
LOCAL_QUEUE = "default"  # Kueue gives a queue of this name every job that names none
COHORT = "eks-gpu"

_MOST_TOLERATIONS = 8


def flavor_spec(pool: PoolPlan) -> dict[str, Any]:
    """Kueue puts a flavor's tolerations in the place of a runtime's, so it has all of them or none."""
    tolerations = pool.scheduling.tolerations
    return {
        "nodeLabels": pool.scheduling.node_selector,
        **({"tolerations": tolerations} if len(tolerations) <= _MOST_TOLERATIONS else {}),
    }


def cluster_queue_spec(team: TeamPlan) -> dict[str, Any]:
    """Pools share resources' names, so they are all one group, and each must list every resource of it."""
    resources = sorted(team.totals)

    def quota(pool: str, resource: str) -> dict[str, str]:
        own, borrowed = team.slots[pool].get(resource, 0), team.borrowable.get(pool, {}).get(resource, 0)
        return {"name": resource, "nominalQuota": str(own), "borrowingLimit": str(borrowed)}

    flavors = [{"name": pool, "resources": [quota(pool, resource) for resource in resources]} for pool in team.slots]
    return {
        "cohortName": COHORT,
        "namespaceSelector": {"matchLabels": {NAMESPACE_LABEL: team.namespace}},
        "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": resources, "flavors": flavors}],
    }
