"""The alerts of a stack with training, on Kueue's own series. Each has an entry in docs/runbook.md."""

from typing import Any

from eks_gpu.observability.alerts import Alert
from eks_gpu.spec.monitoring import Severity

KUEUE_JOB = "kueue"

# Each of Kueue's pods reports on every queue, so this takes `max`, never `sum`.
WAITING = "max by (cluster_queue) (sum by (cluster_queue, pod) (kueue_pending_workloads{%s}))"
_TIMED_OUT = 'kueue_evicted_workloads_total{reason="PodsReadyTimeout"}'

TRAINING_ALERTS = (
    Alert(
        "TrainingJobsWaiting",
        Severity.WARNING,
        f"{WAITING % ''} > 0",
        120,
        "A team's queue has not been empty for two hours.",
        "Team {{ $labels.cluster_queue }} has {{ $value }} waiting.",
    ),
    Alert(
        "TrainingJobNotStarting",
        Severity.WARNING,
        # The counter is born at 1, which `increase` does not see.
        f"max by (cluster_queue) (increase({_TIMED_OUT}[1h]) > 0 or ({_TIMED_OUT} unless {_TIMED_OUT} offset 1h))",
        0,
        "A job was admitted, did not get all of its pods, and went back to its queue.",
        "This happened to team {{ $labels.cluster_queue }} in the last hour.",
    ),
    Alert(
        "KueueDown",
        Severity.CRITICAL,
        f'absent(up{{job="{KUEUE_JOB}"}} == 1)',
        10,
        "No pod of Kueue answers.",
        "Teams can neither submit nor start jobs, and no namespace finishes deleting.",
    ),
)


def training_groups(*, runbook_url: str | None = None) -> list[dict[str, Any]]:
    return [{"name": "eks-gpu.training", "rules": [alert.as_rule(runbook_url) for alert in TRAINING_ALERTS]}]
