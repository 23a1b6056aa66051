"""Teams' queues. Only a stack with training gets this one."""

from eks_gpu.observability.dashboards.model import COUNT, SECONDS, Board, Panel, matching, number
from eks_gpu.observability.training import WAITING

_TEAM = matching("cluster_queue")
_BY_SLOT = "{{cluster_queue}} {{flavor}} {{resource}}"
_WAITING = WAITING % _TEAM
_ADMITTED = f"max by (cluster_queue) (kueue_admitted_active_workloads{{{_TEAM}}})"


def _slots(series: str) -> str:
    return f"max by (cluster_queue, flavor, resource) (kueue_cluster_queue_{series}{{{_TEAM}}})"


def _mean_wait(part: str) -> str:
    return f"sum by (cluster_queue) (kueue_admission_wait_time_seconds_{part}{{{_TEAM}}})"


_BORROWED = f"clamp_min({_slots('resource_usage')} - {_slots('nominal_quota')}, 0)"

TRAINING = Board(
    "training",
    "Training queues",
    "Each team's jobs, as Kueue counts them. A cluster queue has its team's name, and a flavor its pool's.",
    {"cluster_queue": "kueue_pending_workloads"},
    {
        "Now": (
            number("Waiting", "Jobs that have no pod yet.", COUNT, f"sum({_WAITING})"),
            number("Admitted", "Jobs that hold quota.", COUNT, f"sum({_ADMITTED})"),
            number("Borrowed slots", "Their owners can take them back.", COUNT, f"sum({_BORROWED})"),
        ),
        "Jobs": (
            Panel(
                "Waiting jobs",
                "`kubectl describe workloads` says what each waits for.",
                COUNT,
                {"{{cluster_queue}}": _WAITING},
                kind="stack",
            ),
            Panel(
                "Mean wait",
                "From submission to admission, over all jobs since Kueue last started.",
                SECONDS,
                {"{{cluster_queue}}": f"{_mean_wait('sum')} / {_mean_wait('count')}"},
            ),
            Panel(
                "Jobs sent back",
                "Since Kueue last started. Preempted: a lender wanted its slots. PodsReadyTimeout: a pod never ran.",
                COUNT,
                {
                    "{{cluster_queue}} {{reason}}": "sum by (cluster_queue, reason)"
                    f" (kueue_evicted_workloads_total{{{_TEAM}}})"
                },
                when_empty="None",
            ),
        ),
        "Slots": (
            Panel(
                "Held by jobs",
                "Beside each team's own quota. Pods that belong to no job are left out.",
                COUNT,
                {
                    _BY_SLOT: f"{_slots('resource_usage')} > 0",
                    f"{_BY_SLOT} quota": f"{_slots('nominal_quota')} > 0",
                },
            ),
            Panel(
                "Borrowed",
                "What jobs hold beyond that quota.",
                COUNT,
                {_BY_SLOT: f"{_BORROWED} > 0"},
                when_empty="None",
            ),
        ),
    },
)
