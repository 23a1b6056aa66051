"""The stack output `training`."""

from typing import TypedDict

from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.training.admission import runtimes_of
from eks_gpu.plan.training.queues import LOCAL_QUEUE


class RuntimeOutputs(TypedDict):
    pool: str
    profile: str  # empty outside MIG pools
    resource: str
    # What each pod of a job takes.
    slotsPerNode: int
    efaPerNode: int


class QueueOutputs(TypedDict):
    localQueue: str
    clusterQueue: str
    runtimes: list[str]
    mayBorrow: dict[str, dict[str, int]]  # by pool, then by resource


class TrainingOutputs(TypedDict):
    # Both are empty without `install.training`.
    runtimes: dict[str, RuntimeOutputs]
    queues: dict[str, QueueOutputs]  # by team


def training_outputs(plan: PlatformPlan) -> TrainingOutputs:
    runtimes = plan.training_runtimes
    return {
        "runtimes": {
            one.name: {
                "pool": one.pool.name,
                "profile": one.slot.profile or "",
                "resource": one.slot.resource,
                "slotsPerNode": one.slots,
                "efaPerNode": one.efa_devices,
            }
            for one in runtimes
        },
        "queues": {
            name: {
                "localQueue": LOCAL_QUEUE,
                "clusterQueue": name,
                "runtimes": [one.name for one in runtimes_of(team, runtimes)],
                "mayBorrow": {pool: dict(slots) for pool, slots in team.borrowable.items()},
            }
            for name, team in plan.teams.items()
            if team.has_queue
        },
    }
